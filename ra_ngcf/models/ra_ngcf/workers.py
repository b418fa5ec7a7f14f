"""The workers of one training job, and the sums that they share."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ra_ngcf.config.settings import Train
from ra_ngcf.core.arrays import Array
from ra_ngcf.errors import UserError


@dataclass(frozen=True)
class WorkerGroup:
    """One worker's view of the job. Every collective has a name, so that workers cannot pair them wrongly."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1
    horovod: Any = None

    @classmethod
    def join(cls) -> "WorkerGroup":
        """The group of whichever Horovod launcher started this process; with none, a group of one."""
        if "HOROVOD_RANK" not in os.environ:
            return cls()
        # Milliseconds between Horovod's rounds. Short ones cut each sum's delay, but take 15% of a core that trains.
        os.environ.setdefault("HOROVOD_CYCLE_TIME", "0.1" if torch.cuda.is_available() else "2")
        import horovod.torch as hvd

        hvd.init()
        if "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(max(1, torch.get_num_threads() // hvd.local_size()))
        return cls(hvd.rank(), hvd.size(), hvd.local_rank(), hvd.local_size(), hvd)

    def add_up(self, tensor: Tensor, name: str) -> Tensor:
        """Replace a tensor with its sum over the workers."""
        if self.size > 1:
            # Horovod has no bfloat16, and without NCCL it needs host memory.
            device = tensor.device if self.horovod.nccl_built() else "cpu"
            sent = tensor.to(device, torch.float32 if tensor.dtype == torch.bfloat16 else tensor.dtype)
            tensor.copy_(self.horovod.allreduce_(sent, name=name, op=self.horovod.Sum))
        return tensor

    def total(self, values: Any, name: str) -> Array:
        """The sum of some numbers over the workers."""
        return self.add_up(torch.from_numpy(np.array(values, np.float64, ndmin=1)), name).numpy()

    def first(self, value: Any, name: str) -> Any:
        """The first worker's value, on all of them."""
        return self.horovod.broadcast_object(value, 0, name) if self.size > 1 else value

    def activations(self, settings: Train) -> Tensor:
        """An empty tensor on this worker's device, in the precision that it computes in."""
        if settings.device == "cuda" and not torch.cuda.is_available():
            raise UserError("train.device is cuda, but torch finds no GPU. Set train.device: auto.")
        if settings.device != "cpu" and torch.cuda.is_available():
            device = torch.device("cuda", self.local_rank % torch.cuda.device_count())
            torch.cuda.set_device(device)
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            device, native = torch.device("cpu"), torch.cpu._is_avx512_bf16_supported()
        halved = settings.precision == "bfloat16" or (settings.precision == "auto" and native)
        return torch.empty(0, device=device, dtype=torch.bfloat16 if halved else torch.float32)
