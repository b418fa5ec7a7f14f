"""Many files as one DataFrame. They are packed into tasks by size, so time follows the bytes and not their number."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from pyspark import AccumulatorParam
from pyspark.sql import DataFrame, SparkSession

from ra_ngcf.core import console
from ra_ngcf.errors import printable
from ra_ngcf.ingest import text
from ra_ngcf.ingest.files import File
from ra_ngcf.spark.frames import fan_out

OPENING_BYTES = 2**15  # opening a file takes about as long as parsing this much
UNPACKED_SIZE = 4  # of a compressed file, roughly, for each byte on disk
ROWS_A_BATCH = 2**14
SECONDS_BETWEEN_LINES = 5


@dataclass(frozen=True)
class Piece:
    """Some rows of one file."""

    file: File
    size: int
    parse: Callable[[], Iterator[pa.Table]]
    columns: dict[str, str]  # the frame's name → the parsed table's
    constants: dict[str, Any] = field(default_factory=dict)

    @property
    def cost(self) -> int:
        return OPENING_BYTES + self.size * (UNPACKED_SIZE if self.file.compressed and not self.file.member else 1)


class _Progress(AccumulatorParam):
    """Spark adds each finished task's bytes on the driver, which is when a line is printed."""

    def __init__(self, title: str, total: int) -> None:
        self.title, self.total, self.printed_at = title, total, time.monotonic()

    def zero(self, value: int) -> int:
        return 0

    def addInPlace(self, done: int, more: int) -> int:
        if done and done + more <= self.total and time.monotonic() - self.printed_at > SECONDS_BETWEEN_LINES:
            console.err.print(f"{self.title}: {(done + more) / self.total:.0%}")
            self.printed_at = time.monotonic()
        return done + more


def scan(spark: SparkSession, path: str, pieces: list[Piece], schema: pa.Schema) -> DataFrame:
    """A column that a piece lacks is null."""
    title, total = printable(f"reading {path}"), sum(piece.size for piece in pieces)
    if len(pieces) > 1 or sum(piece.cost for piece in pieces) > text.SPAN_BYTES:
        console.err.print(f"{title}: {len({piece.file for piece in pieces}):,} file(s), {total / 1e6:,.1f} MB")
    done = spark.sparkContext.accumulator(0, _Progress(title, total))

    def work(task: list[Piece]) -> Iterator[pa.Table]:
        held: list[pa.Table] = []
        rows = 0
        for piece in task:
            for table in piece.parse():
                held.append(_in_schema(table, piece, schema))
                if (rows := rows + len(table)) >= ROWS_A_BATCH:
                    yield pa.concat_tables(held).combine_chunks()
                    held, rows = [], 0
        if held:
            yield pa.concat_tables(held).combine_chunks()
        done.add(sum(piece.size for piece in task))

    return fan_out(spark, work, _packed(pieces, spark.sparkContext.defaultParallelism), schema)


def _packed(pieces: list[Piece], cores: int) -> list[list[Piece]]:
    """In order, with work for every core, and at most about a span's worth in a task."""
    capacity = min(text.SPAN_BYTES, max(sum(piece.cost for piece in pieces) / cores, text.BLOCK_BYTES))
    tasks: dict[int, list[Piece]] = {}
    before = 0
    for piece in pieces:
        tasks.setdefault(int(before // capacity), []).append(piece)
        before += piece.cost
    return list(tasks.values())


def _in_schema(table: pa.Table, piece: Piece, schema: pa.Schema) -> pa.Table:
    def column(name: str, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
        if name in piece.columns:
            return table[piece.columns[name]]
        if name not in piece.constants:
            return pa.nulls(len(table), kind)
        return pa.repeat(pa.scalar(piece.constants[name]).cast(kind), len(table))

    return pa.Table.from_arrays([column(each.name, each.type) for each in schema], schema=schema)
