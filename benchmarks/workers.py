"""Two Horovod workers against one, a thread each, on a generated graph."""

import resource
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from benchmarks.harness import Product, report, watched
from ra_ngcf.core import allocator
from ra_ngcf.data.generate import generate
from ra_ngcf.lake.records import Build

ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def generated(folder, visits, *settings, **sizes):
    generate(Path(folder), visits, **sizes)
    allocator.release()
    (file := Path(folder, "config.yaml")).write_text("interactions: {path: visits.csv}\nitems: {path: shops.csv}")
    return Product(file, *settings)


def scaling():
    with tempfile.TemporaryDirectory() as folder:
        product = generated(folder, 4_550_000, users=200_000, items=20_000)  # repeats leave 3 million edges
        product("build-graph")
        worker = [sys.executable, "-m", "benchmarks.workers", product.file, product.lake.name]
        one = watched(worker, ONE_THREAD)
        two = watched([sys.executable, "-m", "ra_ngcf.models.ra_ngcf.horovodrun", "-np", 2, *worker], ONE_THREAD)
        with ThreadPoolExecutor() as threads:
            halves = list(threads.map(lambda half: watched([*worker, half], ONE_THREAD), (0, 1)))
    apart = max(half["step"] for half in halves)
    return {
        "one worker": one,
        "two workers": two,
        "two halves that exchange nothing": {"step": apart, "times faster": one["step"] / apart},
        "times faster": one["step"] / two["step"],
        "share of the memory": two["GB above idle"] / one["GB above idle"],
    }


def _work(file, lake, half=None):
    """What `train` does for the full view, for three epochs."""
    from ra_ngcf.config import loading
    from ra_ngcf.lake.builds import View
    from ra_ngcf.lake.catalog import Catalog
    from ra_ngcf.models.ra_ngcf import resources, worker_data
    from ra_ngcf.models.ra_ngcf.loop import Trainer
    from ra_ngcf.models.ra_ngcf.workers import WorkerGroup

    config, workers, sent = loading.load(file, [f"lake={lake}"]), WorkerGroup.join("cpu"), []
    view = View(Catalog(config).latest(Build), "full")
    idle = psutil.Process().memory_info().rss
    own, users, edges = worker_data.own_users(view, WorkerGroup(int(half), 2) if half else workers)
    shard = worker_data.load(view, own, True, workers)
    trainer = Trainer(shard.graph, config.model, config.train, 0, workers)
    trainer.train_epoch(0)
    if workers.horovod:
        original = workers.horovod.allreduce_
        workers.horovod.allreduce_ = lambda tensor, **named: sent.append(tensor.nbytes) or original(tensor, **named)
    times, steps = [], trainer.objective.steps
    for epoch in (1, 2):
        start = time.perf_counter()
        loss = trainer.train_epoch(epoch)
        times.append((time.perf_counter() - start) / steps)
    step_bytes = sum(sent) / 2 / steps
    trainer.vectors()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - idle
    peak = max(workers.total([peak * (rank == workers.rank) for rank in range(workers.size)], "peaks"))
    nodes = sum(shard.graph.sizes)
    predicted = resources.needed(nodes, edges, config.model, "cpu", trainer.network.like.element_size()).host
    predicted -= nodes * config.model.dimensions * resources.CHECKPOINT_BYTES  # none is taken here
    if workers.rank == 0:
        memory = {"GB above idle": peak / 1e9, "GB predicted": predicted / 1e9, "MB summed a step": step_bytes / 1e6}
        report(step=min(times), loss=loss, users=users, nodes=shard.graph.sizes, edges=edges, **memory)


if __name__ == "__main__":
    allocator.restart_tuned()
    _work(*sys.argv[1:])
