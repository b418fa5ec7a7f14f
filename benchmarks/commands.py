"""Whole commands, as users call them."""

import subprocess
import sys
import tempfile
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
from deltalake import DeltaTable

from benchmarks.harness import DATA, HERE, WITHOUT_TEST, Dataset, Product, watched
from benchmarks.logs import Log
from benchmarks.workers import generated
from ra_ngcf.lake.records import Build, Training

STAGES = ("build-graph", "train", "build-item-models", "evaluate", "score")
RELEASE = "8e7b248"
PLAIN_SPARK = [sys.executable, HERE / "peers" / "plain_spark.py"]


def against_als():
    """From the raw file to a Delta table of lists, beside what a Spark team would write."""
    figures = {}
    for name in ("yelp", "gowalla-geo"):
        data, product = Dataset(name), Product(name, *WITHOUT_TEST)
        ours = product("run") | data.judge_table(product.lists())
        with tempfile.TemporaryDirectory() as table:
            theirs = watched([*PLAIN_SPARK, "als", DATA / name / "interactions.parquet", table])
            figures[name] = {"ours": ours, "Spark ALS": theirs | data.judge_table(DeltaTable(table).to_pandas())}
        print(name, figures[name], flush=True)
    return figures | {"foursquare-us": _log_against_als("foursquare-us")}


def _log_against_als(name):
    """The peer validates on the pairs of the past's last fifth."""
    past, later = Log.read(name).cut()
    pairs = past.visits.sort_values("timestamp").drop_duplicates(["user_id", "item_id"])
    pairs["split"] = np.where(pairs.timestamp < past.visits.timestamp.quantile(0.8), "train", "validation")
    with tempfile.TemporaryDirectory() as folder:
        product = Product(past.write(Path(folder)))
        ours = product("run") | past.judge(product.lists(), later, new=True)
        pairs.drop(columns="timestamp").to_parquet(f"{folder}/pairs.parquet", index=False)
        theirs = watched([*PLAIN_SPARK, "als", f"{folder}/pairs.parquet", f"{folder}/table"])
        lists = DeltaTable(f"{folder}/table").to_pandas()
    return {"ours": ours, "Spark ALS": theirs | past.judge(lists, later, new=True)}


def small_city():
    """All of foursquare-nyc, beside the time that Spark takes to start and copy the file."""
    with tempfile.TemporaryDirectory() as folder:
        ours = Product(Log.read("foursquare-nyc").write(Path(folder)))("run")
        return {"ours": ours, "copy": watched([*PLAIN_SPARK, "copy", f"{folder}/visits.csv", f"{folder}/copy"])}


def fixed_costs():
    """What each stage asks of Spark and Delta, which on small data is its time."""
    from ra_ngcf.spark.session import session
    from ra_ngcf.stages import build_graph, build_item_models, evaluate, launch, score

    stages = (build_graph.build_graph, launch.launch, build_item_models.build_item_models, evaluate.evaluate)
    with tempfile.TemporaryDirectory() as folder:
        config = generated(folder, 100_000, "train.max_epochs=3").config
        context = session(config).sparkContext._jsc.sc()

        def so_far():
            commits = len(list(Path(config.lake).glob("**/_delta_log/*.json")))
            return np.array([context.dagScheduler().numTotalJobs(), context.newShuffleId(), commits])

        figures = {}
        for name, stage in zip(STAGES, (*stages, partial(score.score, day=date.today())), strict=True):
            before = so_far()
            stage(config)
            counts = so_far() - before - (0, 1, 0)  # asking for a shuffle's id takes one
            figures[name] = dict(zip(("Spark jobs", "shuffles", "Delta commits"), counts.tolist(), strict=True))
    return figures


def sizes():
    """Every stage on generated visits, with training held to three epochs a fit."""
    figures = {}
    for visits in (100_000, 1_000_000, 10_000_000):
        with tempfile.TemporaryDirectory() as folder:
            product = generated(folder, visits, "train.max_epochs=3")
            found = {"Spark, CSV to Delta": watched([*PLAIN_SPARK, "copy", f"{folder}/visits.csv", f"{folder}/copy"])}
            found |= {command: product(command) for command in (*STAGES, "run")}
            found["recommend USER"] = product("recommend", "user-1")
            found["recommend --near"] = product("recommend", "--near", "41.88,-87.72")
            facts, fits = (product.catalog.latest(kind).facts for kind in (Build, Training))
            found["an epoch of full"] = min(point["seconds"] for point in fits.fits["full"].curve)
            figures[visits] = {
                "users": facts.all_users,
                "items": facts.items,
                "pairs": facts.rows.used,
            } | found
            print(visits, figures[visits], flush=True)
    return figures


def against_release():
    """10 million generated rows at three epochs a fit, beside the last release and Spark's plain copy."""
    with tempfile.TemporaryDirectory() as folder:
        product, old = generated(folder, 10_000_000, "train.max_epochs=3"), Path(folder, "release")
        copy = watched([*PLAIN_SPARK, "copy", f"{folder}/visits.csv", f"{folder}/copy"])
        ours = {command: product(command) for command in ("build-graph", "run", "score")}
        print(copy, ours, flush=True)
        subprocess.run(["git", "clone", "--quiet", HERE.parent, old], check=True)
        subprocess.run(["git", "-C", old, "checkout", "--quiet", RELEASE], check=True)
        product = Product(product.file, "train.max_epochs=3")
        its_code = {"PYTHONPATH": str(old), "PYTHONSAFEPATH": "1"}
        theirs = {command: product(command, env=its_code) for command in ("run", "score")}
    return {"copy": copy, "ours": ours, RELEASE: theirs}


def scale():
    """The two Spark stages at 10 and 100 million generated rows, and a whole run at 30 million, at one epoch a fit."""
    figures, stages = {}, ("build-graph", "build-item-models")
    for visits, commands in ((10_000_000, stages), (30_000_000, ["run"]), (100_000_000, stages)):
        with tempfile.TemporaryDirectory() as folder:
            product = generated(folder, visits, "train.max_epochs=1")
            figures[visits] = {command: product(command) for command in commands}
            print(visits, figures[visits], flush=True)
    return figures
