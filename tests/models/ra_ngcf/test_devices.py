"""What is decided about GPUs, on described hardware; and a step on torch's meta device, which holds no data."""

import shutil
import subprocess
import threading
import tracemalloc
from types import SimpleNamespace

import pytest
import torch
from pyspark.resource import ResourceInformation
from torch.overrides import TorchFunctionMode

from ra_ngcf.config.settings import GraphModel, Train
from ra_ngcf.errors import UserError
from ra_ngcf.lake.folder import Folder
from ra_ngcf.models.ra_ngcf import resources
from ra_ngcf.models.ra_ngcf.checkpoints import Checkpoints
from ra_ngcf.models.ra_ngcf.devices import Card, Gpus
from ra_ngcf.models.ra_ngcf.loop import Trainer
from ra_ngcf.models.ra_ngcf.workers import WorkerGroup
from ra_ngcf.stages.launch import assigned_gpu
from tests.models.ra_ngcf.graphs import random_graph
from tests.projects import ROOT

BUILT_FOR = ["sm_75", "sm_80", "sm_90", "sm_120", "compute_120"]


def host(*capabilities, cuda="13.0", complaint=""):
    return Gpus(
        True, [Card("card", each, f"GPU-{n}") for n, each in enumerate(capabilities)], cuda, BUILT_FOR, complaint
    )


class HostTensors(TorchFunctionMode):
    """Notes each operation that takes a tensor in host memory, which on a GPU would be a copy and a wait."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.seen += [function for each in args if isinstance(each, torch.Tensor) and each.is_cpu]
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("loss", ["softmax", "bpr"])
def test_a_step_stays_on_the_device(loss):
    """Reading a meta tensor on the host raises."""

    def host_bytes(users):
        settings = Train(loss=loss, negatives=8, batch_size=users, precision="bfloat16")
        trainer = Trainer(
            random_graph(users, 20, 2), GraphModel(dropout=0.1), settings, 0, WorkerGroup(device=torch.device("meta"))
        )
        losses = trainer.objective.epoch(0)
        trainer.step(next(losses))  # the epoch's batches go up before its first step
        tracemalloc.start()
        with HostTensors() as host_tensors:
            trainer.step(next(losses))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert host_tensors.seen == []
        return peak

    assert host_bytes(100) + 20_000 > host_bytes(50_000)  # under half a byte a node


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (9, 0), (13, 1)])
def test_a_card_that_torch_has_kernels_for_is_used(capability, capsys):
    assert WorkerGroup().on(host(capability), "auto", 0).device == torch.device("cuda", 0)
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("gpus", "cause"),
    [
        (host((7, 0)), "no kernels for the card (compute capability 7.0)"),
        (host((10, 0)), "no kernels"),
        (host(complaint="CUDA initialization: The NVIDIA driver on your system is too old"), "driver is too old"),
        (host(cuda=None), "built without CUDA"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_never_passed_over_in_silence(gpus, cause, capsys):
    assert WorkerGroup().on(gpus, "auto", 0).device.type == "cpu"
    assert cause in capsys.readouterr().err
    with pytest.raises(UserError) as raised:
        WorkerGroup().on(gpus, "cuda", 0)
    assert cause in str(raised.value)


@pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU works")
def test_status_says_why_a_gpu_cannot_be_used(tmp_path, monkeypatch, capsys):
    from ra_ngcf.stages.status import status

    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    status(None)
    assert "cannot be used, as " in capsys.readouterr().out


@pytest.mark.parametrize(
    ("cards", "nccl", "expected"),
    [(("a", "b"), 1, True), (("a", "a"), 1, False), (("a", None), 1, False), (("a", "b"), 0, False)],
)
def test_nccl_is_only_for_workers_with_a_card_each(cards, nccl, expected):
    assert WorkerGroup(0, 2, horovod=SimpleNamespace(nccl_built=lambda: nccl), cards=cards).sums_on_cards == expected


def test_a_worker_takes_the_gpu_that_spark_assigned():
    from horovod.spark.task import task_info

    assert assigned_gpu() is None
    task_info.set_resources({"gpu": ResourceInformation("gpu", ["2"])})
    try:
        assert WorkerGroup().on(host(*[(9, 0)] * 4), "auto", assigned_gpu()).cards == ("GPU-2",)
    finally:
        task_info.set_resources({})


def test_the_memory_check_counts_scores_and_the_host_and_not_torchs_cache(monkeypatch):
    assert resources.needed(0, 0, GraphModel(), "cuda", 2).card > 2.7e9
    wanted = resources.needed(5_000_000, 100_000_000, GraphModel(), "cuda", 2)
    assert resources.shortfall(wanted, resources.Memory(80e9, 64e9)) is None
    assert "host memory" in resources.shortfall(wanted, resources.Memory(80e9, 8e9))
    assert "GPU memory" in resources.shortfall(wanted, resources.Memory(16e9, 64e9))
    for name, value in {"mem_get_info": (10, 80), "memory_reserved": 30, "memory_allocated": 1}.items():
        monkeypatch.setattr(torch.cuda, name, lambda _, value=value: value)
    assert resources.free(WorkerGroup(0, 2, device=torch.device("cuda"), cards=("a", "a"))).card == 10 / 2 + 29


def test_training_goes_on_while_a_checkpoint_is_written(tmp_path):
    class SlowFolder(Folder):
        def __truediv__(self, name):
            return SlowFolder(f"{self}/{name}")

        def write_arrays(self, name, arrays):
            assert released.wait(20)
            super().write_arrays(name, arrays)

    def trainer():
        return Trainer(random_graph(), GraphModel(), Train(checkpoint_seconds=0), 0, WorkerGroup())

    released, first, second = threading.Event(), trainer(), trainer()
    checkpoints = Checkpoints(SlowFolder(str(tmp_path)), first)
    first.fit(1, None, checkpoints.after_epoch)
    saved = first.network.vectors.clone()
    first.train_epoch(1)
    assert not Checkpoints(Folder(str(tmp_path)), second).restore()
    released.set()
    checkpoints.complete()
    assert Checkpoints(Folder(str(tmp_path)), second).restore()
    assert torch.equal(second.network.vectors, saved)


@pytest.mark.parametrize(
    ("programs", "found", "warns"),
    [
        (["path/nvidia-smi", "cuda/bin/nvcc"], "cuda/bin/nvcc", False),
        (["path/nvidia-smi", "path/nvcc"], "path/nvcc", False),
        (["path/nvidia-smi", "cuda/bin/nvprof"], "", True),
        (["path/nvcc"], "", False),
    ],
)
def test_set_up_finds_nvcc_off_the_path_or_says_that_nccl_is_left_out(tmp_path, programs, found, warns):
    for program in (tmp_path / name for name in programs):
        program.parent.mkdir(parents=True, exist_ok=True)
        program.symlink_to(shutil.copy(shutil.which("true"), f"{program}-real"))
    (tmp_path / "path/readlink").symlink_to(shutil.which("readlink"))
    env = {"PATH": str(tmp_path / "path"), "CUDA_HOME": str(tmp_path / "cuda")}
    done = subprocess.run([ROOT / "infra/setup/nvcc.sh"], env=env, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == (found and f"{tmp_path / found}-real")
    assert ("without NCCL" in done.stderr) == warns
