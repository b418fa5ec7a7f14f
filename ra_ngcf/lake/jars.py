"""Puts the JARs that the Python packages leave out beside Spark's own. `python -m ra_ngcf.lake.jars` is set-up."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from pyspark.find_spark_home import _find_spark_home

from ra_ngcf.core.machine import memory_limit
from ra_ngcf.errors import UserError

CORE = (
    "org.apache.sedona:sedona-spark-shaded-4.1_2.13:1.9.1",
    "io.delta:delta-spark_4.1_2.13:4.4.1",
    "io.delta:delta-storage:4.4.1",
    "io.delta:delta-kernel-api:4.4.1",
    "io.delta:delta-kernel-defaults:4.4.1",
    "io.delta:delta-kernel-unitycatalog:4.4.1",
    "io.unitycatalog:unitycatalog-client:0.6.0",
    "io.unitycatalog:unitycatalog-hadoop:0.6.0",
)
S3 = (
    "org.apache.hadoop:hadoop-aws:3.4.2",
    "software.amazon.awssdk:bundle:2.29.52",
    "software.amazon.s3.analyticsaccelerator:analyticsaccelerator-s3:1.2.1",
    "org.wildfly.openssl:wildfly-openssl:2.1.4.Final",
)
# Sedona has no build for a Spark after 4.1, which is made for Java 17 and 21. On a later Java, its own Hadoop
# opens no file, and its Arrow gets no memory without these options.
HADOOP = ("org.apache.hadoop:hadoop-client-api:3.4.3", "org.apache.hadoop:hadoop-client-runtime:3.4.3")
JAVA_OPTIONS = "--sun-misc-unsafe-memory-access=allow --enable-native-access=ALL-UNNAMED"
SPARKS_JAVA = 21
LOG_SETTINGS = Path(__file__).with_name("log4j2.properties")


def default_heap() -> str:
    """A quarter of the machine, or of the container: training and Spark's Python workers need the rest."""
    return f"{max(512, memory_limit() // 4 // 2**20)}m"


def java() -> str | None:
    """The one that Spark will use."""
    return shutil.which("java", path=f"{home}/bin" if (home := os.environ.get("JAVA_HOME")) else None)


def files(artifacts: tuple[str, ...]) -> dict[str, Path]:
    return {
        artifact: Path(_find_spark_home(), "jars", "{1}-{2}.jar".format(*artifact.split(":"))) for artifact in artifacts
    }


def ensure(artifacts: tuple[str, ...]) -> list[Path]:
    """The artifacts' files in Spark's `jars` folder. Those not there yet are fetched by Spark's own Ivy."""
    if not java():
        raise UserError("Spark needs Java: apt install openjdk-25-jre-headless, or brew install openjdk@25")
    older = list(Path(_find_spark_home(), "jars").glob("hadoop-client-*-3.4.[012].jar"))
    is_unfit = older and _java_version() > SPARKS_JAVA
    wanted = files(artifacts + HADOOP if is_unfit else artifacts)
    if missing := {artifact: file for artifact, file in wanted.items() if not file.exists()}:
        folder = next(iter(missing.values())).parent
        print(f"Fetching {len(missing)} JARs into {folder} (once)", file=sys.stderr)
        fetch(list(missing), folder)
    if is_unfit:
        with (_conf() / "java-opts").open("a") as options:  # for every JVM that this Spark starts
            options.write(f"\n-XX:+IgnoreUnrecognizedVMOptions {JAVA_OPTIONS}\n")
        for file in older:
            file.unlink(missing_ok=True)
    return list(files(artifacts).values())


def _java_version() -> int:
    """It prints a line such as `openjdk 25.0.3 2026-04-21`."""
    said = subprocess.run([str(java()), "--version"], capture_output=True, text=True).stdout
    return int(found[0]) if (found := re.search(r"\d+", said)) else 0


def _conf() -> Path:
    (folder := Path(_find_spark_home(), "conf")).mkdir(exist_ok=True)
    return folder


def fetch(artifacts: list[str], folder: Path) -> None:
    # default->master takes no dependencies, some of which are older copies of Spark's own.
    needs = "".join('<dependency org="{}" name="{}" rev="{}"/>'.format(*artifact.split(":")) for artifact in artifacts)
    with tempfile.TemporaryDirectory(dir=folder.parent) as work:
        Path(work, "ivy.xml").write_text(
            '<ivy-module version="2.0"><info organisation="ra-ngcf" module="jars"/>'
            f'<dependencies defaultconf="default->master">{needs}</dependencies></ivy-module>'
        )
        command = [
            str(java()),
            "-jar",
            str(next(Path(_find_spark_home(), "jars").glob("ivy-*.jar"))),
            "-ivy",
            "ivy.xml",
            "-cache",
            "cache",
            "-error",
        ]
        done = subprocess.run(
            [*command, "-retrieve", "[artifact]-[revision].jar"], cwd=work, capture_output=True, text=True
        )
        if done.returncode:
            raise UserError(f"Could not fetch {', '.join(artifacts)}. Put them in {folder}.\n{done.stdout[-800:]}")
        for file in Path(work).glob("*.jar"):
            file.rename(folder / file.name)


def _configure_spark_submit() -> None:
    """What the JVM needs before Python starts, for this environment's own `spark-submit`."""
    shutil.copy(LOG_SETTINGS, _conf())
    if not (defaults := _conf() / "spark-defaults.conf").exists():
        defaults.write_text(f"spark.driver.memory {default_heap()}\n")


if __name__ == "__main__":
    ensure(CORE + S3 if "--s3" in sys.argv else CORE)
    _configure_spark_submit()
