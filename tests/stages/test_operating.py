"""What people do to a running installation: past dates, campaigns, typing mistakes, and two jobs at once."""

import os
import shutil
import signal
import subprocess
import sys
from datetime import date, timedelta

import pandas as pd
import psutil
import pytest
import yaml
from pandas.testing import assert_frame_equal

import ra_ngcf
from ra_ngcf.api import Recommender
from ra_ngcf.lake import folder
from ra_ngcf.lake.cleanup import clean_up
from ra_ngcf.lake.folder import Folder
from ra_ngcf.lake.records import Evaluation, ScoringRun, Training
from tests.lake.test_commits import commit
from tests.lake.test_faults import meanwhile
from tests.projects import ACTIVATED, FIRST, SECOND, Project, appears, command, finish

PAST = date(2025, 6, 30)


def one_message(result):
    assert result.exit_code == 1
    (message,) = (line for line in result.stderr.splitlines() if line.startswith("Error: "))
    assert "RA_NGCF_TRACEBACK" not in message
    return message


def test_a_past_date_knows_nothing_later_and_replaces_no_newer_model(copy, published, tmp_path):
    assert "would know the future" in one_message(copy.command("score", "--date", PAST))
    cut = Project(shutil.copytree(published.folder, tmp_path / "cut", ignore=shutil.ignore_patterns("lake")))
    visits = pd.read_csv(cut.folder / "visits.csv")
    visits[visits.timestamp < "2025-07-01"].to_csv(cut.folder / "visits.csv", index=False)
    for project in (copy, cut):
        assert project.command("run", "--date", PAST).exit_code == 0
    assert_frame_equal(*(project.lists(PAST).drop(columns="model_id") for project in (copy, cut)))

    newer, older = published.catalog.published().model_id, copy.catalog.latest(Evaluation).model_id
    assert copy.catalog.published().model_id == newer
    later = date(2025, 7, 9)
    for words, model in ([[], older], [["--model-id", newer], newer]):
        assert copy.command("score", "--date", later, *words).exit_code == 0
        assert set(copy.lists(later).model_id) == {model}
    assert Recommender(copy.file).rank("user-1") == Recommender(published.file).rank("user-1")


def test_a_log_that_is_also_the_item_file_is_cut_too(project):
    rows = [("a", "x", "2025-01-01", "Old name"), *[("a", item, "2025-08-01", "New name") for item in "xxy"]]
    project.configure(items={"path": "visits.csv"}).write("visits.csv", [("user_id", "item_id", "date", "name"), *rows])
    assert project.command("build-graph", "--date", PAST).exit_code == 0
    assert project.table("items")[["item_id", "name"]].to_numpy().tolist() == [["x", "Old name"]]


def test_a_campaign_replaces_only_its_own_users_lists(copy):
    before = copy.lists(FIRST)
    copy.write("some.csv", [("user_id",), ("user-1",), ("user-2",)])
    campaign = ("--set", "scoring.users.path=some.csv", "--set", "scoring.k=3")
    assert copy.command("score", "--date", FIRST, *campaign).exit_code == 0
    expected = before[~before.user_id.isin(["user-1", "user-2"]) | (before["rank"] <= 3)]
    assert_frame_equal(copy.lists(FIRST), expected.reset_index(drop=True))


@pytest.mark.parametrize("words", [("score", "2072-01-04"), ("run", "9999-12-31"), ("build-graph", "9999-12-31")])
def test_a_date_far_ahead_is_refused(copy, words):
    assert "more than a week after today" in one_message(copy.command(words[0], "--date", words[1]))


def test_a_stored_date_far_ahead_is_not_the_latest_and_pushes_out_no_real_one(copy):
    commit(copy.catalog.lake, "2072-01-04", "user-1")
    run = copy.catalog.latest(ScoringRun)
    copy.catalog.add(run.facts.model_copy(update={"run_date": date(2072, 1, 4)}), run.folder)
    assert Recommender(copy.file).latest("user-1")[0].run_date == FIRST
    clean_up(type(copy.catalog)(copy.config("keep.days=1")), pd.Timestamp.now("UTC") + timedelta(days=3))
    assert set(copy.table("recommendations").run_date) == {FIRST}


def test_live_lists_follow_the_config_and_not_a_one_off(copy, published):
    cities = pd.read_csv(copy.folder / "shops.csv").set_index("item_id").city
    assert copy.command("score", "--date", SECOND, "--set", "scoring.eligible=city = 'Madison'").exit_code == 0
    assert Recommender(copy.file).rank("user-1") == Recommender(published.file).rank("user-1")
    for city in ("Madison", "Phoenix"):  # one that was scored, and one that never was
        found = Recommender(copy.file, [f"scoring.eligible=city = '{city}'"]).rank("user-1")
        assert set(cities[[each.item_id for each in found]]) == {city}


def test_an_unknown_user_gets_a_strangers_list_which_says_so(published):
    recommender = Recommender(published.file)
    assert recommender.rank("17850") == recommender.rank()
    assert [recommender.rank(user)[0].unknown_user for user in ("17850", "user-1", None)] == [True, False, False]
    assert "unknown" in published.command("recommend", "17850", "--near", "41.88,-87.72").stderr


def test_two_trainings_at_once_leave_each_others_checkpoints_alone(copy):
    words = ("train", "--set", "train.checkpoint_seconds=0")
    first = copy.start("ra-ngcf", *words)
    appears(copy.folder / "lake", "checkpoints/*/holdout/manifest.json", first)
    psutil.Process(first.pid).suspend()
    os.waitpid(first.pid, os.WUNTRACED)  # until every thread has stopped, the one that writes checkpoints too
    try:
        saved = sorted(copy.folder.glob("lake/checkpoints/**/*.*"))
        assert copy.command(*words).exit_code == 0
        assert sorted(copy.folder.glob("lake/checkpoints/**/*.*")) == saved
    finally:
        psutil.Process(first.pid).resume()
    output = finish(first)[0]
    assert first.returncode == 0, output
    assert len(copy.catalog.all(Training)) == 3
    assert not any(copy.folder.glob("lake/checkpoints/*"))


def test_torchs_idle_threads_soon_stop_spinning(copy, monkeypatch):
    """Spinning is what made two jobs on the same cores slower than one after the other."""
    monkeypatch.delenv("GOMP_SPINCOUNT")
    job = copy.start("ra-ngcf", "train", "--set", "train.max_epochs=1", env={"OMP_DISPLAY_ENV": "verbose"})
    output, _ = finish(job)
    spins = {int(line.split("'")[1]) for line in output.splitlines() if "GOMP_SPINCOUNT" in line}
    assert max(spins) <= 10_000


def test_an_experiment_runs_again_after_the_code_has_changed(copy, tmp_path):
    table = {"title": "Models", "measure": "graph", "variants": {"MF": {"model.kind": "mf", "train.max_epochs": 1}}}
    plan = copy.folder / "plan.yaml"
    plan.write_text(yaml.safe_dump({"config": "config.yaml", "output": "results", "seeds": [0], "tables": [table]}))
    assert "Trained" in command("experiment", plan).stdout
    assert "Trained" not in command("experiment", plan).stdout
    changed = shutil.copytree(ra_ngcf.__path__[0], tmp_path / "code" / "ra_ngcf")
    with (changed / "pipeline.py").open("a") as file:
        file.write("\nCHANGED = True\n")
    again = subprocess.run(
        [sys.executable, "-m", "ra_ngcf", "experiment", plan], cwd=changed.parent, env=ACTIVATED, capture_output=True
    )
    assert b"Trained" in again.stdout, again.stderr


@pytest.mark.parametrize(
    ("stage", "table"),
    [("build-graph", "histories"), ("train", "user_vectors"), ("build-item-models", "similar_items")],
)
def test_a_file_that_went_to_another_hosts_disk_fails_the_commit(copy, monkeypatch, stage, table):
    commit_parts, entries = Folder.commit_parts, len(copy.catalog.entries)

    def with_one_unseen(self, name, *others):
        if name == table:
            next(copy.folder.glob(f"{(self / name).location.removeprefix(f'{copy.folder}/')}/*.parquet")).unlink()
        commit_parts(self, name, *others)

    monkeypatch.setattr(Folder, "commit_parts", with_one_unseen)
    assert "every host mounts the lake" in one_message(copy.command(stage))
    assert len(copy.catalog.entries) == entries


def test_ctrl_c_during_a_spark_call(copy, published):
    job = copy.start("ra-ngcf", "score", "--date", FIRST)
    appears(copy.folder / "lake", "recommendations/*/*/.draft-*", job)
    family = psutil.Process(job.pid).children(recursive=True)
    job.send_signal(signal.SIGINT)
    output = finish(job)[0]
    assert (job.returncode, output.partition("read the files\n")[2].count("\n")) == (130, 1), output
    assert [each for each in psutil.wait_procs(family, 20)[1] if each.status() != psutil.STATUS_ZOMBIE] == []
    assert_frame_equal(copy.lists(FIRST), published.lists(FIRST))


def test_two_evaluations_of_one_model(copy, monkeypatch):
    from ra_ngcf.stages.evaluate import evaluate

    other, write = meanwhile(lambda: evaluate(copy.config())), folder.write_deltalake

    def overlapped(location, rows, **options):
        def batches():  # delta-rs asks for these once it has read the log
            other()
            yield from rows.to_batches()

        write(location, folder.pa.RecordBatchReader.from_batches(rows.schema, batches()), **options)

    monkeypatch.setattr(folder, "write_deltalake", overlapped)
    assert "Another job evaluated" in one_message(copy.command("evaluate"))
    assert len(copy.catalog.all(Evaluation)) == 2


def test_a_dash_in_a_column_that_a_condition_compares_with_a_number(copy):
    copy.write("shops.csv", [("new", "New", 41.9, -87.7, "Chicago", "-")], "a")
    message = one_message(copy.command("score", "--date", SECOND))
    assert "scoring.eligible (is_open = 1)" in message
    assert "items.null_values: ['-']" in message


def test_terminal_escapes_are_printed_as_text(project):
    hostile = "\x1b]0;owned\x07\x1b[2J"
    project.configure().write("visits.csv", [("user_id", "item_id", "rating"), *[("a", hostile, "abc")] * 3])
    assert "\\x1b]0;owned" in one_message(project.command("build-graph"))
    project.write("visits.csv", [("user_id", "item_id", "event"), ("a", "x", hostile)])
    assert "\\x1b]0;owned" in project.command("build-graph").stdout
