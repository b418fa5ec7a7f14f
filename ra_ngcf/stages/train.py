"""`train`: fit the graph model on `holdout` to choose the epoch, then on `full` for publishing."""

import hashlib
import json

from ra_ngcf.config.settings import Config
from ra_ngcf.core import console
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.catalog import Catalog, Entry
from ra_ngcf.lake.folder import new_id
from ra_ngcf.lake.records import Build, Fit, Training
from ra_ngcf.lake.schemas import HOLDOUT, VIEWS
from ra_ngcf.models.ra_ngcf import resources, worker_data
from ra_ngcf.models.ra_ngcf.checkpoints import take_over
from ra_ngcf.models.ra_ngcf.fit import fit
from ra_ngcf.models.ra_ngcf.workers import WorkerGroup

# Settings that change how a model is reached, and not which.
MACHINERY = {"workers", "launcher", "device", "checkpoint_seconds"}


def train(config: Config, build_id: str | None = None, model_id: str | None = None, gpu: int | None = None) -> str:
    """Every worker of the job calls this, with its `gpu` where a scheduler gave it one. Returns the model's id."""
    workers, catalog = WorkerGroup.join(config.train.device, gpu), Catalog(config)
    build = catalog.latest(Build, workers.first(catalog.latest(Build, build_id).build_id, "build"))
    views = [View(build, name) for name in (VIEWS if config.train.refit else [HOLDOUT])]
    _, users, edges = worker_data.own_users(views[-1], workers)
    nodes = users + build.facts.items + build.facts.regions
    resources.refuse_if_too_large(nodes, edges, config.model, workers.activations(config.train.precision), workers)

    model_id = workers.first(model_id or new_id(), "model")
    folder, fingerprint = catalog.lake / "models" / model_id, _fingerprint(config, build)
    checkpoints = catalog.lake / "checkpoints" / f"{fingerprint}-{model_id}"
    if workers.rank == 0:
        take_over(catalog.lake / "checkpoints", fingerprint, checkpoints)
    with folder.attempt():
        vectors, own_files = folder / Training.kind, 0
        fits: dict[str, Fit] = {}
        for view in views:
            epochs = fits[HOLDOUT].best_epoch if fits else None
            fits[view.name], written = fit(view, epochs, config, workers, vectors, checkpoints / view.name)
            own_files += written
        files = int(workers.total(own_files, "written")[0])
        if workers.rank:
            return model_id
        vectors.commit_parts("user_vectors", files)
    entry = catalog.add(Training(fits=fits, workers=workers.size), vectors, build.build_id, model_id)
    checkpoints.delete()
    _summarise(entry)
    return model_id


def _fingerprint(config: Config, build: Entry[Build]) -> str:
    """Of the data by its content, since `run` after a kill makes a new build of the same rows."""
    settings = [
        build.facts.checksum,
        build.facts.regions_checksum,
        [str(build.facts.last_day), build.facts.rows.merged, config.interactions.events],  # which weigh the edges
        config.seed,
        config.model.model_dump(),
        config.train.model_dump(exclude=MACHINERY),
    ]
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:20]


def _summarise(entry: Entry[Training]) -> None:
    holdout = entry.facts.fits[HOLDOUT]
    best = holdout.curve[holdout.best_epoch - 1]
    chosen = f"validation recall@20 {best['recall']:.4f}" if "recall" in best else "no validation rows to choose by"
    console.facts(
        f"Trained {entry.config.model.kind} as model {entry.model_id}",
        {
            "epochs": f"{holdout.best_epoch} ({chosen})",
            "workers": f"{entry.facts.workers} ({holdout.device})",
            "written to": entry.folder,
        },
    )
