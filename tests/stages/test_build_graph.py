from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from ra_ngcf.bundles import ModelEntries
from ra_ngcf.data.generate import generate
from ra_ngcf.errors import UserError
from ra_ngcf.evaluation.assess import assess
from ra_ngcf.lake.records import Training
from ra_ngcf.ranker import fitting
from ra_ngcf.stages.build_graph import build_graph
from ra_ngcf.stages.build_item_models import build_item_models
from ra_ngcf.stages.launch import launch
from tests.projects import Project

USERS = [("user_id", "zip"), ("a", "2210"), ("b", "02210-1518"), ("c", "94043"), ("e", "94043")]
RATINGS = [("a", "x", 5), ("b", "x", 3), ("b", "y", 0), ("c", "x", 4), ("d", "y", 3)]  # their mean is 3


def cells(project):
    rows = project.table("location_item_ratings")
    return {
        (row.location_id, row.item_id): (row.rating_count, pytest.approx(row.bayesian_average))
        for row in rows.itertuples()
    }


def test_bayesian_averages_of_a_worked_example(project):
    project.write("users.csv", USERS)
    project.configure(users={"path": "users.csv"}).write("visits.csv", [("user_id", "item_id", "rating"), *RATINGS])
    build_graph(project.config())
    assert cells(project) == {
        ("02210", "x"): (2, (8 + 15) / 7),
        ("02210", "y"): (1, 15 / 6),
        ("94043", "x"): (1, (4 + 15) / 6),
    }
    # Without ratings: of the 4 users with visits, 3 went to x and 2 to y. Boston has 2 of them, Mountain View 1.
    build_graph(project.config("interactions.columns.rating=null"))
    assert cells(project) == {
        ("02210", "x"): (2, (2 + 3.75) / 7),
        ("02210", "y"): (1, (1 + 2.5) / 7),
        ("94043", "x"): (1, (1 + 3.75) / 6),
    }
    build_graph(project.config("filter.min_location_users=2"))
    assert set(project.table("user_item_edges").user_id) == {"a", "b"}


def test_an_item_file_with_none_of_the_visited_items_is_refused(project):
    project.write("items.csv", [("item_id", "zip"), ("Café X", "02210")])
    project.configure(items={"path": "items.csv"}).write("visits.csv", [("user_id", "item_id", "rating"), *RATINGS])
    with pytest.raises(UserError, match=r"No item of .*visits.csv is in .*items.csv"):
        build_graph(project.config())


def test_awkward_places(project):
    items = [("twice", 41.9, -87.7, ""), ("twice", 41.8, -87.6, ""), ("twice", "", "", ""), ("null island", 0, 0, "")]
    items += [("mexican", 22.15, -100.98, "78280"), ("by code", "", "", "2210"), ("no centroid", "", "", "00001")]
    items += [(code, "", "", code) for code in ("94043", "60614", "10003")]
    project.write("items.csv", [("item_id", "lat", "lng", "zip"), *items])
    visits = [
        ("u", "twice", 1, 1),
        ("u", "unlisted", "", ""),
        ("u", "inline", 55.9, -3.2),
        *[("u", "mexican", "", "")] * 3,
    ]
    project.configure(items={"path": "items.csv"}).write("visits.csv", [("user_id", "item_id", "lat", "lon"), *visits])
    build_graph(project.config())

    found = project.table("items").set_index("item_id")[["latitude", "longitude"]].round(1)
    assert found.loc[["twice", "mexican", "by code", "inline"]].to_numpy().tolist() == [
        [41.8, -87.6],
        [22.2, -101],
        [42.3, -71],
        [55.9, -3.2],
    ]
    assert sorted(found.index[found.latitude.isna()]) == ["no centroid", "null island", "unlisted"]
    regions = project.table("item_region_edges")
    assert regions.groupby("item_id").size().to_dict() == dict.fromkeys(found.dropna().index, 3)
    assert len(project.table("user_item_edges")) == 4
    most_visited = regions.query("item_id == 'mexican' and level == 2").region_id.item()
    assert set(project.table("location_item_ratings").location_id) == {most_visited}

    build_graph(project.config("regions.kind=zip"))
    regions = dict(project.table("item_region_edges")[["item_id", "region_id"]].to_numpy())
    assert (regions["by code"], regions["no centroid"], len(regions)) == ("02210", "00001", 6)


ROW = st.tuples(
    st.sampled_from("abcd"), st.sampled_from(["x", "y", "z", ""]), st.sampled_from(["1", "0", "abc"]), st.booleans()
)


@settings(max_examples=3)
@given(st.lists(ROW, min_size=25, max_size=40))
def test_every_row_is_accounted_for(spark, tmp_path_factory, rows):
    rows = [
        *rows,
        ("a", "x", "1", True),
        ("b", "x", "1", True),
        ("b", "x", "2", True),
        ("c", "w", "1", True),
        ("", "x", "1", True),
        ("a", "", "1", True),
    ]
    project = Project(tmp_path_factory.mktemp("accounts")).configure(
        filter={"max_rejected_share": 1, "min_item_users": 2}
    )
    project.write("visits.csv", [("user_id", "item_id", "rating", "paid"), *rows])
    found = build_graph(project.config("interactions.where=paid = 'True'")).facts.rows.model_dump()

    paid = [row for row in rows if row[3]]
    sound = [(user, item) for user, item, rating, _ in paid if user and item and rating != "abc"]
    kept = [pair for pair in sound if len({user for user, item in sound if item == pair[1]}) >= 2]
    expected = {
        "used": len(set(kept)),
        "merged": len(kept) - len(set(kept)),
        "guests": 1,
        "rejected": len(paid) - len(sound) - 1,
    }
    assert found == expected | {"read": len(rows), "filtered": len(rows) - len(paid) + len(sound) - len(kept)}
    assert (len(project.table("user_item_edges")), len(project.table("rejected_rows"))) == (
        found["used"],
        found["rejected"] + found["guests"],
    )


def test_bad_input_leaves_no_lake(project):
    project.configure().write("visits.csv", [("user_id", "item_id", "split"), ("a", "x", "test")])
    with pytest.raises(UserError, match="No train row"):
        build_graph(project.config())
    with pytest.raises(UserError, match="no timestamp column"):
        build_graph(project.config("split.kind=time"))
    assert not list(project.folder.glob("lake/*/*"))


def leaves(value, path=""):
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(part, f"{path}.{key}".lstrip("."))
    else:
        yield path, value


@pytest.mark.parametrize("places_in", ["shops.csv", "visits.csv"])
def test_other_test_rows_change_nothing_that_holdout_fits(project, places_in, monkeypatch):
    monkeypatch.setattr(fitting, "CHECKED_BELOW", 0)  # or on so few users, chance may keep the prior
    generate(project.folder, 6000, users=400, items=300)
    random, visits = np.random.default_rng(0), pd.read_csv(project.folder / "visits.csv")
    visits["rating"] = random.choice([1, 4, 5, 5], len(visits))
    visits["split"] = np.repeat(["train", "validation", "test"], [4200, 1200, 600])
    if places_in == "visits.csv":
        visits = visits.merge(pd.read_csv(project.folder / "shops.csv")[["item_id", "latitude", "longitude"]], "left")
    known, test = visits[:5400], visits[5400:]
    # Other pairs, which take their points along; repeats of known ones; a wider rating scale; and users and items
    # that sort before all others.
    other = pd.concat([test.assign(item_id=test.item_id.to_numpy()[::-1]), known[::9].assign(split="test", rating=0)])
    other = pd.concat([other, test[:40].assign(user_id="a new user"), test[:40].assign(item_id="a new item")])
    items = {"items": {"path": places_in}} if places_in == "shops.csv" else {}
    project.configure(**items, train={"max_epochs": 4, "refit": False})

    def fitted(test):
        pd.concat([known, test]).to_csv(project.folder / "visits.csv", index=False)
        build, config = build_graph(project.config()), project.config()
        launch(config)
        training = project.catalog.latest(Training)
        bundle = assess(config, build, ModelEntries(training, build_item_models(config))).findings.bundle
        assert len(bundle.new_items.ranker.weights) > 1
        own = np.flatnonzero(bundle.catalog.allowed)
        assert bundle.catalog.located[own].all()
        matrix = project.table("holdout_location_item_ratings").sort_values(["location_id", "item_id"])
        users = project.table("user_vectors", training.folder).sort_values("user_id")
        homes = project.table("histories").query("view == 'holdout'").sort_values("user_id")
        found = {"averages": matrix.bayesian_average, "users": np.stack(users.vector)}
        found |= {"locations": homes.location_id, "homes": homes.latitude} | dict(
            enumerate(bundle.new_items.ranker.weights)
        )
        for part in (bundle.catalog, *bundle.models):
            for name, value in leaves({field.name: getattr(part, field.name) for field in fields(part)}):
                value = value.toarray() if sparse.issparse(value) else np.asarray(value)
                is_items = np.array(value.shape) == len(bundle.catalog)
                is_items[:1] &= not name.startswith("partition_")  # whose rows are pairs of a partition and an item
                for axis in np.flatnonzero(is_items):
                    value = value.take(own, axis)  # item indices shift where test rows bring other items
                found[type(part).__name__, name] = value
        del found["ItemKnn", "partition_rows"]  # which holds such indices
        return found

    first, second = fitted(test), fitted(other)
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], str(name))
