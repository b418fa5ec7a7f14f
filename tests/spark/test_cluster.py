"""The whole pipeline on a standalone cluster, against the run on one machine's disk."""

import os
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import psutil
import pyspark
import pytest

from ra_ngcf.lake import jars
from tests.projects import (
    ACTIVATED,
    FIRST,
    QUICK_JVM,
    ROOT,
    appears,
    assert_same_results,
    finish,
    listening,
    server,
)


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
    return python, {**ACTIVATED, "SPARK_HOME": str(home), "SPARK_DAEMON_JAVA_OPTS": QUICK_JVM}


def test_on_a_standalone_cluster_that_loses_an_executor_in_each_stage(copy, published, bare_hosts, tmp_path):
    shutil.rmtree(copy.folder / "lake")
    (python, env), options = bare_hosts, f"{QUICK_JVM} {jars.JAVA_OPTIONS}"
    with server([ROOT / "infra" / "standalone.sh"], env, tmp_path) as (cluster, port):
        spark = f"spark={{master: 'spark://127.0.0.1:{port}', conf: {{spark.executor.extraJavaOptions: '{options}'}}}}"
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
    env = {
        **ACTIVATED,
        "SPARK_DAEMON_JAVA_OPTS": QUICK_JVM,
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    }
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
