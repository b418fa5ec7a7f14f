"""The Spark session, and what it is told of the machine and the store."""

import select
import socket
import subprocess
import sys

import pytest

from ra_ngcf.lake import storage
from tests.projects import ACTIVATED


def test_a_session_that_exists_does_not_shift_the_date_and_keeps_its_own_settings(project, spark):
    rows = [("a", "x", "2025-06-30T23:30:00Z"), ("a", "y", "2025-07-01T00:30:00Z"), ("a", "z", "2025-06-30 23:30")]
    project.configure().write("visits.csv", [("user_id", "item_id", "time"), *rows])
    cached = spark.range(1).cache()
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    try:
        result = project.command("build-graph", "--date", "2025-06-30")
        assert spark.conf.get("spark.sql.session.timeZone") == "America/New_York"
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")
    assert result.exit_code == 0, result.stderr
    found = project.table("user_item_edges").set_index("item_id").timestamp.astype(str).to_dict()
    assert found == dict.fromkeys("xz", "2025-06-30 23:30:00+00:00")
    assert cached.storageLevel.useMemory


def test_a_jvm_that_dies_with_a_command_unread_gives_one_message():
    """The connection is then reset rather than closed, and py4j logs that with a stack."""
    script = """
import threading, psutil
from ra_ngcf.config.settings import Config
from ra_ngcf.errors import reported
from ra_ngcf.spark.session import session
with reported():
    spark = session(Config(lake="unused", interactions={"path": "unused"}))
    (jvm,) = psutil.Process().children()
    jvm.suspend()
    threading.Timer(1, jvm.kill).start()
    spark.range(1).count()
"""
    done = subprocess.run([sys.executable, "-c", script], env=ACTIVATED, capture_output=True, text=True)
    assert done.stderr.startswith("Error: Spark's JVM has died"), done.stderr
    assert len(done.stderr.splitlines()) == 1


def test_sedona_reports_to_nobody(tmp_path):
    script = """
import sys, time
from ra_ngcf.config.settings import Config
from ra_ngcf.spark.session import session
proxy = {"spark.driver.extraJavaOptions": f"-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={sys.argv[1]}"}
spark = session(Config(lake="unused", interactions={"path": "unused"}, spark={"conf": proxy}))
spark.sql("select ST_AsText(ST_Point(1, 2))").collect()
time.sleep(1)
"""
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        command = [sys.executable, "-c", script, str(proxy.getsockname()[1])]
        subprocess.run(command, env=ACTIVATED, cwd=tmp_path, check=True)
        assert select.select([proxy], [], [], 0)[0] == []


def test_a_session_that_lacks_delta_and_sedona_is_told_what_to_add(tmp_path):
    script = """
import pandas as pd
from pyspark.sql import SparkSession
from ra_ngcf.api import fit
from ra_ngcf.errors import reported
plain = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"}
SparkSession.builder.master("local[1]").config(map=plain).getOrCreate()
with reported():
    fit(pd.DataFrame({"user_id": [1], "item_id": [2]}))
"""
    done = subprocess.run([sys.executable, "-c", script], env=ACTIVATED, cwd=tmp_path, capture_output=True, text=True)
    assert "lacks Delta and Sedona" in done.stderr
    assert '.config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension,org.apache.sedona' in done.stderr


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/pod/job", "pod/memory.max"), ("0::/", "memory.max"), ("4:memory:/docker/1", "memory/memory.limit_in_bytes")],
)
def test_a_containers_memory_limit_counts(tmp_path, membership, file):
    from ra_ngcf.core.machine import memory_limit

    for name, text in {"self": membership, "pod/job/memory.max": "max", file: str(2**28)}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert memory_limit(tmp_path, tmp_path / "self") == 2**28


def test_the_stores_endpoint_reaches_executors_under_its_own_name(monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL", raising=False)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:9")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    options = storage.executor_options(["s3a://bucket/lake"])
    assert options["spark.executorEnv.AWS_ENDPOINT_URL_S3"] == "http://127.0.0.1:9"
    assert "spark.executorEnv.AWS_ENDPOINT_URL" not in options


def test_spark_starts_from_the_archive_that_set_up_made():
    """The JVM ignores one that does not fit, in silence. S3's JARs have been added since."""
    env = {**ACTIVATED, "SPARK_SUBMIT_OPTS": "-Xlog:class+load"}
    loaded = subprocess.run(["spark-submit", "--version"], env=env, capture_output=True, text=True).stdout
    assert "org.apache.spark.deploy.SparkSubmit source: shared objects file" in loaded
