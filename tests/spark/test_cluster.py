"""The whole pipeline on a standalone cluster, and on S3, against the run on one machine's disk."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
import venv
from pathlib import Path

import boto3
import psutil
import pyspark
import pytest
from pandas.testing import assert_frame_equal
from pyarrow import fs

from ra_ngcf.lake import jars, storage
from tests.projects import ACTIVATED, FIRST, QUICK_JVM, ROOT, Project, appears, finish, listening

REGION = "eu-central-1"
SECRET = "dummy-secret-that-must-not-be-written"


@contextlib.contextmanager
def server(command, env, folder):
    """Yields its process and the free port that it is given last, once it listens there."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (folder / "server.log").open("w") as log:
        process = subprocess.Popen([*command, str(port)], env=env, cwd=folder, stdout=log, stderr=log)
    try:
        while not any(
            each.laddr.port == port and each.status == psutil.CONN_LISTEN for each in psutil.net_connections()
        ):
            assert process.poll() is None, (folder / "server.log").read_text()
            time.sleep(0.1)
        yield process, port
        assert listening(process.pid) == {"127.0.0.1"}
    finally:
        process.terminate()
        process.wait(60)


@pytest.fixture
def bare_hosts(tmp_path):
    """The environment of workers that have Spark and our dependencies, but neither our JARs nor our package."""
    ours, home = {file.name for file in jars.files(jars.CORE + jars.S3).values()}, tmp_path / "spark"

    def others(_, names):
        return [name for name in names if name in ours or name == "conf"]

    shutil.copytree(Path(pyspark.__file__).parent, home, ignore=others, copy_function=os.symlink)
    venv.create(tmp_path / "python", symlinks=True)
    next(tmp_path.glob("python/lib/*/site-packages")).joinpath("others.pth").write_text(sysconfig.get_path("purelib"))
    python = tmp_path / "python" / "bin" / "python"
    assert subprocess.run([python, "-c", "import ra_ngcf"], cwd=tmp_path, capture_output=True).returncode
    return python, ACTIVATED | {"SPARK_HOME": str(home), "SPARK_DAEMON_JAVA_OPTS": QUICK_JVM}


def assert_same_results(project, published):
    for table, order in {
        "user_item_edges": ["user_id", "item_id"],
        "location_item_ratings": ["location_id", "item_id"],
    }.items():
        assert_frame_equal(*(each.table(table).sort_values(order, ignore_index=True) for each in (project, published)))
    assert_frame_equal(*(each.lists(FIRST).drop(columns="model_id") for each in (project, published)), atol=1e-3)


def test_on_a_standalone_cluster_that_loses_an_executor_in_each_stage(copy, published, bare_hosts, tmp_path):
    shutil.rmtree(copy.folder / "lake")
    python, env = bare_hosts
    with server([ROOT / "infra" / "standalone.sh"], env, tmp_path) as (cluster, port):
        spark = (
            f"spark={{master: 'spark://127.0.0.1:{port}', conf: {{spark.executor.extraJavaOptions: '{QUICK_JVM}'}}}}"
        )
        job = copy.start("ra-ngcf", "run", "--date", FIRST, "--set", spark, env={"PYSPARK_PYTHON": str(python)})
        for written in (
            "builds/*/histories/*.parquet",
            "models/*/item_models-*/location_clusters/*.parquet",
            "recommendations/*/*/.draft-*",
        ):
            appears(copy.folder / "lake", written, job)
            assert listening(cluster.pid) == {"127.0.0.1"}
            family = psutil.Process(cluster.pid).children(recursive=True)
            next(each for each in family if each.name() == "java" and each.parent().name() == "java").kill()
        output, addresses = finish(job)
    assert job.returncode == 0, output
    assert addresses == {"127.0.0.1"}
    assert_same_results(copy, published)


def test_a_job_that_gets_no_executor_fails_and_says_why(copy, tmp_path):
    env = ACTIVATED | {"SPARK_DAEMON_JAVA_OPTS": QUICK_JVM, "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
    master = [
        "spark-class",
        "org.apache.spark.deploy.master.Master",
        "--host",
        "127.0.0.1",
        "--webui-port",
        "0",
        "--port",
    ]
    with server(master, env | {"SPARK_LOCAL_IP": "127.0.0.1"}, tmp_path) as (_, port):
        spark = f"spark={{master: 'spark://127.0.0.1:{port}', executor_wait_seconds: 1}}"
        job = copy.start("ra-ngcf", "score", "--date", FIRST, "--set", spark)
        output, _ = finish(job, timeout=90)
    assert job.returncode == 1
    assert output.startswith(f"Error: The cluster at spark://127.0.0.1:{port} gave this job no executor"), output


def test_a_local_lake_is_refused_for_a_cluster_elsewhere(copy):
    job = copy.start("ra-ngcf", "build-graph", "--set", "spark.master=spark://cluster.invalid:7077")
    assert "is a local path, which the executors of spark://cluster.invalid:7077 cannot share" in finish(job)[0]
    assert job.returncode == 1


def test_on_s3(published, tmp_path, monkeypatch):
    with server([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p"], os.environ, tmp_path) as (_, port):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        store = fs.S3FileSystem(endpoint_override=env["AWS_ENDPOINT_URL"], region=REGION)
        boto3.client("s3", region_name=REGION).create_bucket(
            Bucket="bucket", CreateBucketConfiguration={"LocationConstraint": REGION}
        )
        for name in ("visits.csv", "shops.csv"):
            fs.copy_files(str(published.folder / name), f"bucket/in/{name}", destination_filesystem=store)
        project = Project(tmp_path)
        project.file.write_text(
            published.file.read_text()
            .replace("path: ", "path: s3a://bucket/in/")
            .replace("lake: ", "lake: s3a://bucket/")
        )

        job = project.start("ra-ngcf", "run", "--date", FIRST, env=env | {"RA_NGCF_SPARK_LOG": "info"})
        output, addresses = finish(job)
        assert job.returncode == 0, output[-3000:]
        assert addresses == {"127.0.0.1"}
        monkeypatch.setenv(storage.FOUND_REGIONS, "{}")  # so that what this process finds is forgotten afterwards
        assert storage.locate("s3a://bucket/lake")[0].region == REGION
        assert storage.delta_options("s3a://bucket/lake")["AWS_REGION"] == REGION
        assert storage.spark_options(["s3a://bucket"])["spark.hadoop.fs.s3a.bucket.bucket.endpoint.region"] == REGION
        assert_same_results(project, published)
        stored = [file.path for file in store.get_file_info(fs.FileSelector("bucket", recursive=True)) if file.is_file]
        assert sum(path.endswith("report.html") for path in stored) == 1
        assert not [path for path in stored if SECRET.encode() in store.open_input_file(path).read()]
        assert SECRET not in output + project.table("catalog").to_csv()
