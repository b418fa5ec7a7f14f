"""Stores on loopback, with dummy credentials. Each yields the location of an empty folder, and sets its variables."""

import base64
import contextlib
import os
import sys
from pathlib import Path

import boto3
import httpx
import pyspark
import pytest
from pyarrow import fs

from ra_ngcf.lake.stores import s3
from tests.projects import QUICK_JVM, ROOT, free_port, server

INSTALLED = ROOT / ".venv" / "emulators"
REGION = "eu-central-1"
SECRET = base64.b64encode(b"dummy-secret-that-must-not-be-written").decode()


def installed(name):
    if not (INSTALLED / name).exists():
        pytest.skip("`make emulators` installs this store")
    return INSTALLED / name


def use(monkeypatch, prefix, variables):
    for name in [name for name in os.environ if name.startswith(prefix)]:
        monkeypatch.delenv(name)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@contextlib.contextmanager
def on_s3(folder, monkeypatch):
    with server([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p"], os.environ, folder) as (_, port):
        variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            s3.FOUND_REGIONS: "{}",  # so that what this process finds is forgotten afterwards
        }
        use(monkeypatch, "AWS_", variables)
        client = boto3.Session().client("s3", region_name=REGION)
        client.create_bucket(Bucket="bucket", CreateBucketConfiguration={"LocationConstraint": REGION})
        yield "s3a://bucket"


@contextlib.contextmanager
def on_gcs(folder, monkeypatch, conditional=True):
    front_port = free_port()
    address = f"http://127.0.0.1:{front_port}"
    options = f"-scheme http -host 127.0.0.1 -backend memory -external-url {address} -log-level error -port"
    with server([installed("fake-gcs-server"), *options.split()], os.environ, folder) as (_, port):
        front = [sys.executable, Path(__file__).with_name("gcs_front.py"), str(port), str(int(conditional))]
        with server(front, os.environ, folder, front_port):
            httpx.post(f"{address}/storage/v1/b", json={"name": "bucket"}, trust_env=False).raise_for_status()
            use(monkeypatch, "GOOGLE_", {"STORAGE_EMULATOR_HOST": address, "GCE_METADATA_HOST": "127.0.0.1:1"})
            yield "gs://bucket"


@contextlib.contextmanager
def on_azure(folder, monkeypatch):
    options = [
        "--inMemoryPersistence",
        "--disableTelemetry",
        "--skipApiVersionCheck",
        "--silent",
        "--blobHost",
        "127.0.0.1",
    ]
    command = [installed("node_modules/.bin/azurite-blob"), *options, "--blobPort"]
    with server(command, os.environ | {"AZURITE_ACCOUNTS": f"account:{SECRET}"}, folder) as (_, port):
        use(
            monkeypatch,
            "AZURE_",
            {"AZURE_STORAGE_ENDPOINT": f"http://127.0.0.1:{port}/account", "AZURE_STORAGE_ACCOUNT_KEY": SECRET},
        )
        hosts = {
            f"{service}_storage_{key}": value
            for service in ("blob", "dfs")
            for key, value in (("authority", f"127.0.0.1:{port}"), ("scheme", "http"))
        }
        fs.AzureFileSystem("account", account_key=SECRET, **hosts).create_dir("container")
        yield "abfss://container@account.dfs.core.windows.net"


@contextlib.contextmanager
def on_hdfs(folder, monkeypatch):
    """Hadoop's own name node and data node, in one JVM."""
    jars = f"{installed('hadoop-client-minicluster-3.4.3.jar')}:{Path(pyspark.__file__).parent}/jars/*"
    command = ["java", *QUICK_JVM.split(), "-cp", jars, Path(__file__).with_name("Hdfs.java"), folder, str(free_port())]
    with server(command, os.environ, folder) as (_, _):
        use(monkeypatch, "HADOOP_", {})
        yield f"hdfs://127.0.0.1:{command[-1]}"
