"""Records an evaluation in MLflow, where the config asks for that."""

import os
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ra_ngcf.config.settings import Config
from ra_ngcf.core import console
from ra_ngcf.errors import printable, require
from ra_ngcf.lake.catalog import Entry
from ra_ngcf.lake.records import Evaluation, Training

USER_AND_PASSWORD = re.compile(r"://[^/@\s]*:[^/@\s]*@")


def check(config: Config) -> None:
    """Before any work is done."""
    if config.tracking.mlflow:
        require("mlflow", "mlflow")


def record(
    config: Config, model: Entry[Evaluation], training: Entry[Training] | None, rows: list[dict], page: str
) -> None:
    """The lake has all of it too, so a tracking server that is down fails no job."""
    if uri := config.tracking.mlflow:
        try:
            _record(uri, config, model, training, rows, page)
        except Exception as error:  # MLflow passes on those of its databases and its HTTP client
            cause = USER_AND_PASSWORD.sub("://", str(error).strip().partition("\n")[0])
            console.err.print(printable(f"MLflow did not record {model.model_id}: {cause}"))


def _record(
    uri: str, config: Config, model: Entry[Evaluation], training: Entry[Training] | None, rows: list[dict], page: str
) -> None:
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    client, name, now = MlflowClient(uri), config.tracking.experiment, int(time.time() * 1000)
    # A database names no place for files, and MLflow's default is the working directory.
    files = Path(uri.removeprefix("sqlite:///")).with_name("mlruns").as_uri() if uri.startswith("sqlite:///") else None
    known = client.get_experiment_by_name(name)
    tags = {"model_id": model.model_id, "build_id": model.build_id, "outcome": str(model.facts.outcome)}
    experiment = known.experiment_id if known else client.create_experiment(name, files)
    run = client.create_run(experiment, tags=tags, run_name=model.model_id).info.run_id

    names = ("{split}/{scorer}/{metric}".format(**row).replace("@", "_at_") for row in rows)
    metrics = [Metric(key, row["value"], now, 0) for key, row in zip(names, rows, strict=True)]
    for view, fit in training.facts.fits.items() if training else ():
        metrics += [
            Metric(f"train/{view}/{key}", value, now, int(point["epoch"]))
            for point in fit.curve
            for key, value in point.items()
            if key != "epoch"
        ]
    trained = training.config.recorded() if training else {}
    settings = config.recorded() | {key: trained[key] for key in ("model", "train") if trained}
    client.log_batch(run, metrics, [Param(key, value) for key, value in _flat(settings)])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "report.html").write_text(page, encoding="utf-8")
        client.log_artifacts(run, folder)
    client.set_terminated(run)


def _flat(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        name = prefix + re.sub(r"[^\w -]", "_", key)
        if isinstance(value, dict):
            yield from _flat(value, f"{name}.")
        elif value is not None:
            yield name, USER_AND_PASSWORD.sub("://", str(value))
