"""`python -m benchmarks.gpu`: the GPU tests, and then the training table of docs/benchmarks.md.

It needs no Java, no data and no download, and takes a few minutes. `--device cpu` runs it at its smallest size.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch

from ra_ngcf.config.settings import GraphModel, Train
from ra_ngcf.core.arrays import index_in
from ra_ngcf.core.sparse import ones
from ra_ngcf.data.generate import tables
from ra_ngcf.errors import reported
from ra_ngcf.models.ra_ngcf import resources
from ra_ngcf.models.ra_ngcf.graph import Graph
from ra_ngcf.models.ra_ngcf.loop import Trainer
from ra_ngcf.models.ra_ngcf.workers import WorkerGroup

ROOT = Path(__file__).parents[1]
VISITS = {"cpu": [1_000_000], "cuda": [1_000_000, 10_000_000, 50_000_000]}
CELLS_A_DEGREE = (222, 56, 14)  # about the default grid's


def generated_graph(visits):
    log, shops = tables(visits)
    users = log["user_id"].combine_chunks().dictionary_encode()
    shape = len(users.dictionary), len(shops)
    matrix = ones(users.indices.to_numpy(), index_in(log["item_id"], shops["item_id"]), shape).minimum(1)
    items = np.flatnonzero(matrix.sum(axis=0))
    points = np.column_stack([shops["latitude"], shops["longitude"]])[items]
    cells = np.vstack([np.insert(points * per_degree // 1, 0, per_degree, axis=1) for per_degree in CELLS_A_DEGREE])
    regions = np.unique(cells, axis=0, return_inverse=True)[1]
    regions = ones(np.tile(np.arange(len(items)), len(CELLS_A_DEGREE)), regions, (len(items), regions.max() + 1))
    return Graph(np.arange(shape[0]), matrix[:, items], matrix.sum(axis=0)[items], regions)


def row(graph, workers):
    model, device = GraphModel(), workers.device
    like = workers.activations("auto")
    needed = resources.needed(sum(graph.sizes), graph.visits.nnz, model, device.type, like.element_size())
    if resources.shortfall(needed, resources.free(workers)):
        return "too large for this machine | | |"
    trainer, seconds = Trainer(graph, model, Train(), 0, workers), []
    for epoch in range(4):
        start = time.perf_counter()
        loss = trainer.train_epoch(epoch)  # whose result waits for the device
        seconds.append(time.perf_counter() - start)
    memory = f"{torch.cuda.max_memory_allocated() / 1e9:.1f} GB ({needed.card / 1e9:.1f})" if like.is_cuda else ""
    return f"{min(seconds):.3f} s | {loss:.3f} | {memory} |"


def main(device):
    workers = WorkerGroup.join(device)
    pytest = [sys.executable, "-m", "pytest", "-q", "--noconftest"]  # whose fixtures import Delta
    tests = subprocess.run([*pytest, "tests/models/ra_ngcf/test_gpu.py"], cwd=ROOT)
    name = torch.cuda.get_device_name() if device == "cuda" else "CPU"
    print(
        "\n| Device | Users, items, edges | An epoch | Loss after four | GPU peak (by formula) |\n" + "|---" * 5 + "|"
    )
    for visits in VISITS[device]:
        graph = generated_graph(visits)
        print(
            f"| {name} | {graph.sizes[0]:,}, {graph.sizes[1]:,}, {graph.visits.nnz:,} | {row(graph, workers)}",
            flush=True,
        )
    return tests.returncode


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=list(VISITS), default="cuda")
    with reported():
        sys.exit(main(parser.parse_args().device))
