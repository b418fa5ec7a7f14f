"""Work on a Spark session: an attempt's tables as DataFrames, and array tasks on the executors."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from ra_ngcf.lake import storage
from ra_ngcf.lake.folder import Folder, files_of
from ra_ngcf.lake.schemas import SCHEMAS

Task = TypeVar("Task")


def read(spark: SparkSession, folder: Folder, table: str) -> DataFrame:
    """A table that this attempt has just written, and whose files are therefore all in it."""
    return spark.read.schema(from_arrow_schema(SCHEMAS[table])).parquet(storage.for_spark(str(folder / table), True))


def write(folder: Folder, tables: dict[str, DataFrame]) -> None:
    """Write an attempt's own tables, side by side. Spark never commits to a shared one: it can lose a commit."""

    def save(table: str) -> None:
        columns = [F.col(field.name).cast(field.dataType) for field in from_arrow_schema(SCHEMAS[table])]
        tables[table].select(columns).write.format("delta").save(storage.for_spark((folder / table).location))
        committed = set(files_of(folder.delta(table)))
        present = committed & {file.base_name for file in (folder / table).children()}
        (folder / table).check_whole(len(present), len(committed))

    together(*(partial(save, table) for table in tables))


def together(*jobs: Callable[[], Any]) -> list[Any]:
    """Run Spark jobs side by side, so that one is planned while another runs."""
    threads = ThreadPoolExecutor(len(jobs))
    started = [threads.submit(job) for job in jobs]
    threads.shutdown(wait=False)  # so that Ctrl-C need not wait for them
    wait(started)
    return [job.result() for job in started]


def fan_out(
    spark: SparkSession, work: Callable[[Task], Iterator[pa.Table]], tasks: Sequence[Task], schema: pa.Schema
) -> DataFrame:
    """The rows that `work` yields, with one Spark task for each of `tasks`."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for number in batch["id"].to_pylist():
                for rows in work(tasks[number]):
                    yield from rows.select(schema.names).cast(schema).to_batches(2**16)

    return spark.range(len(tasks), numPartitions=max(1, len(tasks))).mapInArrow(run, from_arrow_schema(schema))


def on_executors(spark: SparkSession, work: Callable[[Task], Any], tasks: Sequence[Task]) -> list[Any]:
    """What `work` returns, with one Spark task for each of `tasks`."""
    return spark.sparkContext.parallelize(tasks, len(tasks)).map(work).collect()


def mapped(column: Column, work: Callable[[pa.Array], pa.Array], kind: str) -> Column:
    """A column of the Spark type `kind`, made from another by a function of Arrow arrays."""

    def of_batch(values: pa.Array) -> pa.Array:  # Spark goes by these annotations
        return work(values)

    return F.arrow_udf(of_batch, kind)(column)  # type: ignore[call-overload]
