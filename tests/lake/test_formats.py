"""Each archive is a project of generated visits, with the lake that a release of that format version wrote."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from ra_ngcf.lake.records import Evaluation
from tests.projects import FIRST, SECOND

pytestmark = pytest.mark.parametrize(
    "archive", sorted(Path(__file__).parent.glob("format-*.tar.xz")), ids=lambda path: path.name
)


def recommended(project, *words):
    result = project.command("recommend", *words, "--json")
    return [row["item_id"] for row in json.loads(result.stdout)], result.stderr


def contents(project):
    return {file: file.read_bytes() for file in project.folder.glob("lake/**/*") if file.is_file()}


def test_an_older_lake_opens_whole_and_its_model_is_migrated_once(project, archive):
    shutil.unpack_archive(archive, project.folder, filter="data")
    before, files, old = project.lists(FIRST), contents(project), project.catalog.published().model_id
    stored = before.groupby("user_id").item_id.agg(list)
    assert recommended(project, "user-1") == (stored["user-1"], "")
    assert old in project.command("status").stdout
    assert contents(project) == files

    visited = pd.read_csv(project.folder / "visits.csv").query("user_id == 'user-1'").item_id.iloc[0]
    live, said = recommended(project, "user-1", "--visited", visited)
    assert "Refitting" in said
    scored = project.command("score", "--date", SECOND)
    assert (scored.exit_code, "Refitting" in scored.stderr) == (0, False), scored.stderr
    after = project.lists(SECOND)
    assert after.query("user_id == 'user-1'").item_id.tolist() == live
    assert set(after.model_id) == {old}
    assert_frame_equal(after[["user_id", "rank"]], before[["user_id", "rank"]])
    assert len(after.merge(before, on=["user_id", "item_id"])) > 0.6 * len(before)
    assert contents(project).items() >= files.items()


def test_an_older_lake_carries_on_and_can_go_back(project, archive):
    shutil.unpack_archive(archive, project.folder, filter="data")
    before, old = project.lists(FIRST), project.catalog.published().model_id
    for stage in ("train", "evaluate"):  # on the old build, with the old item models
        assert project.command(stage).exit_code == 0
    assert project.catalog.published().model_id != old
    assert project.command("run", "--date", SECOND).exit_code == 0
    assert len(project.lists(SECOND)) == len(before)
    assert project.command("publish", old).exit_code == project.command("score", "--date", SECOND).exit_code == 0
    assert set(project.lists(SECOND).model_id) == {old}
    assert len(project.catalog.all(Evaluation, model_id=old)) == 2
    assert_frame_equal(project.lists(FIRST), before)
