"""Datasets, timers and processes for the benchmarks."""

import contextlib
import json
import os
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from scipy import sparse

from ra_ngcf.config import loading
from ra_ngcf.core.accuracy import Truth, accuracy
from ra_ngcf.core.sparse import ones
from ra_ngcf.lake.catalog import Catalog

HERE = Path(__file__).parent
DATA = HERE.parents[1] / "shared" / "data"


@dataclass
class Dataset:
    """A shared dataset's given splits, whose ids are whole numbers and serve as rows and columns."""

    name: str

    def __post_init__(self):
        self.rows = pd.read_parquet(DATA / self.name / "interactions.parquet")
        self.shape = (self.rows.user_id.max() + 1, self.rows.item_id.max() + 1)

    def matrix(self, *splits, liked=False):
        rows = self.rows[self.rows.split.isin(splits)]
        rows = rows[rows.rating >= 4] if liked and "rating" in rows else rows
        return ones(rows.user_id.to_numpy(), rows.item_id.to_numpy(), self.shape)

    def judge(self, lists, split):
        """[users, k] of items, against a split's positives."""
        relevant = self.matrix(split, liked=True)
        users = np.flatnonzero(relevant.sum(axis=1))
        truth = Truth(relevant[users], relevant.sum(axis=1)[users])
        found = accuracy(truth.hits(lists[users]), truth.totals, lists.shape[1])
        return {name: round(found[name].mean(), 4) for name in ("recall", "ndcg", "map")}

    def judge_table(self, table, split="test"):
        lists = np.full((self.shape[0], table["rank"].max()), -1)
        lists[table.user_id.astype(int), table["rank"] - 1] = table.item_id.astype(int)
        return self.judge(lists, split)


class Product:
    """The installed command, on a config and a lake of its own."""

    def __init__(self, config, *settings):
        self.lake = tempfile.TemporaryDirectory()
        self.file = HERE / "conf" / f"{config}.yaml" if isinstance(config, str) else config
        self.settings = [f"lake={self.lake.name}", *settings]
        self.config = loading.load(self.file, self.settings)

    def __call__(self, *words, settings=(), env=None):
        sets = [word for setting in (*self.settings, *settings) for word in ("--set", setting)]
        return watched([sys.executable, "-m", "ra_ngcf", *words, "--config", self.file, *sets], env)

    @property
    def catalog(self):
        return Catalog(self.config)

    def lists(self):
        return self.catalog.lake.read("recommendations").to_pandas()


# Train and validation rows, without the split column: what a user would have.
WITHOUT_TEST = ("interactions.where=split != 'test'", "interactions.columns.split=null")


def watched(command, env=None):
    """Runs a command. Returns its seconds, its processes' peak memory together, and the JSON that it printed last."""
    with tempfile.TemporaryFile("w+") as output:
        start, peak, python = time.perf_counter(), 0, 0
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=output, env=os.environ | (env or {}))
        while process.poll() is None:
            pythons, jvm = _memory(process)
            peak, python = max(peak, jvm + sum(pythons)), max([python, *pythons])
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(0.25)
        seconds = time.perf_counter() - start
        output.seek(0)
        lines = output.read().splitlines()
    if process.returncode:
        raise RuntimeError("\n".join(lines[-30:]))
    printed = [json.loads(line.partition("FIGURES ")[2]) for line in lines if "FIGURES " in line]
    return {
        "seconds": round(seconds, 2),
        "peak GB": round(peak / 1e9, 2),
        "largest Python GB": round(python / 1e9, 2),
    } | (printed[-1] if printed else {})


def _memory(process):
    """Of each Python, and of the JVM. A process that the JVM is starting shows the JVM's pages, which count once."""
    pythons, jvm = [], 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for each in [process, *process.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                program, size = Path(each.exe()).name, each.memory_info().rss
                pythons += [size] if "python" in program else []
                jvm = max(jvm, size) if program == "java" else jvm
    return pythons, jvm


def peer(environment, script, *arguments, matrices=(), env=None):
    """Runs benchmarks/peers/SCRIPT in the peers' environment, in a folder with the matrices as 0.npz, 1.npz, ..."""
    with tempfile.TemporaryDirectory() as folder:
        for number, matrix in enumerate(matrices):
            sparse.save_npz(f"{folder}/{number}.npz", sparse.csr_matrix(matrix), compressed=False)
        python = HERE.parent / ".venv-peers" / environment / "bin" / "python"
        figures = watched([python, HERE / "peers" / script, folder, *arguments], env)
        return figures | {file.stem: np.load(file) for file in Path(folder).glob("*.npy")}


def report(**figures):
    """From a process under `watched`."""
    print("FIGURES", json.dumps(figures), flush=True)


def fastest(work, repeats=3):
    """Seconds, after one run to warm up."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return round(min(times), 4)
