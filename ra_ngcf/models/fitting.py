"""Fits models in steps that each run as tasks, so that no process holds everyone's history.

1. A task clusters the locations, and divides the items into blocks.
2. Each range of users is summed into the models' totals.
3. Each range sends every block the histories that touch it, and the block's task fits its items.
4. A task puts each model together, and saves it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from ra_ngcf.core import earth
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.executors import Executors, Receiver
from ra_ngcf.data.histories import Histories, coordinates
from ra_ngcf.lake import builds, state
from ra_ngcf.models import location_clusters
from ra_ngcf.models.base import Largest, Model, TrainingData
from ra_ngcf.models.blocks import PAIRS_A_TASK, Block, Shard, item_blocks

SAMPLED_PAIRS = 1_000_000
Kinds = Sequence[type[Model]]


@dataclass(frozen=True)
class _Task:
    data: TrainingData
    block: int
    shard: Shard

    @property
    def name(self) -> str:
        return f"{self.data.view.name}-{self.block:05}-{self.shard.number:05}"


def fit_models(
    kinds: Kinds, views: Sequence[TrainingData], executors: Executors, pairs_a_task: int = PAIRS_A_TASK
) -> int:
    """Saves each under `<folder>/<view>`; the views share the folder. Returns the number of blocks' tasks."""
    folder = views[0].folder
    block_counts = executors.map(partial(_plan, pairs_a_task), views)
    folder.commit_parts("location_clusters", len(views))

    shards = [(data, Shard(number, executors.cores)) for data in views for number in range(executors.cores)]
    executors.map(lambda task: location_clusters.write_similar(*task), shards)
    folder.commit_parts("similar_locations", len(shards))

    ranges = [(data, number) for data in views for number in range(data.ranges)]
    totals = executors.reduce(partial(_totals, kinds), ranges, _added)
    for data in views:
        own = {name: value for (view, name), value in totals.items() if view == data.view.name}
        state.save_values(data.work, "totals", {name: _plain(value) for name, value in own.items()})
    del totals

    tasks = [
        _Task(data, block, Shard(number, shares))
        for data, blocks in zip(views, block_counts, strict=True)
        for shares in [-(-executors.cores // blocks)]
        for block in range(blocks)
        for number in range(shares)
    ]
    files = [(kind.user_table, data, number) for kind in kinds if kind.user_table for data, number in ranges]
    fitting, writing = partial(_fit_block, kinds, tasks, files), partial(_write_user_rows, files)
    executors.shuffle(partial(_send, tasks), ranges, Receiver(len(tasks), fitting), Receiver(len(files), writing))
    for table in filter(None, (kind.user_table for kind in kinds)):
        folder.commit_parts(table, len(ranges))
    for data in views:
        done = [child for child in (data.work / "done").children() if child.extension == "json"]
        folder.check_whole(len(done), sum(task.data is data for task in tasks))

    executors.map(_fit_and_save, [(kind, data) for kind in kinds for data in views])
    saved = [state.exists(folder / data.view.name, kind.name) for kind in kinds for data in views]
    folder.check_whole(sum(saved), len(saved))
    return len(tasks)


def blocks_of(data: TrainingData, pairs_a_task: int = PAIRS_A_TASK) -> Array:
    if data.view.pairs <= pairs_a_task:
        return np.zeros(data.item_count, np.int32)
    sample, share = data.sample(SAMPLED_PAIRS)
    return item_blocks(sample.seen, share, earth.positions(coordinates(data.view.items)), pairs_a_task)


def _plan(pairs_a_task: int, data: TrainingData) -> int:
    data.folder.write_part("location_clusters", data.view.name, [location_clusters.clustered(data).table])
    blocks = blocks_of(data, pairs_a_task)
    data.work.write_arrays("blocks", {"blocks": blocks})
    return int(blocks.max()) + 1


def _totals(kinds: Kinds, task: tuple[TrainingData, int]) -> dict[tuple[str, str], Any]:
    data, users = task[0], task[0].users(task[1])
    return {(data.view.name, name): value for kind in kinds for name, value in kind.totals(data, users).items()}


def _added(first: dict[Any, Any], second: dict[Any, Any]) -> dict[Any, Any]:
    return first | {key: first[key] + value if key in first else value for key, value in second.items()}


def _plain(total: Any) -> Any:
    return total.values if isinstance(total, Largest) else total


def _send(tasks: list[_Task], sender: tuple[TrainingData, int]) -> Iterator[tuple[int, Any]]:
    data, number = sender
    pieces = list(data.users(number, data.private).pieces(data.work.read_arrays("blocks")["blocks"]))
    return ((at, pieces[task.block]) for at, task in enumerate(tasks) if task.data.view.name == data.view.name)


def _fit_block(
    kinds: Kinds, tasks: list[_Task], files: list[tuple[str, TrainingData, int]], number: int, pieces: list[Any]
) -> Iterator[tuple[int, pa.Table]]:
    """Saves its rows of the models, and sends their users' rows on to those users' ranges."""
    task, data = tasks[number], tasks[number].data
    likes = pa.concat_tables(likes for likes, _ in pieces).combine_chunks()
    outings = sparse.vstack([outings for _, outings in pieces], format="csr")
    pieces.clear()
    items = np.flatnonzero(data.work.read_arrays("blocks")["blocks"] == task.block)[task.shard.strided]
    block = Block(task.name, items, task.shard, Histories(likes, data.item_count, None, data.now), outings)
    file_numbers = {(table, own.view.name, at): file for file, (table, own, at) in enumerate(files)}
    for kind in kinds:
        for name, rows in kind.fit_block(data, block).items():
            state.save(data.work / name, task.name, rows)
        for users in kind.user_rows(data, block):
            ranges = builds.range_of(users["user_key"].to_numpy(), data.ranges)
            for at in np.unique(ranges):
                yield file_numbers[str(kind.user_table), data.view.name, at], users.filter(ranges == at)
    (data.work / "done").write_json(task.name, {})


def _write_user_rows(files: list[tuple[str, TrainingData, int]], number: int, pieces: list[pa.Table]) -> list[Any]:
    table, data, at = files[number]
    rows = pa.concat_tables(pieces).sort_by("user_key").to_batches(builds.USERS_A_GROUP) if pieces else []
    data.folder.write_part(table, f"{data.view.name}-{at:05}", map(pa.table, rows))
    return []


def _fit_and_save(task: tuple[type[Model], TrainingData]) -> None:
    kind, data = task
    kind.fit(data).save(data.folder / data.view.name)
