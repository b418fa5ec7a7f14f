"""Starts Spark with our settings: embedded, or on a cluster."""

import atexit
import logging
import os
import shutil
import signal
import sys
import tempfile
import threading
from importlib import metadata
from pathlib import Path
from typing import Any

import pyspark
from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.logger import PySparkLogger
from pyspark.sql import SparkSession

import ra_ngcf
from ra_ngcf.config.settings import Config
from ra_ngcf.errors import UserError
from ra_ngcf.lake import jars, storage
from ra_ngcf.lake.folder import Folder
from ra_ngcf.spark import watchdog

EMBEDDED = "local[*]"
SMALL_BYTES = 2**25  # of interactions, unpacked. Below it, compiling queries well takes more time than it saves.
PACKED_SIZE = 8  # of Parquet or a compressed file as text, roughly
COLLECTOR = "-XX:+UseG1GC"  # which can shrink its heap
OFTEN_NAMED = ("org.apache.spark.sql.functions", "PythonUtils")
NOTICES = ("incubator modules", "sun.security.action not in")  # which every start gives, and no flag turns off
LOOPBACK = {"spark.driver.bindAddress": "127.0.0.1", "spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
# Results depend on these, so they win over the cluster's own settings.
AT_START = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension,org.apache.sedona.sql.SedonaSqlExtensions",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.kryo.registrator": "org.apache.sedona.core.serde.SedonaKryoRegistrator",
}
# Sedona reports each start to a third party, unless it is told not to.
NO_TELEMETRY = {"spark.driver.extraJavaOptions": "-DDO_NOT_TRACK=true"}
REQUIRED = AT_START | {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.caseSensitive": "false",
    "sedona.join.autoBroadcastJoinThreshold": "-1",  # a join says so itself, where that can work
}
TUNED = {
    "spark.kryoserializer.buffer.max": "1g",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.constraintPropagation.enabled": "false",  # slow to plan over the parsers, and of no use to these joins
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
    "spark.sql.codegen.aggregate.map.twolevel.enabled": "false",  # much code to compile, for few groups only
    "spark.sql.codegen.cache.maxEntries": "1000",  # one build compiles more than the default 100
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    "spark.executorEnv.SPARK_SIMPLIFIED_TRACEBACK": "1",  # as SQL's tasks have it, so RDD tasks share their workers
}


def start(config: Config) -> SparkSession:
    """Without a master it is embedded, on loopback only."""
    # py4j logs a stack when a connection breaks, beside the error that it raises: by its own loggers, and the root one.
    logging.getLogger("py4j").setLevel(logging.CRITICAL)
    logging.getLogger().addFilter(lambda record: "py4j" not in Path(record.pathname).parts)
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):  # they print what is also raised
        PySparkLogger.getLogger(name).setLevel(logging.CRITICAL)
    on_s3 = any(storage.is_s3(location) for location in read_by_spark(config))
    needed = jars.ensure(jars.CORE + jars.S3 if on_s3 else jars.CORE)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if "PYSPARK_GATEWAY_PORT" in os.environ:  # spark-submit has started the JVM
        SparkContext._ensure_initialized()
    else:
        _start_jvm(config)
    jvm: Any = SparkContext._jvm
    jvm.System.setProperty("DO_NOT_TRACK", "true")
    for name in OFTEN_NAMED:  # py4j would search every JAR for it again, at each column that is made
        setattr(jvm, name, getattr(jvm, name))

    given = dict(SparkConf().getAll()) | config.spark.conf
    master = given.get("spark.master", EMBEDDED)
    master = config.spark.master or master if master == EMBEDDED else master
    embedded = master.startswith("local")
    on_this_machine = embedded or master.startswith(("spark://127.", "spark://localhost:"))
    if not on_this_machine:
        _refuse_unshared_paths(config, master)
    settings = (
        storage.spark_options(read_by_spark(config))
        | storage.executor_options(_locations(config))
        | TUNED
        | given
        | (LOOPBACK if on_this_machine else {})
    )
    if _is_small(config.interactions.path):
        settings = {"spark.sql.codegen.wholeStage": "false", "spark.buffer.pageSize": "2m"} | settings
    else:  # the JVM only interprets a longer method, and the parsers make one
        settings = {"spark.sql.codegen.hugeMethodLimit": "8000"} | settings
    if embedded:
        # On one machine, replanning costs more than it saves.
        settings = {"spark.sql.adaptive.enabled": "false"} | settings
        if pyspark.__version__ == metadata.version("pyspark"):  # unlike another installation's spark-submit
            settings = {"spark.python.daemon.module": "ra_ngcf.spark.daemon"} | settings
    else:
        settings["spark.jars"] = ",".join(filter(None, [given.get("spark.jars"), *map(str, needed)]))
    settings |= config.spark.conf | REQUIRED | {"spark.master": master, "spark.ui.showConsoleProgress": "false"}
    on_interrupt = signal.getsignal(signal.SIGINT)
    spark = SparkSession.builder.config(map=dict(settings)).getOrCreate()
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, on_interrupt)  # PySpark's own calls the JVM on a connection that may be in use
    context: Any = spark.sparkContext
    context._accumulatorServer.handle_error = lambda *_: None  # it prints a stack when the JVM dies
    if not embedded:
        context.addArchive(f"{_zipped_package()}#ra_ngcf")
        watchdog.watch(context, config.spark.executor_wait_seconds)
    elif "spark.sql.shuffle.partitions" not in given:
        spark.conf.set("spark.sql.shuffle.partitions", context.defaultParallelism)
    return spark


def _start_jvm(config: Config) -> None:
    options = f"-Dlog4j2.configurationFile={jars.LOG_SETTINGS.as_uri()} {jars.JAVA_OPTIONS}"
    if _is_small(config.interactions.path):
        options += " -XX:+UseParallelGC -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m -XX:MetaspaceSize=256m"
    else:
        options += f" {COLLECTOR}"
    master = config.spark.conf.get("spark.master", config.spark.master or EMBEDDED)
    if master.startswith("local"):
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    launch = {
        "spark.master": master,
        "spark.driver.memory": config.spark.memory or jars.default_heap(),
        "spark.driver.defaultJavaOptions": options,
    }
    conf = SparkConf(False).setAll(list((launch | config.spark.conf).items()))
    reading, writing = os.pipe()
    threading.Thread(target=_relay_errors, args=[reading], daemon=True).start()
    with os.fdopen(writing, "wb") as errors:
        SparkContext._ensure_initialized(gateway=launch_gateway(conf, {"stderr": errors}))


def _is_small(location: str) -> bool:
    system, path = storage.locate(location or "/")
    file = system.get_file_info(path)
    return file.is_file and file.size * (1 if file.extension == "csv" else PACKED_SIZE) < SMALL_BYTES


def _relay_errors(pipe: int) -> None:
    """All that the JVM prints, but for its notices."""
    with os.fdopen(pipe, errors="replace") as lines:
        for line in lines:
            if not any(notice in line for notice in NOTICES):
                os.write(2, line.encode())


def _locations(config: Config) -> list[str]:
    return [
        config.lake,
        *config.input_paths(),
        *(source.path for source in config.rule_sources.values() if source.path),
    ]


def read_by_spark(config: Config) -> list[str]:
    """The polygons and the Delta inputs on stores. Arrow reads and writes all else, so Spark needs no connector."""
    remote = [location for location in _locations(config)[1:] if not storage.is_local(location)]
    polygons = config.regions.polygons.path if config.regions.polygons else None
    return [location for location in remote if location == polygons or Folder(location).has_table("")]


def _refuse_unshared_paths(config: Config, master: str) -> None:
    local = [location for location in _locations(config) if storage.is_local(location)]
    if local and not config.spark.shared_filesystem:
        raise UserError(
            f"{local[0]} is a local path, which the executors of {master} cannot share. Use a store such as s3a://, "
            "or set spark.shared_filesystem: true if every host mounts it at that path."
        )


def _zipped_package() -> str:
    """To be unpacked where tasks run. Imported from a zip, its kernels would be compiled again by every job."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return shutil.make_archive(f"{folder}/ra_ngcf", "zip", Path(ra_ngcf.__file__).parent)


def release_heap(spark: SparkSession) -> None:
    """Has the JVM give back what a stage has finished with, as training needs it next."""
    options = spark.conf.get("spark.driver.defaultJavaOptions", None) or ""
    if options.endswith(COLLECTOR):  # it is ours, and its heap may be large
        jvm: Any = spark._jvm
        jvm.System.gc()
