"""What a Delta table's log says of each file, so that a task opens only the files with its own users."""

import functools
import operator
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from pyarrow import dataset, parquet

KEY = "user_key"  # commits record its range in each file


def files_of(table: DeltaTable) -> list[str]:
    """Within its folder."""
    return sorted(map(unquote, pa.table(table.get_add_actions())["path"].to_pylist()))


def guarantees(table: DeltaTable) -> dict[str, dataset.Expression]:
    """What is true of every row of each file, by its path within the folder."""
    files = pa.table(table.get_add_actions(flatten=True)).sort_by("path").to_pylist()
    return {unquote(file["path"]): _guarantee(file) for file in files}


def statistics_of(file: parquet.FileMetaData) -> dict[str, Any]:
    """For its commit."""
    statistics: dict[str, Any] = {"numRecords": file.num_rows}
    if file.num_rows and KEY in file.schema.names:
        groups = (file.row_group(number) for number in range(file.num_row_groups))
        keys = [group.column(file.schema.names.index(KEY)).statistics for group in groups if group.num_rows]
        statistics["minValues"] = {KEY: min(each.min for each in keys)}
        statistics["maxValues"] = {KEY: max(each.max for each in keys)}
    return statistics


def _guarantee(file: dict[str, Any]) -> dataset.Expression:
    known = [
        dataset.field(key.partition(".")[2]) == value for key, value in file.items() if key.startswith("partition.")
    ]
    if file.get(f"min.{KEY}") is not None:
        known += [dataset.field(KEY) >= file[f"min.{KEY}"], dataset.field(KEY) <= file[f"max.{KEY}"]]
    return functools.reduce(operator.and_, known, dataset.scalar(True))
