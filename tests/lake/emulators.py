"""Stores on loopback, with dummy credentials. Each yields the location of an empty folder, and sets its variables."""

import base64
import contextlib
import http.server
import os
import sys
import threading
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from xml.sax.saxutils import escape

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
    """fake-gcs-server has the JSON API, which Arrow speaks. delta-rs speaks the XML one, so a front translates."""
    front = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _XmlApi)
    front.socket.listen(128)
    address = f"http://127.0.0.1:{front.server_port}"
    options = [
        "-scheme",
        "http",
        "-host",
        "127.0.0.1",
        "-backend",
        "memory",
        "-external-url",
        address,
        "-log-level",
        "error",
    ]
    with (
        front,
        server([installed("fake-gcs-server"), *options, "-port"], os.environ, folder) as (_, port),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as front.store,
    ):
        front.conditional = conditional
        front.store.post("/storage/v1/b", json={"name": "bucket"}).raise_for_status()
        threading.Thread(target=front.serve_forever, daemon=True).start()
        use(monkeypatch, "GOOGLE_", {"STORAGE_EMULATOR_HOST": address, "GCE_METADATA_HOST": "127.0.0.1:1"})
        try:
            yield "gs://bucket"
        finally:
            front.shutdown()


class _XmlApi(http.server.BaseHTTPRequestHandler):
    """It keeps nothing and decides nothing: a precondition goes on to the emulator."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def answer(self):
        url, store = urlsplit(self.path), self.server.store
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {
            key: value
            for key, value in self.headers.items()
            if key.lower() in ("range", "content-range", "content-type")
        }
        _, bucket, *parts = url.path.split("/")
        name = unquote("/".join(parts))
        own = f"/storage/v1/b/{bucket}/o/{quote(name, safe='')}"
        if bucket in ("storage", "upload", "download"):
            reply = store.request(self.command, self.path, content=body, headers=headers)
        elif not name:
            return self.send(200, {}, _listing(store, bucket, dict(parse_qsl(url.query))))
        elif self.command == "PUT":
            generation = self.server.conditional and self.headers.get("x-goog-if-generation-match")
            query = {"uploadType": "media", "name": name} | ({"ifGenerationMatch": generation} if generation else {})
            reply = store.post(f"/upload/storage/v1/b/{bucket}/o", params=query, content=body)
            reply.headers["etag"] = '"written"'
        elif self.command == "DELETE":
            reply = store.delete(own)
        else:
            reply = store.get(f"/download{own}", headers=headers)
        passed_on = {
            key: value
            for key, value in reply.headers.items()
            if key not in ("content-length", "transfer-encoding", "content-encoding")
        }
        self.send(reply.status_code, passed_on, reply.content)

    def send(self, status, headers, body):
        self.send_response_only(status)
        for key, value in (headers | {"content-length": str(len(body))}).items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer


def _listing(store, bucket, query):
    found = store.get(
        f"/storage/v1/b/{bucket}/o", params={key: query[key] for key in ("prefix", "delimiter") if key in query}
    ).json()
    files = [
        f"<Contents><Key>{escape(file['name'])}</Key><Size>{file.get('size', 0)}</Size>"
        f"<LastModified>{file['updated']}</LastModified></Contents>"
        for file in found.get("items", [])
        if file["name"] > query.get("start-after", "")
    ]
    folders = [
        f"<CommonPrefixes><Prefix>{escape(prefix)}</Prefix></CommonPrefixes>" for prefix in found.get("prefixes", [])
    ]
    return f"<ListBucketResult>{''.join(files + folders)}</ListBucketResult>".encode()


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
    jars = f"{installed('hadoop-client-minicluster-3.4.2.jar')}:{Path(pyspark.__file__).parent}/jars/*"
    command = ["java", *QUICK_JVM.split(), "-cp", jars, Path(__file__).with_name("Hdfs.java"), folder, str(free_port())]
    with server(command, os.environ, folder) as (_, _):
        use(monkeypatch, "HADOOP_", {})
        yield f"hdfs://127.0.0.1:{command[-1]}"
