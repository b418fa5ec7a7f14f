"""A user's folder, for tests to fill and to run the product on."""

import contextlib
import csv
import os
import signal
import socket
import subprocess
import sys
import time
from collections import ChainMap
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path

import psutil
import pyarrow as pa
import yaml
from deltalake import QueryBuilder
from pandas.testing import assert_frame_equal
from typer.testing import CliRunner

from ra_ngcf.cli import app
from ra_ngcf.config import loading
from ra_ngcf.lake.catalog import Catalog
from ra_ngcf.lake.records import Build

ROOT = Path(__file__).parents[1]
FIRST, SECOND = date(2026, 1, 1), date(2026, 1, 2)
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m"  # a fifth faster on tiny data
ON_PATH = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
ACTIVATED = ChainMap(ON_PATH, os.environ)  # which follows what a test sets, such as an emulator's address


def command(*words):
    """In this process, on its Spark session."""
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@dataclass
class Project:
    folder: Path

    @property
    def file(self):
        return self.folder / "config.yaml"

    def configure(self, **sections):
        self.file.write_text(yaml.safe_dump({"lake": "lake", "interactions": {"path": "visits.csv"}} | sections))
        return self

    def config(self, *overrides):
        return loading.load(self.file, overrides)

    def write(self, name, rows, mode="w"):
        with (self.folder / name).open(mode, newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)

    @property
    def catalog(self):
        return Catalog(self.config())

    def table(self, name, folder=None):
        """As any delta-rs user would read it. Tables that runs do not share are the latest build's by default."""
        shared = name in ("catalog", "metrics", "recommendations")
        folder = folder or (self.catalog.lake if shared else self.catalog.latest(Build).folder)
        return pa.table(
            QueryBuilder().register("t", folder.delta(name)).execute("select * from t").read_all()
        ).to_pandas()

    def lists(self, day):
        rows = self.table("recommendations")
        return rows[rows.run_date == day].drop(columns="run_date").sort_values(["user_id", "rank"], ignore_index=True)

    def command(self, *words):
        return command(*words, "--config", self.file)

    def start(self, *command, env=None):
        """In a process of its own, with the environment activated."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        pipes["preexec_fn"] = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background shell ignores it
        return subprocess.Popen(
            [*map(str, command), "--config", self.file], cwd=ROOT, env={**ACTIVATED, **(env or {})}, **pipes
        )


def finish(process, timeout=240):
    """Its output, and every address that it or its children were seen listening on."""
    addresses = set()
    for _ in range(timeout * 5):
        try:
            return process.communicate(timeout=0.2)[0], addresses
        except subprocess.TimeoutExpired:
            addresses |= listening(process.pid)
    process.kill()
    raise TimeoutError(process.args)


def appears(folder, pattern, process):
    """Returns the moment that the process makes a file that matches."""
    before = set(folder.glob(pattern))
    while set(folder.glob(pattern)) <= before:
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.005)


@contextlib.contextmanager
def frozen(process):
    """Yields it and its descendants. It is stopped meanwhile, so that it cannot finish first."""
    family = [psutil.Process(process.pid)]
    family[0].suspend()
    try:
        family += family[0].children(recursive=True)
        yield family
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            family[0].resume()


def listening(pid):
    sockets = []
    with contextlib.suppress(psutil.NoSuchProcess):
        for member in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with contextlib.suppress(psutil.Error):  # it has ended meanwhile
                sockets += member.net_connections("tcp")
    return {socket.laddr.ip.removeprefix("::ffff:") for socket in sockets if socket.status == psutil.CONN_LISTEN}


def backwards(ranker):
    """One that lists the worst first."""
    return replace(ranker, weights=[-ranker.weights[0]])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextlib.contextmanager
def server(command, env, folder, port=None):
    """Yields its process and the free port that it is given last, once it listens there."""
    port = port or free_port()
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


def assert_same_results(project, published):
    for table, order in {
        "user_item_edges": ["user_id", "item_id"],
        "location_item_ratings": ["location_id", "item_id"],
    }.items():
        assert_frame_equal(*(each.table(table).sort_values(order, ignore_index=True) for each in (project, published)))
    assert_frame_equal(*(each.lists(FIRST).drop(columns="model_id") for each in (project, published)), atol=1e-3)
