"""Reads what earlier formats wrote as today's. No other module of the lake knows of them."""

from datetime import date, datetime
from typing import Any

import pyarrow as pa
from pyarrow import compute

from ra_ngcf.data import dates
from ra_ngcf.lake.folder import Folder
from ra_ngcf.lake.records import Build, Evaluation, Outcome, ScoringRun


def upgraded(kind: str, details: dict[str, Any], version: int, created_at: datetime, folder: Folder) -> dict[str, Any]:
    """A catalog entry's details."""
    if version >= 3:
        return details
    if kind == Evaluation.kind:
        return details | {"outcome": Outcome.REFUSED if details["refused"] else Outcome.PASSED}
    if kind in (Build.kind, ScoringRun.kind) and (log := details["sources"]["interactions"])["present"].get(
        "timestamp"
    ):
        log["last_day"] = _last_day(folder, created_at.date()) if kind == Build.kind else details["run_date"]
    return details | {"as_of": created_at.date()}


def live_items(evaluation: Folder) -> dict[str, Any] | None:
    """What the last scoring of a format 1 or 2 model left: its `items`, their `regions`, and its `eligible`."""
    return evaluation.read_json("stock") if evaluation.has_file("stock.json") else None


def _last_day(build: Folder, built_on: date) -> date | None:
    times = build.read("user_item_edges", ["timestamp"])["timestamp"].drop_null()
    days, pairs = (column.to_pylist() for column in compute.value_counts(times.cast(pa.date32())).flatten())
    return dates.last_day({day: count for day, count in zip(days, pairs, strict=True) if day <= built_on})
