from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ra_ngcf import bundles
from ra_ngcf.api import Recommender
from ra_ngcf.core import earth
from ra_ngcf.errors import UserError
from ra_ngcf.lake.records import Evaluation, Training
from ra_ngcf.ranker import fitting
from ra_ngcf.stages.build_graph import build_graph
from ra_ngcf.stages.evaluate import evaluate
from ra_ngcf.stages.launch import launch
from ra_ngcf.stages.run import run
from ra_ngcf.stages.score import score
from tests.projects import FIRST, SECOND, backwards


def test_everyone_gets_k_open_unseen_items_and_beats_popularity(published):
    rows, visits, shops = (
        published.lists(FIRST),
        *(pd.read_csv(published.folder / name) for name in ("visits.csv", "shops.csv")),
    )
    assert rows.groupby("user_id")["rank"].agg(list).to_dict() == {user: list(range(1, 21)) for user in visits.user_id}
    assert rows.groupby("user_id").score.is_monotonic_decreasing.all()
    assert rows.merge(visits, on=["user_id", "item_id"]).empty
    assert set(rows.item_id) <= set(shops.query("is_open == 1").item_id) < set(shops.item_id)
    because = rows[rows.reason.str.startswith("because")].assign(
        name=lambda r: r.reason.str.removeprefix("because you visited ")
    )
    visited = set(map(tuple, visits.merge(shops, on="item_id")[["user_id", "name"]].to_numpy()))
    assert len(because) > 100
    assert set(map(tuple, because[["user_id", "name"]].to_numpy())) <= visited
    recall = published.table("metrics").query("split == 'test' and metric == 'recall@20'").set_index("scorer").value
    assert min(recall["blend"], recall["ra_ngcf"], recall["item_item"]) > 1.5 * recall["popularity"]


def test_a_rerun_replaces_the_date_with_the_same_lists_even_after_a_rebuild_with_new_ids(copy):
    before = copy.lists(FIRST)
    original = (copy.folder / "visits.csv").read_text()
    copy.write("visits.csv", [("a first user", f"a first item {n}", "2025-01-01") for n in range(9)], "a")
    build_graph(copy.config())
    (copy.folder / "visits.csv").write_text(original)
    score(copy.config(), FIRST)
    pd.testing.assert_frame_equal(copy.lists(FIRST), before)


def test_fresh_visits_new_users_and_new_items(copy):
    shops, before = pd.read_csv(copy.folder / "shops.csv").set_index("item_id"), copy.lists(FIRST)
    best, second = before.query("user_id == 'user-1'").item_id[:2]
    phoenix, edinburgh = (shops.query(f"city == '{city}' and is_open == 1").index for city in ("Phoenix", "Edinburgh"))
    visits = [("user-1", best, "2026-01-02 23:59:59"), ("user-1", second, "2026-01-03 00:00:00")]
    visits += [("newcomer", item, "2026-01-02") for item in phoenix[:3]]
    mover = next(user for user, own in before.groupby("user_id") if not set(own.item_id) & set(edinburgh))
    copy.write("visits.csv", visits + [(mover, item, "2026-01-02") for item in edinburgh[:40]], "a")
    copy.write(
        "shops.csv", [("opening", "New Café", *shops.loc[phoenix[0], ["latitude", "longitude"]], "Phoenix", 1)], "a"
    )
    copy.write("users.csv", [("user_id", "zip"), ("only a zip", "60614"), ("only a zip", "60614"), ("nothing", "")])
    score(copy.config("users.path=users.csv", "scoring.k=100"), SECOND)

    rows = copy.lists(SECOND).join(shops.city, on="item_id")
    assert set(rows.groupby("user_id").size()) == {100}
    top = {user: own[:10] for user, own in rows.groupby("user_id")}
    assert best not in set(rows.query("user_id == 'user-1'").item_id)
    assert second in set(top["user-1"].item_id)
    assert "Edinburgh" in set(top[mover].city)
    for user, source, cities in (("newcomer", "visits", {"Phoenix"}), ("only a zip", "location", {"Chicago"})):
        assert set(top[user].source) - {"new_item"} == {source}
        assert set(top[user].city.dropna()) == cities
    assert set(top["nothing"].source) == {"popular"}
    assert rows.query("user_id == 'newcomer' and item_id == 'opening'").source.tolist() == ["new_item"]
    pd.testing.assert_frame_equal(copy.lists(FIRST), before)
    assert Recommender(copy.config("users.path=users.csv")).knows("opening")


def test_reorders_put_favourites_first_and_leave_dislikes_out(copy):
    shops = pd.read_csv(copy.folder / "shops.csv").query("city == 'Phoenix'")
    (favourite, old, once, disliked), closed = (
        shops.query("is_open == 1").item_id[:4],
        shops.query("is_open == 0").item_id,
    )
    visits = [(favourite, "2026-01-02")] * 5 + [(old, "2024-01-01")] * 6 + [(closed.iloc[0], "2026-01-02")] * 9
    rated = [("regular", *visit, "") for visit in [*visits, (once, "2026-01-02")]] + [
        ("regular", disliked, "2026-01-02", 1)
    ]
    model = copy.catalog.published().folder
    bundles.save(model, replace(bundles.load(model), liked_from=3))
    copy.write("visits.csv", [("user_id", "item_id", "timestamp", "rating"), *rated])
    copy.write("users.csv", [("user_id", "zip"), ("no visit", "60614")])
    settings = ("scoring.exclude_seen=false", "scoring.max_shrink=1", "scoring.k=1000", "users.path=users.csv")
    score(copy.config(*settings), SECOND)

    rows = copy.lists(SECOND)
    own = rows.query("user_id == 'regular'").set_index("item_id")
    assert set(own.index[own.reason == "visited before"]) == {favourite, once, old}
    assert own["rank"][favourite] == 1
    assert not {disliked, closed.iloc[0]} & set(own.index)
    assert own.index.is_unique
    chances = np.exp(rows.score).groupby(rows.user_id).sum()
    assert chances.to_dict() == pytest.approx({"regular": 1, "no visit": 1}, rel=1e-4)


def test_a_subset_of_users_within_a_distance(copy):
    shops = pd.read_csv(copy.folder / "shops.csv").set_index("item_id")
    home = shops.iloc[0][["latitude", "longitude"]].to_numpy(float)
    copy.write("some.csv", [("user_id", "lat", "lon"), ("user-1", *home)])
    score(copy.config("scoring.users.path=some.csv", "scoring.max_distance_km=1"), SECOND)
    rows = copy.lists(SECOND).join(shops, on="item_id")
    assert rows.user_id.tolist() == ["user-1"] * 20
    assert (
        earth.distance_km(earth.positions(rows[["latitude", "longitude"]].to_numpy()), earth.positions(home)).max() <= 1
    )


def test_an_empty_result_and_a_cut_off_export_are_refused(copy):
    before, files = copy.lists(FIRST), sorted(copy.folder.glob("lake/**/*.*"))
    with pytest.raises(UserError, match="No user has a recommendation"):
        score(copy.config("scoring.eligible=is_open = 7"), FIRST)
    visits = copy.folder / "visits.csv"
    visits.write_text("".join(visits.read_text().splitlines(keepends=True)[:6001]))
    with pytest.raises(UserError, match="shrunk from 12,000 rows to 6,000"):
        score(copy.config(), FIRST)
    pd.testing.assert_frame_equal(copy.lists(FIRST), before)
    assert sorted(copy.folder.glob("lake/**/*.*")) == files


def test_a_model_worse_than_popularity_is_not_published_and_an_earlier_one_can_be(copy, monkeypatch):
    first = copy.catalog.published().model_id
    launch(copy.config("train.max_epochs=1"))
    with monkeypatch.context() as patch:
        patch.setattr(fitting, "fit", lambda prior, *_: backwards(prior))
        with pytest.raises(UserError, match="clearly worse than popularity"):
            evaluate(copy.config())
    assert copy.catalog.published().model_id == first
    second = evaluate(copy.config()).model_id
    assert copy.catalog.published().model_id == second == copy.catalog.latest(Training).model_id
    assert not copy.table("metrics").duplicated(["model_id", "scorer", "split", "metric"]).any()
    assert set(copy.table("metrics").model_id) == {first, second}
    copy.catalog.publish(first)
    assert copy.catalog.published().path == copy.catalog.latest(Evaluation, model_id=first).path


def test_tiny_data_with_awkward_ids(project):
    ids = ["007", "7", "1099511627776", "NA", 'Café, "Le"', "<script>", "=1+1", "x'; --", "i", "j", "k", "l"]
    project.write("items.csv", [("item_id", "open"), *((item, int(item not in "kl")) for item in ids)])
    visits = (
        [("x'; --", item) for item in ids[:5]]
        + [("has seen it all", item) for item in ids]
        + [("007", "i"), ("7", "j")]
    )
    project.configure(items={"path": "items.csv"}, scoring={"k": 10, "eligible": "open = 1"})
    project.write("visits.csv", [("user_id", "item_id"), *visits])
    run(project.config(), FIRST)
    rows = project.lists(FIRST)
    assert {user: set(own.item_id) for user, own in rows.groupby("user_id")} == {
        "x'; --": set(ids[5:10]),
        "007": set(ids[:10]) - {"i"},
        "7": set(ids[:10]) - {"j"},
    }
    assert len(rows) == 23
    recommender = Recommender(project.file)
    assert [each.rank for each in recommender.latest("x'; --")] == [1, 2, 3, 4, 5]
    reordering = Recommender(project.file, ["scoring.exclude_seen=false"])
    assert {each.item_id for each in reordering.rank("has seen it all")} == set(ids[:10])
    assert recommender.latest(7) == recommender.latest("7") != recommender.latest("007")
    assert {each.item_id for each in recommender.rank(7, visited=[7])} == set(ids[:10]) - {"j", "7"}
