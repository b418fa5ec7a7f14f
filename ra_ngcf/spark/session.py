"""The Spark session: the caller's, where one is running, or else our own."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from typing import Any

from pyspark.errors import AnalysisException, ParseException, PySparkRuntimeError
from pyspark.sql import DataFrame, SparkSession

from ra_ngcf.config.settings import Config
from ra_ngcf.errors import UserError
from ra_ngcf.lake import jars, storage
from ra_ngcf.spark.starting import AT_START, NO_TELEMETRY, REQUIRED, read_by_spark, start

HADOOP = "spark.hadoop."


def session(config: Config) -> SparkSession:
    """A session with our settings, on the Spark that this process has, or else on one that it starts."""
    try:
        running = SparkSession.active()  # this thread's, or else the default one
    except PySparkRuntimeError:
        return start(config)
    current = running.conf.getAll
    _refuse_unfit(running, current)
    wanted = storage.spark_options(read_by_spark(config))
    wanted = {key.removeprefix(HADOOP): value for key, value in wanted.items() if key.startswith(HADOOP)}
    wanted |= {key: value for key, value in REQUIRED.items() if key not in AT_START}
    if all(value in (current.get(key), current.get(HADOOP + key)) for key, value in wanted.items()):
        return running
    own: Any = running.newSession()  # the caller's keeps its own settings
    for key, value in (current | wanted).items():
        if own.conf.get(key, None) != value:
            own.conf.set(key, value)
    if not own.catalog.functionExists("ST_Point"):  # the caller's has Sedona by SedonaContext.create
        own._jvm.org.apache.sedona.spark.SedonaContext.create(own._jsparkSession)
    return own


def table_of_caller(spark: SparkSession, name: str) -> DataFrame:
    """A table or view as the running session sees it. Its temporary views are not in our copy of it."""
    running, bridge = SparkSession.active(), f"ra_ngcf_{secrets.token_hex(8)}"
    try:
        with shared_view(running.table(name), bridge) as view:
            return spark.table(view).select("*")
    except (AnalysisException, ParseException) as error:
        raise UserError(f"Spark cannot read the table {name}. {str(error).strip().splitlines()[0]}") from None


@contextlib.contextmanager
def shared_view(frame: DataFrame, name: str) -> Iterator[str]:
    """A name for the frame that every session of its Spark knows. Dropping it leaves the frame's own cache alone."""
    spark, marked = frame.sparkSession, frame.selectExpr("*", f"0 as {name}")
    marked.createGlobalTempView(name)
    try:
        yield f"{spark.conf.get('spark.sql.globalTempDatabase', 'global_temp')}.{name}"
    finally:
        spark.catalog.dropGlobalTempView(name)


def _refuse_unfit(spark: SparkSession, settings: dict[str, str]) -> None:
    if not hasattr(spark, "_jsc"):
        raise UserError("This is a Spark Connect session, which runs no RDD tasks. Use a classic one.")
    extensions = settings.get("spark.sql.extensions", "")
    has = {
        "Delta": "DeltaSparkSessionExtension" in extensions or "DATABRICKS_RUNTIME_VERSION" in os.environ,
        "Sedona": "SedonaSqlExtensions" in extensions or spark.catalog.functionExists("ST_Point"),
    }
    if lacking := [name for name, is_there in has.items() if not is_there]:
        packages = (
            {}
            if all(file.exists() for file in jars.files(jars.CORE).values())
            else {"spark.jars.packages": ",".join(jars.CORE[:2])}
        )
        lines = [f'    .config("{key}", "{value}")' for key, value in (packages | AT_START | NO_TELEMETRY).items()]
        raise UserError(
            f"The running Spark session lacks {' and '.join(lacking)}. Restart Python, and either start no session, "
            "or add these lines to its builder:\n" + "\n".join(lines)
        )
