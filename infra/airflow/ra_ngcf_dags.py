"""Weekly training and nightly scoring, for Airflow 3. The workers need `ra-ngcf` on PATH, and RA_NGCF_CONFIG set."""

import os
import re
import subprocess
from datetime import UTC, datetime

from airflow.sdk import dag, task

SCHEDULED = {"start_date": datetime(2026, 1, 1, tzinfo=UTC), "catchup": False, "max_active_runs": 1}


def ra_ngcf(*words: str) -> str:
    """Runs a stage, and returns its summary."""
    done = subprocess.run(
        ["ra-ngcf", *words, "--config", os.environ["RA_NGCF_CONFIG"]], capture_output=True, text=True, check=False
    )
    print(done.stderr, done.stdout)
    done.check_returncode()
    return done.stdout


@dag(schedule="0 0 * * 0", default_args={"retries": 2}, **SCHEDULED)
def ra_ngcf_training() -> None:
    """Each stage is pinned to what the one before it made, so a run by hand meanwhile changes nothing."""

    @task
    def build_graph() -> str:
        return re.findall(r"^Built (\S+)", ra_ngcf("build-graph"), re.MULTILINE)[0]

    @task
    def train(build_id: str) -> str:
        return re.findall(r"as model (\S+)", ra_ngcf("train", "--build-id", build_id))[0]

    @task
    def build_item_models(model_id: str) -> str:
        ra_ngcf("build-item-models", "--model-id", model_id)
        return model_id

    @task(retries=0)  # a model that is refused would only be refused again
    def evaluate(model_id: str) -> None:
        ra_ngcf("evaluate", "--model-id", model_id)

    evaluate(build_item_models(train(build_graph())))


@dag(schedule="0 3 * * *", default_args={"retries": 2}, **SCHEDULED)
def ra_ngcf_scoring() -> None:
    """It takes whichever model is published, so a week whose training fails still has lists."""

    @task
    def score(day: str) -> None:
        ra_ngcf("score", "--date", day)

    score("{{ (dag_run.logical_date or dag_run.run_after) | ds }}")


ra_ngcf_training()
ra_ngcf_scoring()
