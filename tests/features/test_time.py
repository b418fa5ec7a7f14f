"""Time, return visits and attributes, on small histories with known answers and on a generated log with habits."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from pyarrow.dataset import scalar

from ra_ngcf import bundles
from ra_ngcf.api import Recommender
from ra_ngcf.data.generate import generate
from ra_ngcf.evaluation import cut_offs
from ra_ngcf.experiments.backtest import ALL, NEW, OURS, backtest
from ra_ngcf.geography import past
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.records import Build
from ra_ngcf.models.item_trends import ItemTrends
from ra_ngcf.models.recent_item_knn import RecentItemKnn
from ra_ngcf.retrieval import filters
from ra_ngcf.stages.build_graph import build_graph
from ra_ngcf.stages.run import run
from tests.models.fits import fitted
from tests.projects import FIRST, Project

START, DAYS, USERS, ITEMS, KINDS = date(2025, 1, 1), 360, 700, 240, 8


@pytest.fixture(scope="module")
def shop(tmp_path_factory, spark):
    """Each user likes one category. An item sells in a season of its own, and only every third is bought again."""
    project, random, rows = Project(tmp_path_factory.mktemp("shop")), np.random.default_rng(0), []
    season, item = random.uniform(-30, DAYS + 30, ITEMS), np.arange(ITEMS)
    for user in range(USERS):
        staples = []
        for day in np.sort(random.uniform(0, DAYS, 40)):
            weights = np.exp(-(((day - season) / 30) ** 2)) * np.where(item % KINDS == user % KINDS, 10, 1)
            bought = (
                random.choice(staples)
                if staples and random.random() < 0.4
                else random.choice(ITEMS, p=weights / weights.sum())
            )
            staples += [bought] if bought % 3 == 0 else []
            rows.append((f"u{user}", bought, (pd.Timestamp(START) + timedelta(days=day)).floor("s")))
    project.write("visits.csv", [("user_id", "item_id", "timestamp"), *rows])
    project.write(
        "items.csv", [("item_id", "category"), *((n, f"Shop > Kind {n % KINDS}") for n in [*item, *range(800, 840)])]
    )
    run(project.configure(items={"path": "items.csv"}, train={"max_epochs": 6}).config(), FIRST)
    return project


def test_returns_are_learnt_and_measured_beside_the_baselines(shop):
    found = shop.table("metrics").set_index(["split", "metric", "scorer"]).value.sort_index()
    new, everything = found["validation", "ndcg@20"], found["test", "all_visits_ndcg@20"]
    assert new["recent_popularity"] > 2 * new["popularity"]
    ours = shop.table("metrics").query("metric == 'all_visits_ndcg@20' and scorer == 'blend'")
    assert ours.low.item() > everything["own_favourites"] > everything["popularity"]


def test_buy_it_again_lists_own_items_with_the_staples_first(shop):
    visits = pd.read_csv(shop.folder / "visits.csv", dtype=str).groupby("user_id").item_id.agg(set)
    again = Recommender(shop.file, ["scoring.only_seen=true"])
    lists = {user: again.rank(user) for user in visits.index[:30]}
    assert all({each.item_id for each in items} <= visits[user] for user, items in lists.items())
    assert {each.reason for items in lists.values() for each in items} == {"visited before"}
    assert np.mean([int(each.item_id) % 3 == 0 for items in lists.values() for each in items[:3]]) > 0.75


def test_an_item_that_nobody_has_bought_is_ranked_by_its_category(shop):
    unsold = Recommender(shop.file, ["scoring.eligible=item_id >= 800"])
    matches = [int(each.item_id) % KINDS == user % KINDS for user in range(30) for each in unsold.rank(f"u{user}", k=5)]
    assert np.mean(matches) > 0.75  # by chance, one in eight


def test_a_backtest_counts_what_its_lists_found_and_leaves_the_lake_alone(shop, capsys):
    files, day = sorted(shop.folder.glob("lake/**/*.*")), date(2025, 11, 15)
    found = backtest(shop.config(), day, 20)
    visits = pd.read_csv(shop.folder / "visits.csv", parse_dates=["timestamp"])
    days = visits.timestamp.dt.date
    before, after = (
        set(zip(rows.user_id, rows.item_id, strict=True))
        for rows in (visits[days <= day], visits[(days > day) & (days <= day + timedelta(20))])
    )
    assert (found[NEW].visits, found[ALL].visits) == (len(after - before), len(after))
    assert found[NEW].hits[OURS].sum() > 1.2 * found[NEW].hits["Recent popularity"].sum()
    assert found[ALL].hits[OURS].sum() > found[ALL].hits["Own favourites"].sum() > 0
    assert f"{found[ALL].hits[OURS].sum():,} (" in capsys.readouterr().out
    assert sorted(shop.folder.glob("lake/**/*.*")) == files
    assert "has none from 2026-06-02" in shop.command("backtest", "--date", "2026-06-01").stderr


def test_rows_after_a_cut_off_change_no_feature_as_of_it(copy):
    model = copy.catalog.serving()
    training, item_models = copy.catalog.parents(model)
    generate(copy.folder, 12_000, users=1001, items=600, categories=True)
    original = build_graph(copy.config())
    cut_off, visits = pd.Timestamp("2025-01-01"), pd.read_csv(copy.folder / "visits.csv", parse_dates=["timestamp"])
    later = visits.timestamp >= cut_off
    visits.loc[later, "item_id"] = visits.item_id[later].to_numpy()[::-1]
    visits[~later | (visits.index % 3 > 0)].to_csv(copy.folder / "visits.csv", index=False)

    def features(build):
        view = View(build, "full")
        before = past.between(view.histories(), view, None, cut_off.value // 1000)
        bundle, users = cut_offs.as_of(before, view, bundles.load(model.folder), item_models.config, training)
        users = bundle.batch(users.take(np.flatnonzero(users.column("size"))))
        heads = ((bundle.new_items, filters.unseen), (bundle.returns, filters.revisits))
        return [head.recipe.candidates(users, bundle.models, allowed(users), 20) for head, allowed in heads]

    for first, second in zip(features(original), features(build_graph(copy.config())), strict=True):
        assert first.features.any(axis=(1, 2)).mean() > 0.8
        np.testing.assert_array_equal(first.items, second.items)
        np.testing.assert_array_equal(first.features, second.features)


def test_histories_as_of_a_moment_are_those_of_a_build_as_of_it(copy):
    view = View(copy.catalog.latest(Build), "full")
    then = past.between(view.histories(scalar(True)), view, None, pd.Timestamp("2025-03-01").value // 1000)
    built = View(build_graph(copy.config(), date(2025, 2, 28)), "full").histories()
    columns = ["user_id", "location_id", "latitude", "size", "visits", "events"]
    assert (
        then.take(np.flatnonzero(then.column("size"))).table.select(columns).to_pylist()
        == built.table.select(columns).to_pylist()
    )


def test_trends_and_recent_neighbours_on_a_worked_example(project):
    rows = [
        ("a", "x", "2025-03-01"),
        ("a", "x", "2025-03-31 10:00"),
        ("a", "y", "2025-03-31 12:00"),
        ("b", "x", "2025-03-02"),
    ]
    project.configure().write("visits.csv", [("user_id", "item_id", "time"), *rows, ("b", "z", "2025-03-04")])
    build = build_graph(project.config())
    trends = fitted(build, ItemTrends)  # as of the end of March, at a half-life of 30 days
    assert trends.recent_users[0, 1] == pytest.approx(0.5 ** (14 / 24 / 30) + 0.5, abs=1e-3)
    assert trends.newcomers[0, 1] == pytest.approx(0.5 ** (31 / 30) + 0.5, abs=1e-3)
    assert (trends.returners.tolist(), trends.idle_days[2]) == ([1, 0, 0], 28)
    knn = fitted(build, RecentItemKnn)
    assert set(zip(*knn.same_day.nonzero(), strict=True)) == {(0, 1), (1, 0)}
    assert set(zip(*knn.discovered.nonzero(), strict=True)) == {(0, 1), (1, 0), (0, 2), (2, 0)}
    assert knn.discovered[0, 1] > knn.discovered[0, 2]  # y was found today, and z four weeks ago
