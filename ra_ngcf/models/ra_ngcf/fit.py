"""Trains the graph model on one view, and writes its vectors."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ra_ngcf.config.settings import Config
from ra_ngcf.core import console
from ra_ngcf.core.arrays import Array
from ra_ngcf.data.histories import Histories
from ra_ngcf.lake.builds import USERS_A_GROUP, View
from ra_ngcf.lake.folder import Folder
from ra_ngcf.lake.records import Fit
from ra_ngcf.lake.schemas import SCHEMAS
from ra_ngcf.models.ra_ngcf import worker_data
from ra_ngcf.models.ra_ngcf.checkpoints import Checkpoints
from ra_ngcf.models.ra_ngcf.loop import Trainer
from ra_ngcf.models.ra_ngcf.model import RaNgcf
from ra_ngcf.models.ra_ngcf.workers import WorkerGroup

UNVALIDATED_EPOCHS = 24  # where no validation row can choose
USERS_A_FILE = 2**17  # S3 moves no file above 5 GB


def fit(
    view: View, epochs: int | None, config: Config, workers: WorkerGroup, folder: Folder, saved: Folder
) -> tuple[Fit, int]:
    """Trains for `epochs`, or else as long as validation gains. Returns its record, and this worker's files."""
    settings = config.train
    shard = worker_data.load(view, worker_data.own_users(view, workers)[0], config.model.kind == "ra_ngcf", workers)
    epochs = epochs or (settings.max_epochs if shard.validation else min(settings.max_epochs, UNVALIDATED_EPOCHS))
    trainer = Trainer(shard.graph, config.model, settings, config.seed, workers)
    checkpoints = Checkpoints(saved, trainer)
    with console.step(f"train {view.name}", epochs, quiet=workers.rank > 0) as advance:
        if checkpoints.restore():
            advance(f"resumed after epoch {len(trainer.progress.curve)}")

        def after_epoch() -> None:
            checkpoints.after_epoch()
            advance(", ".join(f"{name} {value:.4g}" for name, value in trainer.progress.curve[-1].items()))

        trainer.fit(epochs, shard.validation, after_epoch)
        checkpoints.complete()

    users, items, tower = trainer.vectors()
    starts = range(0, len(users), USERS_A_FILE)
    for start in starts:
        rows = _user_rows(view.name, shard, users, range(start, min(start + USERS_A_FILE, len(users)), USERS_A_GROUP))
        folder.write_part("user_vectors", f"{view.name}-{workers.rank}-{start}", rows)
    if workers.rank == 0:
        folder.write_arrays(view.name, _item_side(shard, trainer, items, tower))
    like = trainer.network.like
    device = f"{like.device.type}, {str(like.dtype).removeprefix('torch.')}"
    return Fit(curve=trainer.progress.curve, best_epoch=trainer.progress.best_epoch, device=device), len(starts)


def in_memory(view: View, histories: Histories, config: Config, epochs: int) -> tuple[RaNgcf, pa.Table]:
    """On this process's CPU, with no validation and no checkpoint. Returns the model and its `user_vectors`."""
    shard = worker_data.of_histories(view, histories, None, config.model.kind == "ra_ngcf", WorkerGroup())
    trainer = Trainer(shard.graph, config.model, config.train, config.seed, WorkerGroup())
    trainer.fit(epochs, None, lambda: None)
    users, items, tower = trainer.vectors()
    schema, (rows,) = SCHEMAS["user_vectors"], _user_rows(view.name, shard, users, range(0, 1, len(users)))
    model = RaNgcf.of(config.model.kind, _item_side(shard, trainer, items, tower), histories.item_count)
    return model, rows.select(schema.names).cast(schema)


def _item_side(shard: worker_data.WorkerData, trainer: Trainer, vectors: Array, tower: list[Array]) -> dict[str, Array]:
    arrays = {"items": shard.items, "vectors": vectors, "bias": trainer.objective.item_bias}
    return arrays | {f"tower.{at}": weight for at, weight in enumerate(tower)}


def _user_rows(view: str, shard: worker_data.WorkerData, vectors: Array, starts: range) -> Iterator[pa.Table]:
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
