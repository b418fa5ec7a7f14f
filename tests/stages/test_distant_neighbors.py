"""Generated ratings, where places of like taste are far apart and neighbours differ."""

import io
from datetime import date

import numpy as np
import pandas as pd
import pytest
import yaml
from pyarrow.dataset import scalar
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from typer.testing import CliRunner

from ra_ngcf import bundles
from ra_ngcf.bundles import ModelEntries
from ra_ngcf.cli import app
from ra_ngcf.core.accuracy import accuracy
from ra_ngcf.core.arrays import index_in
from ra_ngcf.core.executors import Executors
from ra_ngcf.core.top_k import best_of_product
from ra_ngcf.evaluation.assess import assess
from ra_ngcf.experiments import trials
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.records import ItemModels, Training
from ra_ngcf.models import rating_jobs
from ra_ngcf.models.base import TrainingData
from ra_ngcf.models.location_clusters import LocationClusters
from ra_ngcf.models.ratings import predict
from ra_ngcf.ranker.network import forward
from ra_ngcf.stages.run import run
from tests.projects import Project

TASTES, LOCATIONS, USERS, ITEMS = 4, 40, 1200, 120


@pytest.fixture(scope="module")
def towns(tmp_path_factory, spark):
    """Each taste has its own opinion of every item, and its own way of grouping the items that go together."""
    project, random = Project(tmp_path_factory.mktemp("towns")), np.random.default_rng(0)
    genre = random.integers(6, size=(TASTES, ITEMS))
    opinion, rows = np.array([1.5, 1.5, 3, 4.5, 4.5, 4.5])[genre], []
    known = np.where(random.random((TASTES, ITEMS)) < 0.6, 1, 0.05)
    for user in range(USERS):
        taste = user % LOCATIONS % TASTES
        weights = known[taste] * np.where(np.isin(genre[taste], random.choice(6, 3, replace=False)), 1, 0.05)
        for item in random.choice(ITEMS, 20, replace=False, p=weights / weights.sum()):
            rows.append((f"u{user}", f"={item}", np.clip(round(opinion[taste, item] + random.normal(0, 0.4)), 1, 5)))
    project.write("visits.csv", [("user_id", "item_id", "rating"), *rows])
    project.write("users.csv", [("user_id", "zip"), *((f"u{user}", f"T{user % LOCATIONS}") for user in range(USERS))])
    project.write("codes.csv", [("zip", "lat", "lon"), *((f"T{town}", 40, town - 120) for town in range(LOCATIONS))])
    project.configure(users={"path": "users.csv"}, postal_codes={"path": "codes.csv"}, train={"max_epochs": 4})
    run(project.config(), date(2026, 1, 1))
    return project


def test_the_clusters_are_the_tastes_and_similar_places_are_far(towns):
    folder = towns.catalog.latest(ItemModels).folder
    clusters = towns.table("location_clusters", folder).query("view == 'full'")
    assert adjusted_rand_score(clusters.location_id.str[1:].astype(int) % TASTES, clusters.cluster) == 1
    similar = towns.table("similar_locations", folder).query("view == 'full' and rank <= 3")
    assert len(similar) == 3 * LOCATIONS
    assert similar.distance_km.min() == pytest.approx(340.7, abs=1)  # four degrees of longitude
    items = towns.table("similar_items", folder).query("view == 'full' and measure == 'llr'")
    assert set(items.partition) == {-1, 0, 1, 2, 3}
    assert not items.duplicated(["partition", "item_id", "rank"]).any()


def test_the_clusters_own_item_models_make_better_lists_than_the_global_one(towns):
    """Both by LLR, on the same test rows."""
    catalog, model = towns.catalog, towns.catalog.serving()
    findings = assess(towns.config(), catalog.build_of(model), ModelEntries(*catalog.parents(model))).findings
    bundle, rows = findings.bundle, towns.table("similar_items", catalog.parents(model)[1].folder)
    rows = rows.query("view == 'holdout' and measure == 'llr' and partition == -1")
    llr = sparse.csr_array((rows.similarity, (rows.item_index, rows.similar_item_index)), (ITEMS, ITEMS))

    def global_llr(users, item_filter, rows):
        lists = best_of_product(users.liked, llr, item_filter, 20)[0]
        return accuracy(rows.truth.hits(lists), rows.truth.totals, 20)["ndcg"]

    within_clusters = findings.measured["test"]["partition_item_item"].per_user["ndcg@20"]
    assert within_clusters.mean() > np.concatenate(findings.held_out["test"].each_batch(bundle, global_llr)).mean()


@pytest.mark.parametrize("settings", [(), ("neighbors.predictor=paper", "neighbors.partitioning=local")])
def test_ratings_are_predicted_alike_by_block_and_in_memory(towns, settings):
    config, models = towns.config(*settings), towns.catalog.latest(ItemModels)
    data = TrainingData(View(towns.catalog.build_of(models), "holdout"), config, models.folder)
    pairs, users = data.view.held_out("test", scalar(True)), data.users(0)
    rows, items = index_in(pairs["user_id"], users.histories.table["user_id"]), pairs["item_index"].to_numpy()
    expected = predict(
        config.neighbors.predictor, users.histories.rated, data.partitioning, users.partitions, rows, items
    )
    found = rating_jobs.predicted(data, Executors(), pairs, pairs_a_task=18_000)
    np.testing.assert_allclose(found["prediction"], expected.values, atol=1e-4)


def test_a_locations_bayesian_averages_are_a_feature(towns):
    bundle = bundles.load(towns.catalog.serving().folder)
    locations, cells = bundle.models[LocationClusters], towns.table("location_item_ratings")
    rows = pd.Index(locations.ids.to_pylist()).get_indexer(cells.location_id)
    expected = cells.bayesian_average - pd.read_csv(towns.folder / "visits.csv").rating.mean()
    np.testing.assert_allclose(locations.rating_leads[rows, cells.item_index.to_numpy()], expected, atol=1e-5)
    ranker = bundle.new_items.ranker
    raised = np.array(["bayesian" in name for name in ranker.features], np.float32)
    assert forward(raised, ranker.weights) > forward(0 * raised, ranker.weights)


def test_a_dislike_is_seen_but_is_no_positive(towns):
    ratings, lists = pd.read_csv(towns.folder / "visits.csv"), towns.table("recommendations")
    assert lists.merge(ratings, on=["user_id", "item_id"]).empty
    vectors = towns.table("user_vectors", towns.catalog.latest(Training).folder).query("view == 'full'")
    assert vectors.trained_on.map(len).sum() == (ratings.rating >= 4).sum()


def test_ratings_are_measured_and_predicted(towns):
    found = towns.table("metrics").query("split == 'test' and scorer == 'item_item'").set_index("metric").value
    ratings = pd.read_csv(towns.folder / "visits.csv")
    assert found["coverage"] == 1
    assert found["rmse"] < 0.8 * ratings.rating.std()
    pd.concat([ratings[:200], pd.DataFrame({"user_id": ["stranger"], "item_id": ["=1"]})]).to_csv(
        towns.folder / "pairs.csv"
    )
    result = CliRunner().invoke(app, ["predict", str(towns.folder / "pairs.csv"), "--config", str(towns.file)])
    predicted = pd.read_csv(io.StringIO(result.stdout))
    assert predicted.item_id[:200].tolist() == ("'" + ratings.item_id[:200]).tolist()
    assert predicted.covered.tolist() == [True] * 200 + [False]
    assert predicted.prediction[:200].corr(ratings.rating[:200]) > 0.6


def test_distant_beats_local_random_and_the_full_model_and_the_experiment_resumes(towns, monkeypatch):
    variants = {kind: {"neighbors.partitioning": kind} for kind in ("distant", "local", "random")} | {
        "full": {"neighbors.clusters": 1}
    }
    tables = [
        {"title": "Partitions", "measure": "partitions", "set": {"neighbors.predictor": "paper"}, "variants": variants},
        {
            "title": "Models",
            "measure": "graph",
            "variants": {"MF": {"model.kind": "mf"}, "Default": None},
            "by_region": ["MF"],
        },
    ]
    extras = ["statistics", "user_maps", "items_per_region", "similar_locations", "correlogram"]
    plan = {"config": "config.yaml", "output": "results", "seeds": [0, 1], "tables": tables, "extras": extras}
    (towns.folder / "plan.yaml").write_text(yaml.safe_dump(plan, sort_keys=False))
    words, results = ["experiment", str(towns.folder / "plan.yaml")], towns.folder / "results"
    assert "Partitions (best by validation: distant)" in CliRunner().invoke(app, words, catch_exceptions=False).stdout

    found = pd.read_csv(results / "partitions.csv").groupby("variant")[["rmse"]].mean()
    assert found.rmse["distant"] < 0.95 * found.rmse.drop("distant").min()
    assert pd.read_csv(results / "models.csv").groupby("variant")["ndcg@20"].nunique().tolist() == [2, 2]
    assert len(list(results.glob("lake/builds/*"))) == 1
    assert {file.name for file in results.glob("*.svg")} == {"correlogram.svg", "models-by-region.svg"}

    written = (results / "results.md").read_text()
    (results / "results.md").unlink()
    for stage in ("build_graph", "launch", "_partitions"):
        monkeypatch.delattr(trials, stage)
    assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    assert (results / "results.md").read_text() == written
