"""`status`: the set-up's health, and what the lake holds."""

import importlib.metadata
from datetime import date

from ra_ngcf.config.settings import Config
from ra_ngcf.core import console
from ra_ngcf.core.machine import has_nvidia_driver
from ra_ngcf.lake import jars
from ra_ngcf.lake.catalog import Catalog
from ra_ngcf.lake.records import Build, Evaluation, ItemModels, Outcome, ScoringRun, Training

PACKAGES = ("ra-ngcf", "pyspark", "apache-sedona", "delta-spark", "deltalake", "torch", "horovod")
SHOWN = 10


def status(config: Config | None) -> None:
    missing = [file.name for file in jars.files(jars.CORE).values() if not file.exists()]
    console.facts(
        "Set-up",
        {package: _version(package) for package in PACKAGES}
        | {
            "java": jars.java() or "missing: Spark needs it",
            "JARs": f"{len(missing)} will be fetched on first use" if missing else "all present",
            "GPU": _gpus() if has_nvidia_driver() else "none",
        },
    )
    if config:
        _lake(Catalog(config))


def _gpus() -> str:
    from ra_ngcf.models.ra_ngcf.devices import Gpus  # imports torch

    gpus = Gpus.here()
    if problem := gpus.problem():
        return f"cannot be used, as {problem}"
    return ", ".join(card.name for card in gpus.cards) or "hidden by CUDA_VISIBLE_DEVICES"


def _lake(catalog: Catalog) -> None:
    builds, published = catalog.all(Build)[-SHOWN:], catalog.published()
    console.facts(
        f"Lake {catalog.lake}",
        {
            "latest build": builds[-1].folder if builds else "none yet",
            "published model": catalog.lake / published.owner if published else "none yet",
        },
    )
    if builds:
        sizes = {build.build_id: (build.facts.rows.used, build.facts.all_users, build.facts.items) for build in builds}
        rows = [[build_id, *(f"{size:,}" for size in own)] for build_id, own in sizes.items()]
        console.table("Builds", ["id", "pairs", "users", "items"], rows)

    fitted = [*catalog.all(ItemModels), *catalog.all(Training)]
    states = {entry.model_id: [entry.build_id, "not evaluated"] for entry in fitted}
    states |= {entry.model_id: [entry.build_id, entry.facts.outcome] for entry in catalog.all(Evaluation)}
    if published:
        unmeasured = published.facts.outcome == Outcome.UNMEASURED
        states[published.model_id] = [published.build_id, "published, unmeasured" if unmeasured else "published"]
    if states:
        rows = [[model_id, *state] for model_id, state in sorted(states.items())]
        console.table("Models", ["id", "build", "state"], rows[-SHOWN:])

    runs: dict[date, list[str]] = {}
    for run in catalog.history(ScoringRun):
        if run.facts.run_date not in runs or not run.config.scoring.users:  # a subset leaves the others
            runs[run.facts.run_date] = [run.model_id, f"{run.facts.users:,}"]
    if runs:
        rows = [[str(day), *run] for day, run in sorted(runs.items())]
        console.table("Scorings", ["date", "model", "users"], rows[-SHOWN:])


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed" + (": training is limited to one worker" if package == "horovod" else "")
