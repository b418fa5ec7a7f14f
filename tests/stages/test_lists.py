"""Named lists, their rules, their reasons, and live lists beside them, on a generated town with chains."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from ra_ngcf.api import Recommender
from ra_ngcf.core import earth
from ra_ngcf.errors import UserError
from ra_ngcf.lake.catalog import Catalog
from ra_ngcf.lake.cleanup import clean_up
from ra_ngcf.stages.score import score
from tests.projects import FIRST, SECOND, Project

LISTS = {
    "coffee": {"eligible": "kind = 'Café'", "k": 5},
    "again": {"only_seen": True, "verb": "bought"},
    "varied": {"max_per": {"name": 1, "kind": 2}},
    "email": {"rest_days": 2, "k": 10},
    "openings": {"new_item_slots": 2},
    "both": {"exclude_seen": False},
}
USERS = [f"user-{n}" for n in range(1, 30)]


def rows_of(project, name, day):
    rows = project.table(f"lists/{name}" if name else "recommendations", project.catalog.lake)
    shops = pd.read_csv(project.folder / "shops.csv")
    return rows[rows.run_date == day].merge(shops, on="item_id").sort_values(["user_id", "rank"])


@pytest.fixture(scope="module")
def town(published, tmp_path_factory):
    """Two in three cafés are of one chain. Chicago has new shops, and some users have blocked their best item."""
    project = Project(shutil.copytree(published.folder, tmp_path_factory.mktemp("town") / "copy"))
    shops = pd.read_csv(project.folder / "shops.csv")
    opened = shops.query("city == 'Chicago' and is_open == 1")[:6]
    opened = opened.assign(item_id="new-" + opened.item_id, name="New " + opened.item_id)
    shops = pd.concat([shops, opened], ignore_index=True)
    shops["kind"] = shops["name"].str.split(n=1).str[1].where(~shops.item_id.str.startswith("new"), "Gym")
    shops.loc[(shops.kind == "Café") & (shops.index % 3 > 0), "name"] = "Megabucks"
    shops.to_csv(project.folder / "shops.csv", index=False)
    project.lists(FIRST).query("rank == 1 and user_id in @USERS")[["user_id", "item_id"]].to_csv(
        project.folder / "blocked.csv", index=False
    )
    scoring = {"eligible": "is_open = 1", "exclude": {"path": "blocked.csv"}}
    project.configure(items={"path": "shops.csv"}, scoring=scoring, lists=LISTS)
    score(project.config(), FIRST)
    project.write(
        "visits.csv",
        [("user-1", rows_of(project, "", FIRST).query("user_id == 'user-1'").item_id.iloc[0], "2026-01-02")],
        "a",
    )
    score(project.config(), SECOND)
    return project


@pytest.fixture
def own_town(town, tmp_path):
    return Project(shutil.copytree(town.folder, tmp_path / "town"))


def test_every_list_is_full_and_keeps_its_rules(town):
    everyone, blocked = (
        pd.read_csv(town.folder / "visits.csv").user_id.nunique(),
        pd.read_csv(town.folder / "blocked.csv"),
    )
    found = {name: rows_of(town, name, SECOND) for name in ("", *LISTS)}
    for name, rows in found.items():
        assert rows.merge(blocked).empty
        assert rows.groupby("user_id").score.is_monotonic_decreasing.all()
        assert name == "again" or len(rows) == everyone * LISTS.get(name, {}).get("k", 20), name
    assert set(found["coffee"].kind) == {"Café"}
    assert [found[name].groupby(["user_id", "name"]).size().max() for name in ("", "coffee", "varied")] == [2, 2, 1]
    assert found["varied"].groupby(["user_id", "kind"]).size().max() == 2
    assert found["again"].groupby(["user_id", "name"]).size().max() > 2
    assert set(found["again"].reason) == {"bought before"}
    assert found["email"].merge(rows_of(town, "email", FIRST), on=["user_id", "item_id"]).empty


def test_places_are_kept_for_new_items_where_they_suit(town):
    visits = pd.read_csv(town.folder / "visits.csv").merge(pd.read_csv(town.folder / "shops.csv"))
    in_chicago = visits.groupby("user_id").city.agg(lambda cities: "Chicago" in set(cities))
    rows = rows_of(town, "openings", SECOND)
    unvisited = rows[~rows.item_id.isin(visits.item_id)]
    assert (rows.source == "new_item").groupby(rows.user_id).sum()[in_chicago].mean() > 1.5
    assert in_chicago[unvisited.user_id[unvisited.item_id.str.startswith("new")]].mean() > 0.98


def test_live_and_nightly_lists_agree_from_many_threads(town):
    recommender = Recommender(town.file, pairs_at_once=3000)
    users = sorted(set(USERS) & set(pd.read_csv(town.folder / "visits.csv").user_id))
    assert len(users) > 20
    for name in ("", *LISTS):
        nightly = rows_of(town, name, SECOND)
        with ThreadPoolExecutor(4) as threads:
            live = list(threads.map(lambda user, name=name: recommender.rank(user, list=name), users))
        for user, found in zip(users, live, strict=True):
            expected = nightly[nightly.user_id == user][["item_id", "reason"]].to_numpy().tolist()
            assert [[each.item_id, each.reason] for each in found] == expected, (name, user)
    assert recommender.latest("user-2", "coffee")[0].item_id == recommender.rank("user-2", list="coffee")[0].item_id


def test_it_answers_from_memory(own_town):
    recommender = Recommender(own_town.file).load()
    shutil.rmtree(own_town.folder / "lake")
    assert [len(recommender.rank(user)) for user in (*USERS[:3], "nobody")] == [20] * 4


def test_reasons_are_true_and_name_only_known_places(town):
    visits = pd.read_csv(town.folder / "visits.csv").merge(pd.read_csv(town.folder / "shops.csv"))
    visits["users"] = visits.groupby("item_id").user_id.transform("nunique")
    rows = pd.concat([rows_of(town, name, SECOND) for name in ("", "coffee", "openings")])
    assert not rows.reason.str.contains(r"shop-|\d|°").any()
    named = rows.assign(subject=rows.reason.str.extract(r"^(?:because you visited |near (?!you$))(.*)")[0]).dropna(
        subset="subject"
    )
    known = set(map(tuple, visits.query("users >= 5")[["user_id", "name"]].to_numpy()))
    assert len(named) > 1000
    assert set(map(tuple, named[["user_id", "subject"]].to_numpy())) <= known
    assert (named.subject != named["name"]).all()
    popular = {each.item_id for each in Recommender(town.file).rank(k=600) if each.reason == "popular"}
    assert popular
    assert popular | set(rows.item_id[rows.reason == "popular"]) <= set(visits.query("users >= 5").item_id)


def test_near_means_near_and_a_radius_is_for_one_call(town):
    recommender, shops = Recommender(town.file), pd.read_csv(town.folder / "shops.csv").set_index("item_id")
    here = shops.query("city == 'Madison'").iloc[0][["latitude", "longitude"]].to_numpy(float)
    km = pd.Series(
        earth.distance_km(earth.positions(shops[["latitude", "longitude"]].to_numpy()), earth.positions(here)),
        shops.index,
    )
    for user in (None, "user-1"):
        found = recommender.rank(user, near=tuple(here), k=10)
        assert [each.distance_km for each in found] == pytest.approx(
            km[[each.item_id for each in found]].tolist(), abs=1e-3
        )
        assert np.median([each.distance_km for each in found]) < km.nsmallest(40).max()
    within = recommender.rank(near=tuple(here), radius_km=0.3, k=100)
    assert {each.item_id for each in within} == set(km.index[(km <= 0.3) & (shops.is_open == 1)])
    assert len(recommender.rank(near=tuple(here), k=100)) == 100
    with pytest.raises(UserError, match="needs `near`"):
        recommender.rank(radius_km=1)


def test_unknown_visits_are_skipped_and_reported_and_exclusions_hold(town):
    recommender = Recommender(town.file)
    found = recommender.rank(visited=["shop-3", "no such shop"])
    assert found == recommender.rank(visited=["shop-3"])
    assert found[0].unknown_items == ("no such shop",)
    again = recommender.rank(visited=["shop-3"], exclude=[found[0].item_id, "no such shop"])
    assert (len(again), found[0].item_id in {each.item_id for each in again}) == (20, False)
    assert "It has: again, both" in town.command("recommend", "user-1", "--list", "tea").stderr


def test_exclusions_that_no_scoring_has_read_hold_too(own_town):
    best = Recommender(own_town.file).rank("user-40")[0].item_id
    own_town.write("other.csv", [("user", "item"), ("user-40", best)])
    assert best not in {
        each.item_id for each in Recommender(own_town.file, ["scoring.exclude.path=other.csv"]).rank("user-40")
    }


@pytest.mark.parametrize("item", ["shop-3", "a new one"])
def test_similar_items_are_of_the_same_town(town, item):
    shops = pd.read_csv(town.folder / "shops.csv").set_index("item_id")
    item = item if item in shops.index else shops.index[-1]
    found = pd.DataFrame(json.loads(town.command("similar", item, "--json").stdout)).join(
        shops.drop(columns="name"), on="item_id"
    )
    assert (len(found), set(found.city), set(found.is_open)) == (20, {shops.city[item]}, {1})
    assert item not in set(found.item_id)


def test_an_empty_list_fails_alone_and_lists_are_cleaned_up(own_town):
    own_town.write("blocked.csv", [("user_id", "item_id")])
    third = date(2026, 1, 3)
    result = own_town.command("score", "--date", third, "--set", "lists.coffee.eligible=kind = 'Zoo'")
    assert (result.exit_code, "lists/coffee" in result.stderr) == (1, True), result.stderr
    assert rows_of(own_town, "coffee", third).empty
    clean_up(Catalog(own_town.config("keep.days=1")), pd.Timestamp.now("UTC") + timedelta(days=3))
    kept = {name: set(own_town.table(f"lists/{name}", own_town.catalog.lake).run_date) for name in LISTS}
    assert (kept["coffee"], kept["varied"], kept["email"]) == ({SECOND}, {third}, {FIRST, SECOND, third})
    assert len(list(own_town.folder.glob("lake/scorings/*"))) == 1


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("lists.a/b.k=1", "names a folder"),
        ("lists.coffee.kk=1", "did you mean lists.coffee.k"),
        ("scoring.max_per.colour=1", "no such column"),
    ],
)
def test_a_mistake_in_a_list_is_named(town, setting, message):
    assert message in town.command("score", "--date", SECOND, "--set", setting).stderr
