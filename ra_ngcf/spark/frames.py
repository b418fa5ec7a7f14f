"""Work on a Spark session: writing a table, and Arrow functions over rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from ra_ngcf.lake.folder import Folder


def write(rows: DataFrame, folder: Folder, table: str) -> None:
    """An attempt's own table. Spark's tasks write the files, and delta-rs commits them: Spark can lose a commit."""

    def save(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        task = TaskContext.get()
        folder.write_part(table, f"part-{task and task.partitionId():05}", map(pa.table, batches))
        yield pa.record_batch({"files": [1]})

    folder.commit_parts(table, len(rows.mapInArrow(save, "files long").collect()))


def fan_out[Task](
    spark: SparkSession, work: Callable[[Task], Iterator[pa.Table]], tasks: Sequence[Task], schema: pa.Schema
) -> DataFrame:
    """The rows that `work` yields, with one Spark task for each of `tasks`."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for number in batch["id"].to_pylist():
                for rows in work(tasks[number]):
                    yield from rows.select(schema.names).cast(schema).to_batches(2**16)

    return spark.range(len(tasks), numPartitions=max(1, len(tasks))).mapInArrow(run, from_arrow_schema(schema))


def mapped(column: Column, work: Callable[[pa.Array], pa.Array], kind: str) -> Column:
    """A column of the Spark type `kind`, made from another by a function of Arrow arrays."""

    def of_batch(values: pa.Array) -> pa.Array:  # Spark goes by these annotations
        return work(values)

    return F.arrow_udf(of_batch, kind)(column)  # type: ignore[call-overload]
