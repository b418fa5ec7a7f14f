"""What a worker needs of its machine, and the settings that make the most of it."""

import psutil
import torch
from torch import Tensor

from ra_ngcf.config.settings import GraphModel
from ra_ngcf.core.machine import memory_limit
from ra_ngcf.errors import UserError
from ra_ngcf.models.ra_ngcf.workers import WorkerGroup

FIXED_BYTES = 300_000_000  # the libraries' own, and a block of scores


def bytes_needed(nodes: int, edges: int, model: GraphModel, activation_bytes: int) -> int:
    """One worker's peak above the idle process, from its own nodes and edges. docs/training.md derives it."""
    layers = 0 if model.kind in ("mf", "neumf") else model.layers
    return nodes * model.dimensions * (5 * 4 + (6 * layers + 8) * activation_bytes) + edges * 90 + FIXED_BYTES


def refuse_if_too_large(nodes: int, edges: int, model: GraphModel, like: Tensor, workers: WorkerGroup) -> None:
    needed = bytes_needed(nodes, edges, model, like.element_size())
    if like.is_cuda:
        available = torch.cuda.mem_get_info(like.device)[0] // -(-workers.local_size // torch.cuda.device_count())
    else:
        available = _host_memory() // workers.local_size
    if workers.total(needed > available, "memory")[0]:
        raise UserError(
            f"Training needs about {needed / 1e9:.1f} GB for each of {workers.size} worker(s), and "
            f"{available / 1e9:.1f} GB is free on {like.device.type}. "
            "Add workers on more hosts or GPUs, or lower model.dimensions or model.layers."
        )


def _host_memory() -> int:
    return min(psutil.virtual_memory().available + psutil.Process().memory_info().rss, memory_limit())
