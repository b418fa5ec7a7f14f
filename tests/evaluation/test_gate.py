from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ra_ngcf import bundles
from ra_ngcf.lake.records import Evaluation
from ra_ngcf.ranker import fitting
from tests.projects import SECOND, backwards


def rewritten(project, change):
    visits = pd.read_csv(project.folder / "visits.csv")
    change(visits).to_csv(project.folder / "visits.csv", index=False)
    return project.command("run", "--date", SECOND)


def half_scrambled(visits):
    random = np.random.default_rng(0)
    rows = random.random(len(visits)) < 0.5
    visits.loc[rows, "user_id"] = random.permutation(visits.user_id[rows])
    return visits


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda visits: visits[:4800], "shrunk from 12,000 rows to 4,800"),
        (lambda visits: visits.assign(user_id=visits.user_id.where(visits.index % 2 == 0)), "12,000 rows to 6,000"),
        (lambda visits: visits.assign(timestamp=None), "12,000 rows with a timestamp to 0"),
        (lambda visits: visits[:11000], "Its visits end on"),
    ],
    ids=["cut off", "lost its customers", "lost its times", "stale"],
)
def test_a_broken_export_is_refused_before_anything_is_published(copy, published, change, reason):
    result = rewritten(copy, change)
    assert copy.catalog.published().model_id == published.catalog.published().model_id
    assert (result.exit_code, reason in result.stderr) == (1, True), result.stderr
    assert copy.lists(SECOND).empty


def test_a_model_of_scrambled_ids_is_refused_and_publish_overrides(copy, published):
    result = rewritten(copy, half_scrambled)
    assert copy.catalog.published().model_id == published.catalog.published().model_id
    assert result.exit_code == 1
    assert "clearly worse than the model in service" in result.stderr
    assert "as when ids are scrambled" in result.stderr
    refused = copy.catalog.latest(Evaluation).model_id
    assert copy.command("publish", refused).exit_code == copy.command("score", "--date", SECOND).exit_code == 0
    assert set(copy.lists(SECOND).model_id) == {refused}


def test_a_rolling_window_passes_and_no_publish_only_measures(copy, published):
    visits = pd.read_csv(copy.folder / "visits.csv")
    visits[1200:].to_csv(copy.folder / "visits.csv", index=False)
    for stage in ("build-graph", "train", "build-item-models"):
        assert copy.command(stage).exit_code == 0
    assert copy.command("evaluate", "--no-publish").exit_code == 0
    assert copy.catalog.published().model_id == published.catalog.published().model_id
    assert copy.command("evaluate").exit_code == 0
    assert copy.catalog.published().model_id != published.catalog.published().model_id


def test_a_refit_that_is_behind_the_measured_ranker_is_not_published(copy, monkeypatch):
    fitted = []

    def fit(prior, *_):
        """Each of the two rankers once for measuring, and then for publishing."""
        fitted.append(prior if len(fitted) < 2 else backwards(prior))
        return fitted[-1]

    monkeypatch.setattr(fitting, "fit", fit)
    copy.command("evaluate")
    assert len(fitted) == 4
    saved = bundles.load(copy.catalog.latest(Evaluation).folder)
    for ranker in (saved.new_items.ranker, saved.returns.ranker):
        (measured,) = (each for each in fitted[:2] if each.features == ranker.features)
        assert np.array_equal(ranker.weights, measured.weights)


def test_evaluating_the_model_in_service_again_cannot_make_it_worse(copy, published, monkeypatch):
    monkeypatch.setattr(fitting, "fit", lambda prior, *_: replace(prior, weights=[0 * prior.weights[0]]))
    assert "clearly worse than the model in service" in copy.command("evaluate", "--set", "evaluation.k=5").stderr
    assert copy.catalog.published().path == published.catalog.published().path
    assert sorted(copy.table("metrics").value) == sorted(published.table("metrics").value)


def test_with_nothing_held_out_the_model_is_called_unmeasured(project):
    project.configure(train={"max_epochs": 1})
    project.write("visits.csv", [("user_id", "item_id", "split"), *((n % 3, n, "train") for n in range(9))])
    assert "unmeasured" in project.command("run").stdout
    assert "published, unmeasured" in project.command("status").stdout
