"""Weekly training and nightly scoring, for Airflow 3. The workers need `ra-ngcf` on PATH, and RA_NGCF_CONFIG set."""

import os
import subprocess
import tempfile
from datetime import UTC, datetime

from airflow.sdk import CronTriggerTimetable, dag, task

SCHEDULED = {"start_date": datetime(2026, 1, 1, tzinfo=UTC), "catchup": False, "max_active_runs": 1}


def ra_ngcf(*words: str) -> None:
    subprocess.run(["ra-ngcf", *words, "--config", os.environ["RA_NGCF_CONFIG"]], check=True)


def made_by(*words: str) -> str:
    """Runs a stage, and returns the id of what it made."""
    with tempfile.NamedTemporaryFile("r") as file:
        ra_ngcf(*words, "--id-file", file.name)
        return file.read()


def at(cron: str) -> CronTriggerTimetable:
    """A run's date is the day that it starts on, whatever Airflow's settings make of a bare cron string."""
    return CronTriggerTimetable(cron, timezone="UTC")


@dag(schedule=at("0 0 * * 0"), default_args={"retries": 2}, **SCHEDULED)
def ra_ngcf_training() -> None:
    """Each stage is pinned to what the one before it made, so a run by hand meanwhile changes nothing."""

    @task
    def build_graph() -> str:
        return made_by("build-graph")

    @task
    def train(build_id: str) -> str:
        return made_by("train", "--build-id", build_id)

    @task
    def build_item_models(model_id: str) -> str:
        ra_ngcf("build-item-models", "--model-id", model_id)
        return model_id

    @task(retries=0)  # a model that is refused would only be refused again
    def evaluate(model_id: str) -> None:
        ra_ngcf("evaluate", "--model-id", model_id)

    evaluate(build_item_models(train(build_graph())))


@dag(schedule=at("0 3 * * *"), default_args={"retries": 2}, **SCHEDULED)
def ra_ngcf_scoring() -> None:
    """It takes whichever model is published, so a week whose training fails still has lists."""

    @task
    def score(day: str) -> None:
        ra_ngcf("score", "--date", day)

    score("{{ (dag_run.logical_date or dag_run.run_after) | ds }}")


ra_ngcf_training()
ra_ngcf_scoring()
