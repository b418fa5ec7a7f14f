"""Predicts ratings as tasks: each block of items gets its raters' histories, and those of the users asked about."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from ra_ngcf.core.arrays import Array, index_in
from ra_ngcf.core.executors import Executors, Receiver
from ra_ngcf.core.sparse import ones
from ra_ngcf.lake import builds
from ra_ngcf.models import ratings
from ra_ngcf.models.base import TrainingData
from ra_ngcf.models.blocks import PAIRS_A_TASK, rows_by_block, touching
from ra_ngcf.models.fitting import blocks_of


def predicted(data: TrainingData, executors: Executors, pairs: pa.Table, pairs_a_task: int = PAIRS_A_TASK) -> pa.Table:
    """Pairs of `user_id`, `user_key` and `item_index` (−1 if unknown), with `prediction`, `covered` and `known`."""
    ranges = range(data.ranges)

    def total(work: Callable[[sparse.csr_array, Array], tuple]) -> tuple:
        return executors.reduce(
            partial(_of_range, work, data), ranges, lambda a, b: tuple(map(operator.add, a, b, strict=True))
        )

    model = ratings.PREDICTORS[data.config.neighbors.predictor].fit(total, data.partitioning)
    (blocks,) = executors.map(partial(blocks_of, pairs_a_task=pairs_a_task), [data])
    shares = -(-executors.cores // (int(blocks.max()) + 1))
    tasks = blocks * shares + np.arange(len(blocks), dtype=np.int32) % shares
    asked = pairs.select(["user_id", "user_key", "item_index"])
    predicting = Receiver(int(tasks.max()) + 1, partial(_predict, model))
    found = pa.concat_tables(executors.shuffle(partial(_send, data, tasks, asked), ranges, predicting)).sort_by("pair")
    for name in ("prediction", "covered", "known"):
        pairs = pairs.append_column(name, found[name])
    return pairs


def _of_range(work: Callable[[sparse.csr_array, Array], tuple], data: TrainingData, number: int) -> tuple:
    users = data.users(number)
    return work(users.histories.rated, users.partitions)


def _send(data: TrainingData, tasks: Array, asked: pa.Table, number: int) -> Iterator[tuple[int, Any]]:
    users = data.users(number)
    rated = users.histories.rated
    pairs = np.flatnonzero(builds.range_of(asked["user_key"].to_numpy(), data.ranges) == number)
    rows, items = (
        index_in(asked["user_id"].take(pairs), users.histories.table["user_id"]),
        asked["item_index"].to_numpy()[pairs],
    )
    needed = rated.copy()
    needed.data[:] = 1
    needed += ones(rows, items % data.item_count, rated.shape)
    for task, sent in enumerate(rows_by_block(touching(needed, tasks))):
        own = tasks[items] == task
        among_sent = np.where(rows[own] < 0, -1, np.searchsorted(sent, rows[own]))
        yield task, (rated[sent], users.partitions[sent], pairs[own], among_sent, items[own])


def _predict(model: Any, number: int, pieces: list[Any]) -> Iterator[tuple[int, pa.Table]]:
    matrices, partitions, pairs, rows, items = zip(*pieces, strict=True)
    starts = np.cumsum([0, *(matrix.shape[0] for matrix in matrices)])
    users = np.concatenate([np.where(own < 0, -1, own + start) for own, start in zip(rows, starts, strict=False)])
    asked = np.concatenate(items)
    found = model.predict(sparse.vstack(matrices, format="csr"), np.concatenate(partitions), users, asked)
    columns = {"prediction": found.values, "covered": found.covered, "known": (users >= 0) & (asked >= 0)}
    yield number, pa.table({"pair": np.concatenate(pairs)} | columns)
