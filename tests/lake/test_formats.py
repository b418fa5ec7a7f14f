"""Each archive is a project of generated visits, with the lake that a release of that format version wrote."""

import shutil
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal
from pyarrow.dataset import scalar

from ra_ngcf.api import Recommender
from ra_ngcf.lake import models
from ra_ngcf.lake.builds import View
from ra_ngcf.ranking import lists, signals
from ra_ngcf.ranking.audience import Audience
from ra_ngcf.stages.evaluate import evaluate
from ra_ngcf.stages.launch import launch
from ra_ngcf.stages.score import score
from tests.projects import FIRST, SECOND


def of_a_few(rows):
    return rows.groupby("user_id").item_id.agg(list)[:20].to_dict()


@pytest.mark.parametrize("archive", sorted(Path(__file__).parent.glob("format-*.tar.xz")), ids=lambda path: path.name)
def test_an_older_lake_serves_the_same_lists_and_carries_on(project, archive, monkeypatch):
    shutil.unpack_archive(archive, project.folder, filter="data")
    before, old = project.lists(FIRST), project.catalog.published().model_id
    recommender, stored = Recommender(project.config()), of_a_few(before)
    assert {user: [each.item_id for each in recommender.latest(user)] for user in stored} == stored

    def ranked():
        return {user: [each.item_id for each in recommender.rank(user)] for user in stored}

    with monkeypatch.context() as patch:
        patch.setattr(signals, "FROM_GRAPH", 155)  # as many candidates as the stored lists had
        assert ranked() == stored
        catalog, (shelf, blend) = project.catalog, recommender._ranker
        users = View(catalog.latest("build"), "full").histories()
        users = models.with_learnt(users, *catalog.parents(catalog.serving()), "full", scalar(True))
        everyone = lists.recommend(Audience(shelf, users), blend, project.config().scoring).to_pandas()
        everyone = everyone.drop(columns="reason").sort_values(["user_id", "rank"], ignore_index=True)
        assert_frame_equal(everyone, before.drop(columns=["model_id", "reason"]), atol=1e-4)
    score(project.config(), SECOND)
    assert of_a_few(project.lists(SECOND)) == ranked()

    launch(project.config())  # on the old build, and then with the old item models
    assert evaluate(project.config()).model_id != old
    score(project.config(), SECOND)
    assert len(project.lists(SECOND)) == len(before)
    assert_frame_equal(project.lists(FIRST), before)
