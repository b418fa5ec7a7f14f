"""The workers of one training job, and the sums that they share."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ra_ngcf.core import console
from ra_ngcf.core.arrays import Array
from ra_ngcf.models.ra_ngcf.devices import Gpus

CPU = torch.device("cpu")


@dataclass(frozen=True)
class WorkerGroup:
    """One worker's view of the job. Every collective has a name, so that workers cannot pair them wrongly."""

    rank: int = 0
    size: int = 1
    local_size: int = 1
    horovod: Any = None
    device: torch.device = CPU
    cards: tuple[str | None, ...] = (None,)  # each worker's GPU, by its UUID

    @classmethod
    def join(cls, wanted: str, assigned_gpu: int | None = None) -> "WorkerGroup":
        """The group of whichever Horovod launcher started this process; with none, a group of one.

        `wanted` is `train.device`. Without an assigned GPU, a worker takes that of its local rank.
        """
        gpus = Gpus(False, [], None, []) if wanted == "cpu" else Gpus.here()
        if "HOROVOD_RANK" not in os.environ:
            return cls().on(gpus, wanted, assigned_gpu or 0)
        # Milliseconds between Horovod's rounds. Short ones cut each sum's delay, but take 15% of a core that trains.
        os.environ.setdefault("HOROVOD_CYCLE_TIME", "0.1" if gpus.cards else "2")
        import horovod.torch as hvd

        hvd.init()
        if "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(max(1, torch.get_num_threads() // hvd.local_size()))
        group = cls(hvd.rank(), hvd.size(), hvd.local_size(), hvd)
        return group.on(gpus, wanted, hvd.local_rank() if assigned_gpu is None else assigned_gpu)

    def on(self, gpus: Gpus, wanted: str, index: int) -> "WorkerGroup":
        card = gpus.choose(wanted, index)
        if problem := gpus.problem(index):
            console.err.print(f"train on the CPU, as {problem}.")
        own = None if card is None else gpus.cards[card].uuid
        cards = self.horovod.allgather_object(own, "cards") if self.size > 1 else [own]
        return replace(self, device=CPU if card is None else torch.device("cuda", card), cards=tuple(cards))

    @property
    def sums_on_cards(self) -> bool:
        """NCCL needs a card for each worker. Otherwise sums go through host memory, by Gloo."""
        return len(set(self.cards) - {None}) == self.size and bool(self.horovod.nccl_built())

    def add_up(self, tensor: Tensor, name: str) -> Tensor:
        """Replace a tensor with its sum over the workers."""
        if self.size > 1:
            kind = torch.float32 if tensor.dtype == torch.bfloat16 else tensor.dtype  # Horovod has no bfloat16
            sent = tensor.to(tensor.device if self.sums_on_cards else CPU, kind)
            tensor.copy_(self.horovod.allreduce_(sent, name=name, op=self.horovod.Sum))
        return tensor

    def total(self, values: Any, name: str) -> Array:
        """The sum of some numbers over the workers."""
        return self.add_up(torch.from_numpy(np.array(values, np.float64, ndmin=1)), name).numpy()

    def first(self, value: Any, name: str) -> Any:
        """The first worker's value, on all of them."""
        return self.horovod.broadcast_object(value, 0, name) if self.size > 1 else value

    def activations(self, precision: str) -> Tensor:
        """An empty tensor on this worker's device, in the precision that it computes in."""
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = torch.cpu._is_avx512_bf16_supported()
        halved = precision == "bfloat16" or (precision == "auto" and native)
        return torch.empty(0, device=self.device, dtype=torch.bfloat16 if halved else torch.float32)
