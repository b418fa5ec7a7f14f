"""These need only torch and arrays: no Java, no lake. Two workers also need Horovod."""

import importlib.util
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from ra_ngcf.config.settings import GraphModel, Train
from ra_ngcf.core.accuracy import Truth
from ra_ngcf.models.ra_ngcf.loop import Trainer, Validation
from ra_ngcf.models.ra_ngcf.workers import WorkerGroup
from tests.models.ra_ngcf.graphs import random_graph

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


def trained(workers, **settings):
    """Three epochs' losses, then the validation recall."""
    whole = random_graph(300, 80, levels=2)
    own = slice(workers.rank, None, workers.size)
    graph = replace(whole, user_keys=whole.user_keys[own], visits=whole.visits[own], workers=workers.size)
    trainer = Trainer(
        graph,
        GraphModel(slope=0.2, dropout=0.1),
        Train(**{"precision": "float32", "batch_size": 1024} | settings),
        0,
        workers,
    )
    losses = [trainer.train_epoch(epoch) for epoch in range(3)]
    truth = Truth(graph.visits, np.diff(graph.visits.indptr))
    return [*losses, trainer.validate(Validation(np.arange(graph.sizes[0]), truth, graph.visits * 0))["recall"]]


@pytest.mark.parametrize("device", DEVICES[1:])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("loss", ["softmax", "bpr"])
def test_a_gpu_follows_the_cpu(device, precision, loss):
    found, expected = (
        trained(WorkerGroup.join(device), loss=loss, precision=precision),
        trained(WorkerGroup(), loss=loss),
    )
    np.testing.assert_allclose(found, expected, rtol=2e-3 if precision == "float32" else 5e-2)


@pytest.mark.skipif(not importlib.util.find_spec("horovod"), reason="no Horovod")
@pytest.mark.parametrize("device", DEVICES)
def test_two_workers_follow_one(device, tmp_path):
    """With one card they share it, and sum through host memory. With two, by NCCL where Horovod has it."""
    launcher = [sys.executable, "-m", "ra_ngcf.models.ra_ngcf.horovodrun", "-np", "2"]
    subprocess.run(
        [*launcher, sys.executable, "-m", "tests.models.ra_ngcf.test_gpu", device, tmp_path / "found.npy"],
        check=True,
        timeout=120,
    )
    np.testing.assert_allclose(
        np.load(tmp_path / "found.npy"), trained(WorkerGroup.join(device), loss="bpr"), rtol=2e-3
    )


if __name__ == "__main__":
    workers = WorkerGroup.join(sys.argv[1])
    found = trained(workers, loss="bpr")
    if workers.rank == 0:
        np.save(sys.argv[2], found)
