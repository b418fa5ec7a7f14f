import os
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pytest
from deltalake.exceptions import CommitFailedError

from ra_ngcf.api import Recommender
from ra_ngcf.errors import UserError
from ra_ngcf.lake import catalog as catalog_module
from ra_ngcf.lake.builds import keys_between
from ra_ngcf.lake.catalog import Catalog
from ra_ngcf.lake.cleanup import clean_up
from ra_ngcf.lake.folder import Folder, new_id
from ra_ngcf.lake.records import Build, ScoringRun, Training
from ra_ngcf.lake.schemas import SCHEMAS
from ra_ngcf.stages.launch import launch

TABLE = "recommendations"


def commit(lake, day, user, snapshot=None):
    parts = f"run_date={day}/{new_id()}"
    lake.write_part(TABLE, f"{parts}/part", [pa.Table.from_pylist([{"user_id": user}], SCHEMAS[TABLE])])
    lake.commit_parts(TABLE, 1, parts, {"run_date": day}, snapshot)


def held(lake):
    return sorted((str(row["run_date"]), row["user_id"]) for row in lake.read(TABLE).to_pylist())


@pytest.mark.parametrize("other_day", ["2026-01-01", "2026-01-02"])
def test_commits_that_overlap(tmp_path, monkeypatch, other_day):
    """Both start from one snapshot. Different dates both stand; of the same date, the second fails."""
    lake = Folder(str(tmp_path))
    lake.create(TABLE)
    stale = lake.delta(TABLE)
    commit(lake, "2026-01-01", "first")
    with monkeypatch.context() as patch:
        patch.setattr(Folder, "delta", lambda *_: stale)
        if other_day == "2026-01-01":
            with pytest.raises(CommitFailedError):
                commit(lake, other_day, "second")
        else:
            commit(lake, other_day, "second")
    assert held(lake) == [("2026-01-01", "first"), ("2026-01-02", "second")][: 1 if other_day == "2026-01-01" else 2]


def test_a_table_that_another_job_made_meanwhile_is_kept(tmp_path, monkeypatch):
    lake, answers = Folder(str(tmp_path)), iter([False, True])
    commit(lake, "2026-01-01", "first")
    monkeypatch.setattr(Folder, "has_table", lambda *_: next(answers))
    lake.create(TABLE)
    assert held(lake) == [("2026-01-01", "first")]


def test_spark_and_delta_rs_read_every_table_alike(copy, spark):
    assert copy.command("score", "--date", "2026-01-02", "--set", "scoring.rest_days=1").exit_code == 0
    tables = [log.parent for log in copy.folder.glob("lake/**/_delta_log")]
    assert {table.name for table in tables} == set(SCHEMAS)
    for table in tables:
        ours, theirs = Folder(str(table.parent)).read(table.name), spark.read.format("delta").load(str(table)).toArrow()
        order = [(column.name, "ascending") for column in ours.schema if not pa.types.is_nested(column.type)]
        assert theirs.cast(ours.schema).sort_by(order).equals(ours.sort_by(order)), table.name


def test_a_task_opens_only_the_files_of_its_own_keys(tmp_path):
    lake = Folder(str(tmp_path))
    for number, keys in enumerate([(1, 2**62 + 1), (2**62 + 2, 2**63 - 1)]):
        rows = [{"user_id": "someone", "user_key": key} for key in keys]
        lake.write_part("histories", f"part-{number}", [pa.Table.from_pylist(rows, SCHEMAS["histories"])])
    lake.commit_parts("histories", 2)
    (tmp_path / "histories/part-0.parquet").unlink()
    assert lake.read("histories", where=keys_between(2**62 + 2, 2**63))["user_key"].to_pylist() == [
        2**62 + 2,
        2**63 - 1,
    ]
    with pytest.raises(FileNotFoundError):
        lake.read("histories", where=keys_between(2**62 + 1, 2**63))


def test_a_newer_lake_is_refused(copy, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(catalog_module, "FORMAT_VERSION", 99)
        copy.catalog.add(copy.catalog.latest(Build).facts, copy.catalog.lake / "builds/next", "next")
    with pytest.raises(UserError, match=r"format version 99.*Upgrade"):
        Catalog(copy.config())


def test_clean_up_spares_what_is_published_recent_or_running(copy):
    config, lake = copy.config("keep.models=1", "keep.days=1", "train.max_epochs=1"), copy.catalog.lake
    launch(config)
    launch(config)
    published, middle, newest = (entry.owner for entry in copy.catalog.all(Training))
    unfinished = f"models/{new_id()}"
    for path in (unfinished, "models/the user's own"):
        (lake / path).write_json("part", {})
    commit(lake, "2026-01-02", "user-1")
    copy.catalog.add(
        copy.catalog.latest(ScoringRun).facts.model_copy(update={"run_date": date(2026, 1, 2)}), lake / "none"
    )
    for file in copy.folder.glob("lake/recommendations/run_date=*/*/*"):
        os.utime(file, (0, 0))  # a file's grace starts when it is replaced, not when it was written
    later = datetime.now(UTC) + timedelta(days=3)

    assert clean_up(Catalog(config)) == []
    assert len(copy.catalog.all(Training)) == 3
    assert set(copy.table(TABLE).run_date) == {date(2026, 1, 1), date(2026, 1, 2)}

    reader = lake.delta(TABLE)
    assert clean_up(Catalog(config), later) == [unfinished]
    assert [entry.owner for entry in copy.catalog.all(Training)] == [published, newest]
    assert (lake / middle).children()  # retired, but a job may have picked it a moment ago
    assert set(copy.table(TABLE).run_date) == {date(2026, 1, 2)}
    assert all((copy.folder / uri.removeprefix("file://")).exists() for uri in reader.file_uris())

    assert clean_up(Catalog(config)) == []
    assert clean_up(Catalog(config), later) == [middle]
    assert len(Recommender(config).rank("user-1")) == 20
