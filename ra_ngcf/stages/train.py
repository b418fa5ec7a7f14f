"""`train`: fit the graph model on `holdout` to choose the epoch, then on `full` for publishing."""

import hashlib
import json
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ra_ngcf import console
from ra_ngcf.arrays import Array
from ra_ngcf.config import Config
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.catalog import BUILD, VECTORS, Catalog, Entry
from ra_ngcf.lake.folder import Folder, new_id
from ra_ngcf.lake.schemas import FULL, HOLDOUT, VIEWS
from ra_ngcf.training import resources, shards
from ra_ngcf.training.checkpoints import Checkpoints, take_over
from ra_ngcf.training.loop import Trainer
from ra_ngcf.training.team import Team

UNVALIDATED_EPOCHS = 24  # where no validation row can choose
USERS_A_FILE = 2**17  # S3 moves no file above 5 GB
USERS_A_GROUP = 2**12  # of rows, so that a few users can be read quickly
# Settings that change how a model is reached, and not which.
MACHINERY = {"workers", "launcher", "device", "checkpoint_seconds"}


def train(config: Config, build_id: str | None = None, model_id: str | None = None) -> str:
    """Every worker of the job calls this. Returns the model's id."""
    team, catalog = Team.join(), Catalog(config)
    build = catalog.latest(BUILD, team.first(catalog.latest(BUILD, build_id).build_id, "build"))
    views = [View(build, name) for name in (VIEWS if config.train.refit else [HOLDOUT])]
    _, users, edges = shards.own_users(views[-1], team)
    nodes = users + build.details["items"] + build.details["regions"]
    resources.refuse_if_too_large(nodes, edges, config.model, team.activations(config.train), team)

    model_id = team.first(model_id or new_id(), "model")
    folder, fingerprint = catalog.lake / "models" / model_id, _fingerprint(config, build)
    checkpoints = catalog.lake / "checkpoints" / f"{fingerprint}-{model_id}"
    if team.rank == 0:
        take_over(catalog.lake / "checkpoints", fingerprint, checkpoints)
    with folder.attempt():
        fits = {HOLDOUT: _fit(views[0], None, config, team, folder / VECTORS, checkpoints / HOLDOUT)}
        if config.train.refit:
            fits[FULL] = _fit(views[1], fits[HOLDOUT]["best_epoch"], config, team, folder / VECTORS, checkpoints / FULL)
        files = int(team.total(sum(fit.pop("files") for fit in fits.values()), "written")[0])
        if team.rank:
            return model_id
        (folder / VECTORS).commit_parts("user_vectors", files)
    catalog.add(VECTORS, folder / VECTORS, build.build_id, model_id, fits=fits, workers=team.size)
    checkpoints.delete()
    _summarise(catalog.entries[-1])
    return model_id


def _fit(view: View, epochs: int | None, config: Config, team: Team, folder: Folder, saved: Folder) -> dict[str, Any]:
    settings = config.train
    shard = shards.load(view, shards.own_users(view, team)[0], config.model.kind == "ra_ngcf", team)
    epochs = epochs or (settings.max_epochs if shard.validation else min(settings.max_epochs, UNVALIDATED_EPOCHS))
    trainer = Trainer(shard.graph, config.model, settings, config.seed, team)
    checkpoints, last_saved = Checkpoints(saved, trainer), time.monotonic()
    with console.step(f"train {view.name}", epochs, quiet=team.rank > 0) as advance:
        if checkpoints.restore():
            advance(f"resumed after epoch {len(trainer.progress.curve)}")

        def after_epoch() -> None:
            nonlocal last_saved
            if team.first(time.monotonic() - last_saved >= settings.checkpoint_seconds, "checkpoint due"):
                checkpoints.save()
                last_saved = time.monotonic()
            advance(", ".join(f"{name} {value:.4g}" for name, value in trainer.progress.curve[-1].items()))

        trainer.fit(epochs, shard.validation, after_epoch)

    users, items, tower = trainer.vectors()
    starts = range(0, len(users), USERS_A_FILE)
    for start in starts:
        rows = _user_rows(view.name, shard, users, range(start, min(start + USERS_A_FILE, len(users)), USERS_A_GROUP))
        folder.write_part("user_vectors", f"{view.name}-{team.rank}-{start}", rows)
    if team.rank == 0:
        arrays = {"items": shard.items, "vectors": items, "bias": trainer.objective.item_bias}
        folder.write_arrays(view.name, arrays | {f"tower.{at}": weight for at, weight in enumerate(tower)})
    like = trainer.network.like
    device = f"{like.device.type}, {str(like.dtype).removeprefix('torch.')}"
    return {**vars(trainer.progress), "device": device, "files": len(starts)}


def _user_rows(view: str, shard: shards.Shard, vectors: Array, starts: range) -> Iterator[pa.Table]:
    for start in starts:
        block = slice(start, start + starts.step)
        users, visits = shard.users[block], shard.graph.visits[block]
        yield (
            users.append_column("view", pa.repeat(view, len(users)))
            .append_column("vector", pa.FixedSizeListArray.from_arrays(vectors[block].ravel(), vectors.shape[1]))
            .append_column(
                "trained_on", pa.ListArray.from_arrays(visits.indptr, shard.items[visits.indices].astype(np.int32))
            )
        )


def _fingerprint(config: Config, build: Entry) -> str:
    """Of the data by its content, since `run` after a kill makes a new build of the same rows."""
    settings = [
        build.details["checksum"],
        build.details["regions_checksum"],
        config.seed,
        config.model.model_dump(),
        config.train.model_dump(exclude=MACHINERY),
    ]
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:20]


def _summarise(entry: Entry) -> None:
    fit = entry.details["fits"][HOLDOUT]
    best = fit["curve"][fit["best_epoch"] - 1]
    chosen = f"validation recall@20 {best['recall']:.4f}" if "recall" in best else "no validation rows to choose by"
    console.facts(
        f"Trained {entry.config['model']['kind']} as model {entry.model_id}",
        {
            "epochs": f"{fit['best_epoch']} ({chosen})",
            "workers": f"{entry.details['workers']} ({fit['device']})",
            "written to": entry.folder,
        },
    )
