"""The memory that a worker needs, on its device and on its host. docs/training.md derives it."""

from dataclasses import dataclass

import psutil
import torch
from torch import Tensor

from ra_ngcf.config.settings import GraphModel
from ra_ngcf.core.machine import memory_limit
from ra_ngcf.errors import UserError
from ra_ngcf.models.ra_ngcf.scores import scores_at_once
from ra_ngcf.models.ra_ngcf.workers import WorkerGroup

LIBRARY_BYTES = 260_000_000
SCORE_BYTES = 10  # in validation: a score, its copy with the bias, and top-k's own
EDGE_BYTES = 90
CHECKPOINT_BYTES = 16  # of each parameter, copied for the thread that writes them


@dataclass(frozen=True)
class Memory:
    """Bytes above the idle process. Where the device is the CPU, all of it is the host's."""

    card: int
    host: int


def needed(nodes: int, edges: int, model: GraphModel, device: str, activation_bytes: int) -> Memory:
    """One worker's peak, from its own nodes and edges."""
    layers, parameters = 0 if model.kind in ("mf", "neumf") else model.layers, nodes * model.dimensions
    graph = edges * EDGE_BYTES + LIBRARY_BYTES
    step = parameters * (5 * 4 + (6 * layers + 8) * activation_bytes) + scores_at_once(device) * SCORE_BYTES
    if device == "cpu":
        return Memory(0, graph + step + parameters * CHECKPOINT_BYTES)
    final_vectors = parameters * (layers + 1) * 4
    return Memory(graph + step, graph + max(parameters * CHECKPOINT_BYTES, final_vectors))


def free(workers: WorkerGroup) -> Memory:
    """This worker's share. What torch has cached on the card is free to it."""
    card, device = 0, workers.device
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        card = torch.cuda.mem_get_info(device)[0] // workers.cards.count(workers.cards[workers.rank]) + cached
    return Memory(card, _host_memory() // workers.local_size)


def shortfall(wanted: Memory, there: Memory) -> str | None:
    for name, needs, has in (("GPU", wanted.card, there.card), ("host", wanted.host, there.host)):
        if needs > has:
            return f"about {needs / 1e9:.1f} GB of {name} memory for each worker, and {has / 1e9:.1f} GB is free"
    return None


def refuse_if_too_large(nodes: int, edges: int, model: GraphModel, like: Tensor, workers: WorkerGroup) -> None:
    own = shortfall(needed(nodes, edges, model, like.device.type, like.element_size()), free(workers))
    if workers.total(own is not None, "memory")[0]:
        raise UserError(
            f"Training needs {own or 'more memory than another of the workers has'}. "
            "Add workers on more hosts or GPUs, or lower model.dimensions or model.layers."
        )


def _host_memory() -> int:
    return min(psutil.virtual_memory().available + psutil.Process().memory_info().rss, memory_limit())
