"""`status`: the set-up's health, and what the lake holds."""

import importlib.metadata
import shutil
from pathlib import Path

from ra_ngcf import console
from ra_ngcf.config import Config
from ra_ngcf.lake import jars
from ra_ngcf.lake.catalog import BUILD, EVALUATION, ITEM_MODELS, SCORING, VECTORS, Catalog

PACKAGES = ("ra-ngcf", "pyspark", "apache-sedona", "delta-spark", "deltalake", "torch", "horovod")
SHOWN = 10


def status(config: Config | None) -> None:
    missing = [file.name for file in jars.files(jars.CORE).values() if not file.exists()]
    console.facts(
        "Set-up",
        {package: _version(package) for package in PACKAGES}
        | {
            "java": jars.java() or "missing: Spark needs Java 17 or later",
            "JARs": f"{len(missing)} will be fetched on first use" if missing else "all present",
            "GPU": "NVIDIA driver found" if shutil.which("nvidia-smi") or Path("/dev/nvidia0").exists() else "none",
        },
    )
    if config:
        _lake(Catalog(config))


def _lake(catalog: Catalog) -> None:
    builds, published = catalog.all(BUILD), catalog.published()
    console.facts(
        f"Lake {catalog.lake}",
        {
            "latest build": builds[-1].folder if builds else "none yet",
            "published model": catalog.lake / published.owner if published else "none yet",
        },
    )
    if builds:
        rows = [
            [b.build_id, *(f"{n:,}" for n in (b.details["rows"]["used"], b.details["all_users"], b.details["items"]))]
            for b in builds
        ]
        console.table("Builds", ["id", "pairs", "users", "items"], rows[-SHOWN:])
    states: dict[str, list[str]] = {}
    for kind, state in ((ITEM_MODELS, "not evaluated"), (VECTORS, "not evaluated"), (EVALUATION, "evaluated")):
        for entry in catalog.all(kind):
            outcome = "refused" if entry.details.get("refused") else entry.details.get("outcome", state)
            states[entry.model_id] = [entry.build_id, outcome]
    if published:
        unmeasured = catalog.serving().details.get("outcome") == "unmeasured"
        states[published.model_id] = [published.build_id, "published, unmeasured" if unmeasured else "published"]
    if states:
        console.table(
            "Models", ["id", "build", "state"], [[model, *state] for model, state in sorted(states.items())][-SHOWN:]
        )
    runs: dict[str, list[str]] = {}
    for run in (entry for entry in catalog.entries if entry.kind == SCORING):
        if run.details["run_date"] not in runs or not run.config["scoring"]["users"]:  # a subset leaves the others
            runs[run.details["run_date"]] = [run.model_id, f"{run.details['users']:,}"]
    if runs:
        console.table(
            "Scorings", ["date", "model", "users"], [[day, *run] for day, run in sorted(runs.items())][-SHOWN:]
        )


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed" + (": training is limited to one worker" if package == "horovod" else "")
