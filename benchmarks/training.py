"""Training against RecBole's NGCF: one step like for like, and the time to its best accuracy."""

import itertools
import sys
import time

import numpy as np

from benchmarks.harness import Dataset, Product, fastest, peer, report, watched
from ra_ngcf.core import allocator
from ra_ngcf.lake.records import Training
from ra_ngcf.lake.schemas import SPLITS


def step():
    """NGCF, BPR, 3 × 64, dropout 0.1, batch 2,048 and float32, on gowalla-standard's train rows."""
    data = Dataset("gowalla-standard")
    theirs = peer("recbole", "recbole_ngcf.py", "step", matrices=[data.matrix(split) for split in SPLITS])
    ours = watched([sys.executable, "-m", "benchmarks.training"])
    return {"RecBole": theirs, "ours": ours, "times faster": theirs["step"] / ours["step"]}


def time_to_accuracy():
    """On yelp. RecBole's time is its training steps alone; ours includes our validations."""
    data, product = Dataset("yelp"), Product("yelp")
    theirs = peer("recbole", "recbole_ngcf.py", "fit", matrices=[data.matrix(split) for split in SPLITS])
    product("build-graph")
    whole = product("train")
    product("train", settings=["train.validate_every=1", "train.max_epochs=4", "train.refit=false"])
    curve = product.catalog.latest(Training).facts.fits["holdout"].curve
    passed = next(point for point in curve if point["recall"] > theirs["validation"])
    seconds = sum(point["seconds"] for point in curve[: int(passed["epoch"])])
    return {
        "RecBole": theirs,
        "ours passes it": passed | {"seconds": seconds, "times sooner": theirs["training seconds"] / seconds},
        "ra-ngcf train": whole | {"times faster": theirs["training seconds"] / whole["seconds"]},
    }


def _our_step():
    import torch
    from scipy import sparse

    from ra_ngcf.config.settings import GraphModel, Train
    from ra_ngcf.models.ra_ngcf.graph import Graph
    from ra_ngcf.models.ra_ngcf.loop import Trainer
    from ra_ngcf.models.ra_ngcf.products import dense_product
    from ra_ngcf.models.ra_ngcf.workers import WorkerGroup

    visits = Dataset("gowalla-standard").matrix("train")
    visits = visits[:, np.flatnonzero(visits.sum(axis=0))]
    graph = Graph(np.arange(visits.shape[0]), visits, visits.sum(axis=0), sparse.csr_array((visits.shape[1], 0)))
    model = GraphModel(kind="ngcf", layers=3, initialisation="xavier", slope=0.2, dropout=0.1)
    trainer = Trainer(graph, model, Train(loss="bpr", precision="float32", learning_rate=0.001), 0, WorkerGroup())
    moments = []
    for loss in itertools.islice(trainer.objective.epoch(0), 36):
        trainer.step(loss)
        moments.append(time.perf_counter())

    # The floor: what must be computed and moved, at the best rates that this machine shows.
    nodes, entries, size = sum(graph.sizes), 2 * visits.nnz, 64
    square, rows = torch.randn(1024, 1024), torch.randn(nodes, size)
    flops = 2 * 1024**3 / fastest(lambda: dense_product(square, square), 10)
    copy = torch.empty_like(rows)
    rate = 2 * rows.nbytes / fastest(lambda: [copy.copy_(rows) for _ in range(20)], 10) * 20
    operations = 3 * 3 * 2 * size**2 * (2 * nodes + 3 * 2048)  # three weights; forward, and two gradients
    moved = 6 * (entries * (8 + 4 * size) + rows.nbytes) + 7 * rows.nbytes  # six sparse products, and Adam
    floor = {"GFLOP": operations / 1e9, "GFLOP/s": flops / 1e9, "GB": moved / 1e9, "GB/s": rate / 1e9}
    report(step=float(np.median(np.diff(moments)[5:])), floor=floor | {"seconds": operations / flops + moved / rate})


if __name__ == "__main__":
    allocator.restart_tuned()
    _our_step()
