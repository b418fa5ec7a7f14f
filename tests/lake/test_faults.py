"""Whatever breaks, what was published stays whole, and the same command mends it."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from functools import partial

import psutil
import pyarrow as pa
import pytest
from deltalake import DeltaTable
from pandas.testing import assert_frame_equal

from ra_ngcf.api import Recommender
from ra_ngcf.errors import UserError, explain
from ra_ngcf.lake import folder
from ra_ngcf.lake.catalog import Catalog
from ra_ngcf.lake.cleanup import clean_up
from ra_ngcf.lake.records import Build, Evaluation, ScoringRun
from ra_ngcf.stages import models
from ra_ngcf.stages import score as scoring
from ra_ngcf.stages.build_graph import build_graph
from ra_ngcf.stages.build_item_models import build_item_models
from ra_ngcf.stages.evaluate import evaluate
from ra_ngcf.stages.launch import launch
from ra_ngcf.stages.score import score
from tests.projects import FIRST, SECOND, Project, appears, finish, frozen

# Each stage, and a file that it makes when it is part of the way through writing.
STAGES = {
    "build_graph": (build_graph, "builds/*/histories/*.parquet"),
    "train": (launch, "models/*/vectors/holdout.safetensors"),
    "build_item_models": (build_item_models, "models/*/item_models-*/location_clusters/holdout.parquet"),
    "evaluate": (evaluate, "models/*/evaluation-*/catalog.safetensors"),
    "score": (partial(score, day=FIRST), "recommendations/*/*/.draft-*"),
}


def served(project):
    """The published model, a list that it ranks now, and the stored lists."""
    model = project.catalog.published().model_id
    return model, Recommender(project.config()).rank("user-1"), project.lists(FIRST).to_dict("list")


def assert_mended(project, published, stage):
    before, entries = served(published), len(published.catalog.entries)
    assert (served(project), len(project.catalog.entries)) == (before, entries)
    STAGES[stage][0](project.config())
    assert served(project) == before
    assert len(project.catalog.entries) > entries
    assert len(project.table("metrics")) == len(published.table("metrics"))


@pytest.mark.parametrize(
    ("stage", "victim", "launcher"),
    [
        *((stage, "python", "ra-ngcf") for stage in STAGES),
        # spark-submit's Python outlives its JVM, and could go on to commit. Training has no JVM.
        *((stage, "java", "spark-submit") for stage in STAGES if stage != "train"),
        ("score", "java", "ra-ngcf"),
    ],
)
def test_kill_9(copy, published, stage, victim, launcher):
    word = stage.replace("_", "-") if launcher == "ra-ngcf" else f"jobs/{stage}.py"
    job = copy.start(launcher, word, *(["--date", FIRST] if stage == "score" else []))
    appears(copy.folder / "lake", STAGES[stage][1], job)
    with frozen(job) as family:
        (family[0] if victim == "python" else next(each for each in family if each.name() == "java")).kill()
    output, _ = finish(job)
    assert job.returncode
    if (victim, launcher) == ("java", "ra-ngcf"):
        assert output.splitlines()[-1].startswith("Error: Spark's JVM has died"), output
        assert "Traceback" not in output
    assert [each for each in psutil.wait_procs(family, 5)[1] if each.status() != psutil.STATUS_ZOMBIE] == []
    assert_mended(copy, published, stage)


@pytest.fixture
def disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", tmp_path], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize("stage", STAGES)
def test_a_full_disk(disk, published, stage):
    project = Project(shutil.copytree(published.folder, disk / "project"))
    with (disk / "ballast").open("wb") as ballast:
        os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(disk).free - 50_000)
    with pytest.raises(Exception, match="No space left") as failure:
        STAGES[stage][0](project.config())
    assert "No space left" in explain(failure.value)
    (disk / "ballast").unlink()
    assert_mended(project, published, stage)


def test_item_models_that_are_fitted_beside_a_failed_training_do_not_count(copy, published, monkeypatch):
    """Or the next `evaluate` could publish a model with no graph vectors."""

    def launch(*_):
        raise UserError("The loss became nan")

    monkeypatch.setattr(models, "launch", launch)
    with pytest.raises(UserError, match="nan"):
        models.fit_both(copy.config(), copy.catalog.latest(Build))
    assert len(copy.catalog.entries) == len(published.catalog.entries)
    assert len(list(copy.folder.glob("lake/models/*/item_models-*"))) == 1


def meanwhile(job):
    """Runs a whole job the first time that it is called, in a thread: it may be called from within delta-rs."""
    jobs = [job]
    return lambda: jobs and ThreadPoolExecutor(1).submit(jobs.pop()).result()


def test_two_builds_that_commit_from_one_snapshot(copy, monkeypatch):
    other, write = meanwhile(lambda: build_graph(copy.config("seed=1"))), folder.write_deltalake

    def overlapped(location, rows, **options):
        def batches():  # delta-rs asks for these once it has read the log
            other()
            yield from rows.to_batches()

        late = pa.RecordBatchReader.from_batches(rows.schema, batches())
        write(location, late if location.endswith("catalog") else rows, **options)

    monkeypatch.setattr(folder, "write_deltalake", overlapped)
    build_graph(copy.config())
    builds = copy.catalog.all(Build)
    assert [build.config.seed for build in builds] == [0, 0, 1]
    assert len({len(copy.table("user_item_edges", build.folder)) for build in builds}) == 1


def overlap_commit(monkeypatch, job):
    """`job` runs after a scoring has written its files and read the table's log, and before it commits."""
    other, commit = meanwhile(job), DeltaTable.create_write_transaction

    def overlapped(table, *actions, **options):
        if "recommendations" in table.table_uri:  # and not that of the scoring's own inputs
            other()
        commit(table, *actions, **options)

    monkeypatch.setattr(DeltaTable, "create_write_transaction", overlapped)


def test_two_scorings_of_one_date(copy, published, monkeypatch):
    overlap_commit(monkeypatch, lambda: score(copy.config("scoring.k=5"), FIRST))
    with pytest.raises(UserError, match="Another job scored 2026-01-01"):
        score(copy.config(), FIRST)
    ranks = copy.lists(FIRST).groupby("user_id")["rank"].agg(list).to_dict()
    assert ranks == {user: [1, 2, 3, 4, 5] for user in published.lists(FIRST).user_id}
    score(copy.config(), FIRST)
    assert served(copy) == served(published)


def test_two_scorings_of_different_dates(copy, published, monkeypatch):
    third = date(2026, 1, 3)
    overlap_commit(monkeypatch, lambda: score(copy.config(), third))
    score(copy.config(), SECOND)
    for day in (FIRST, SECOND, third):
        assert_frame_equal(copy.lists(day), published.lists(FIRST))
    assert len(copy.catalog.all(ScoringRun)) == 3


def test_a_scoring_that_has_lost_a_file_commits_nothing(copy, published, monkeypatch):
    """As when it outlasts the grace period, and another job's clean-up takes its first files."""
    rank_everyone = scoring.rank_everyone

    def robbed(*task):
        found = rank_everyone(*task)
        next(copy.folder.glob(f"lake/recommendations/run_date={SECOND}/*/*.parquet")).unlink()
        return found

    monkeypatch.setattr(scoring, "rank_everyone", robbed)
    with pytest.raises(UserError, match="grace_hours"):
        score(copy.config(), SECOND)
    assert copy.lists(SECOND).empty


def test_clean_up_while_a_model_that_it_retires_is_scoring(copy, published, monkeypatch):
    config, old = copy.config("keep.models=1", "keep.days=1"), copy.catalog.published()
    rank_everyone = scoring.rank_everyone
    end_of_grace = datetime.now(UTC) + timedelta(hours=config.keep.grace_hours)  # of the scoring, and past the model's

    def replaced_meanwhile(*task):
        launch(copy.config("train.max_epochs=1"))
        build_item_models(config)
        evaluate(config)
        clean_up(Catalog(config), end_of_grace)
        return rank_everyone(*task)

    monkeypatch.setattr(scoring, "rank_everyone", replaced_meanwhile)
    overlap_commit(monkeypatch, lambda: clean_up(Catalog(config)))
    score(config, SECOND)
    assert old.model_id not in {entry.model_id for entry in copy.catalog.all(Evaluation)}
    for day in (FIRST, SECOND):
        assert_frame_equal(copy.lists(day), published.lists(FIRST))
