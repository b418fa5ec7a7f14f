"""Data frames in place of files: each becomes a source that the stages read as they read any other."""

import contextlib
import secrets
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from ra_ngcf.errors import UserError
from ra_ngcf.lake.folder import Folder

SOURCES = ("interactions", "items", "users", "postal_codes", "exclude")
ROWS_A_GROUP = 2**18


def as_sources(
    settings: dict[str, Any], folder: Folder, held: contextlib.ExitStack, prefix: str = ""
) -> dict[str, Any]:
    """The settings, in which a source may be a frame, a path, or keys of its own with a frame as its `path`.

    A Spark frame becomes a view until `held` is closed, and any other a Parquet file in the folder.
    """
    found = {}
    for key, value in settings.items():
        if key in SOURCES and value is not None and prefix != "lists.":
            keys = dict(value) if isinstance(value, dict) else {"path": value}
            found[key] = keys if "path" not in keys else _source(keys.pop("path"), prefix + key, folder, held) | keys
        else:
            found[key] = (
                as_sources(value, folder, held, f"{prefix}{key}.") if _has_sources(key, value, prefix) else value
            )
    return found


def _has_sources(key: str, value: Any, prefix: str) -> bool:
    return isinstance(value, dict) and (key in ("scoring", "lists") or prefix == "lists.")


def _source(given: Any, name: str, folder: Folder, held: contextlib.ExitStack) -> dict[str, str]:
    if isinstance(given, str) or hasattr(given, "__fspath__"):
        return {"path": str(given)}
    given = given.to_spark() if hasattr(type(given), "to_spark") else given  # pandas on Spark
    if hasattr(type(given), "createGlobalTempView"):
        from ra_ngcf.spark.session import shared_view

        return {"table": held.enter_context(shared_view(given, f"{name.rpartition('.')[2]}_{secrets.token_hex(4)}"))}
    rows = _as_arrow(given, name)
    if not len(rows) and not name.endswith("exclude"):
        raise UserError(f"The frame of {name} has no rows.")
    with folder.replacing(f"{name}.parquet") as file:
        parquet.write_table(rows, file, ROWS_A_GROUP)
    return {"path": str(folder / f"{name}.parquet")}


def _as_arrow(frame: Any, name: str) -> pa.Table:
    if isinstance(frame, pd.DataFrame):
        named = [level for level in frame.index.names if level is not None and level not in frame.columns]
        columns = list((frame.reset_index(named) if named else frame).items())
        return pa.table([_column(values) for _, values in columns], [str(label) for label, _ in columns])
    frame = frame.collect() if hasattr(type(frame), "collect") else frame  # Polars, lazily
    if not hasattr(frame, "__arrow_c_stream__"):
        raise UserError(
            f"{name} must be a pandas, Polars, Arrow or Spark frame, or a path; not {type(frame).__name__}."
        )
    return pa.table(frame)


def _column(values: pd.Series) -> pa.Array:
    """One of mixed types, as a spreadsheet's ids often are, is text, as it would be in a file."""
    try:
        return pa.array(values, from_pandas=True)
    except pa.ArrowException, OverflowError:
        return pa.array(values.astype("string"), from_pandas=True)
