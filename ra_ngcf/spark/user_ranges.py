"""The one shuffle of the interactions: each Spark task gets a range of users, whole, and works on them as arrays."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyarrow.dataset import field
from pyspark import TaskContext
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from ra_ngcf.core.arrays import index_in

ROWS_A_TASK = 250_000
VISIT_COLUMNS = ["user_id", "item_id", "split", "count", "strength", "rating", "timestamp", "file"]


@dataclass(frozen=True)
class UserRange:
    """`visits` and `listed` each have a column `user`, which is a row of `users`."""

    name: str  # for its files, which a retry therefore replaces
    users: pa.Table  # `user_id` and `user_key`, in the order of the keys
    visits: pa.Table
    listed: pa.Table  # the user file's `location_id`, `latitude`, `longitude` and `place_name`


def user_key() -> Column:
    """A hash of the id, from 0 to 2^63. It orders users at random, so a range of keys is a fair sample."""
    return F.shiftrightunsigned(F.xxhash64("user_id"), 1).alias("user_key")


def by_user[Side](
    visits: DataFrame, listed: DataFrame | None, size: int, item_side: Side, work: Callable[[UserRange, Side], Any]
) -> list[Any]:
    """What `work` returns for each range, through JSON. `size` is about how many rows there are."""
    shipped = visits.sparkSession.sparkContext.broadcast(item_side)

    def as_json(user_range: UserRange) -> pa.Table:
        return pa.table({"found": [json.dumps(work(user_range, shipped.value))]})

    rows = with_listed(visits, listed)
    try:
        return [json.loads(row.found) for row in map_user_ranges(rows, size, as_json, "found string").collect()]
    finally:
        shipped.destroy()


def with_listed(visits: DataFrame, listed: DataFrame | None) -> DataFrame:
    rows = visits.select(VISIT_COLUMNS)
    return rows if listed is None else rows.unionByName(listed, allowMissingColumns=True)


def map_user_ranges(rows: DataFrame, size: int, work: Callable[[UserRange], pa.Table], schema: str) -> DataFrame:
    """The rows that `work` returns for each range."""
    cores = rows.sparkSession.sparkContext.defaultParallelism
    width = cores * math.ceil(size / cores / ROWS_A_TASK)
    rows = rows.select("*", user_key())
    task = F.shiftright(F.shiftright("user_key", 32) * width, 31).cast("int")

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if batches := list(batches):
            yield from work(_user_range(pa.Table.from_batches(batches).combine_chunks())).to_batches()

    return rows.repartitionById(width, task).mapInArrow(run, schema)


def _user_range(rows: pa.Table) -> UserRange:
    users = rows.group_by(["user_id", "user_key"], use_threads=False).aggregate([])
    users = users.sort_by([("user_key", "ascending"), ("user_id", "ascending")]).combine_chunks()
    rows = rows.append_column("user", pa.array(index_in(rows["user_id"], users["user_id"])))
    task, is_visit = TaskContext.get(), field("item_id").is_valid()
    return UserRange(f"part-{task and task.partitionId():05}", users, rows.filter(is_visit), rows.filter(~is_visit))
