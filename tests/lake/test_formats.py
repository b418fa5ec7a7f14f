"""Each archive is a project of generated visits, with the lake that a release of that format version wrote."""

import shutil
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

from ra_ngcf.api import Recommender
from ra_ngcf.ranking import signals
from ra_ngcf.stages.evaluate import evaluate
from ra_ngcf.stages.launch import launch
from ra_ngcf.stages.score import score
from tests.projects import FIRST, SECOND


@pytest.mark.parametrize("archive", sorted(Path(__file__).parent.glob("format-*.tar.xz")), ids=lambda path: path.name)
def test_an_older_lake_serves_the_same_lists_and_carries_on(project, archive, monkeypatch):
    monkeypatch.setattr(signals, "FROM_GRAPH", 155)  # as many candidates as the stored lists had
    shutil.unpack_archive(archive, project.folder, filter="data")
    before, old = project.lists(FIRST), project.catalog.published().model_id
    own = before.query("user_id == 'user-1'").item_id.tolist()
    recommender = Recommender(project.config())
    assert [each.item_id for each in recommender.latest("user-1")] == own
    assert [each.item_id for each in recommender.rank("user-1")] == own
    score(project.config(), SECOND)
    assert_frame_equal(*(rows.drop(columns="reason") for rows in (project.lists(SECOND), before)), atol=1e-4)

    launch(project.config())  # on the old build, and then with the old item models
    assert evaluate(project.config()).model_id != old
    score(project.config(), SECOND)
    assert len(project.lists(SECOND)) == len(before)
    assert_frame_equal(project.lists(FIRST), before)
