"""RA-NGCF, and the baselines that are parts of it: NGCF, LightGCN, MF and NeuMF."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from ra_ngcf.config.settings import GraphModel
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.hashing import scramble
from ra_ngcf.models.ra_ngcf.graph import Graph, operator, region_mean
from ra_ngcf.models.ra_ngcf.layer import aggregate
from ra_ngcf.models.ra_ngcf.products import SparseMatrix
from ra_ngcf.models.ra_ngcf.rows import normalize, pick
from ra_ngcf.models.ra_ngcf.scores import neumf_scores

TOWER = (32, 16)  # NeuMF's hidden layers
MASK_BITS = 12  # 4,096 dropout masks are drawn once; each node takes one at random in each layer of each step


class Network(nn.Module):
    """Node vectors in, final user and item vectors out.

    `like` gives the device and the precision of activations. `add_up(tensor, name)` sums in place over the workers.
    """

    def __init__(
        self, graph: Graph, settings: GraphModel, seed: int, like: Tensor, add_up: Callable[[Tensor, str], object]
    ) -> None:
        super().__init__()
        self.settings, self.seed, self.like, self.add_up, self.workers = settings, seed, like, add_up, graph.workers
        self.users, self.items, self.regions = graph.sizes
        keys = np.concatenate([scramble(graph.user_keys), np.arange(self.items + self.regions, dtype=np.uint64)])
        self.random_bits = torch.from_numpy(scramble(seed, keys).view(np.int64)).to(like.device)
        size, generator = settings.dimensions, torch.Generator().manual_seed(seed)

        width = 2 * size if settings.kind == "neumf" else size
        bound = math.sqrt(6 / (self.items + width)) if settings.initialisation == "xavier" else 0.1
        self.vectors = nn.Parameter(_uniform(keys, width, seed).mul_(bound))  # equations 1 to 3
        self.weights = nn.ParameterList(_initial_weights(settings, generator))
        self.to(like.device)

        self.depth = 0 if settings.kind in ("mf", "neumf") else settings.layers
        self.operator = SparseMatrix(operator(graph, settings.operator), like) if self.depth else None
        self.region_mean = SparseMatrix(region_mean(graph), like)
        self.regionless = torch.from_numpy(np.diff(graph.regions.indptr) == 0).to(like)[:, None]
        kept = torch.rand(2**MASK_BITS, size, generator=generator) >= settings.dropout
        self.masks = (kept / (1 - settings.dropout)).to(like)

    def forward(self, users: Tensor, items: Tensor | None = None, step: int | None = None) -> tuple[Tensor, Tensor]:
        """The final vectors of these users and items (default: all). Dropout is on where a `step` is given."""
        shared = torch.arange(self.items + self.regions, device=users.device)
        shared = shared if items is None else torch.cat([items, shared[self.items :]])
        final = self._propagate(torch.cat([users, self.users + shared]), step)
        user_vectors, item_vectors, region_vectors = final.split([len(users), len(shared) - self.regions, self.regions])
        if self.settings.kind == "neumf":
            return self._first_tower_layer(user_vectors, item_vectors)
        return user_vectors, self._fuse(item_vectors, region_vectors, items)

    @property
    def tower(self) -> list[Tensor]:
        """What NeuMF scores with beside the vectors. Empty for the other models."""
        return [weight.to(self.like) for weight in self.weights[4:]] if self.settings.kind == "neumf" else []

    def scores(self, users: Tensor, items: Tensor) -> Tensor:
        """Equation 14, pair by pair."""
        return neumf_scores(users, items, self.tower) if self.tower else torch.linalg.vecdot(users, items)

    def _propagate(self, rows: Tensor, step: int | None) -> Tensor:
        """The rows' vectors of every layer, concatenated (equations 10 to 12); for LightGCN, averaged."""
        nodes, bits, outputs = self.vectors.to(self.like), self.random_bits, []
        for layer in range(self.depth):
            nodes, picked = pick(nodes, rows)
            outputs.append(picked)
            messages = self._messages(nodes, layer)
            if layer == self.depth - 1:  # nothing reads the other rows of the last layer
                nodes, messages, bits = picked, messages.index_select(0, rows), bits.index_select(0, rows)
            nodes = messages if self.settings.kind == "lightgcn" else self._layer(nodes, messages, layer, bits, step)
        outputs.append(nodes if self.depth else nodes.index_select(0, rows))
        if self.settings.kind == "lightgcn":
            return torch.stack(outputs).mean(0)
        return torch.cat([outputs[0], *map(normalize, outputs[1:])], dim=1)

    def _layer(self, nodes: Tensor, messages: Tensor, layer: int, bits: Tensor, step: int | None) -> Tensor:
        dropout = None
        if step is not None and self.settings.dropout:
            odd = int(scramble(self.seed, step, layer).view(np.int64)[0]) | 1  # multiply-shift hashing, on the device
            dropout = self.masks.index_select(0, (bits * odd >> 64 - MASK_BITS) + 2 ** (MASK_BITS - 1))
        return aggregate(nodes, messages, self.weights[layer].to(self.like), self.settings.slope, dropout)

    def _messages(self, nodes: Tensor, layer: int) -> Tensor:
        def exchange(rows: Tensor, direction: str) -> None:
            self.add_up(rows[self.users : self.users + self.items], f"layer {layer} {direction}")

        assert self.operator
        return self.operator(nodes, exchange if self.workers > 1 else None)

    def _fuse(self, item_vectors: Tensor, region_vectors: Tensor, items: Tensor | None) -> Tensor:
        """Equation 13. An item with no region stays as it is."""
        fusion, weight = self.settings.fusion, self.settings.fusion_weight
        if fusion == "none" or not self.regions:
            return item_vectors
        own = self.region_mean(region_vectors)
        own = own + self.regionless if fusion == "multiply" else own
        own = own if items is None else own.index_select(0, items)
        if fusion == "multiply":
            return item_vectors * own
        return item_vectors.add(own, alpha=weight if fusion == "add" else -weight)

    def _first_tower_layer(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """NeuMF's first layer is linear in each side, so it is applied once to a vector, not once to a pair."""
        product_weights, from_user, from_item, bias = (weight.to(self.like) for weight in self.weights[:4])
        (user_dot, user_deep), (item_dot, item_deep) = users.chunk(2, dim=1), items.chunk(2, dim=1)
        return (
            torch.cat([user_dot * product_weights, user_deep @ from_user + bias], dim=1),
            torch.cat([item_dot, item_deep @ from_item], dim=1),
        )


def _uniform(keys: Array, width: int, seed: int) -> Tensor:
    """[keys, width] in (−1, 1), the same for a node whichever worker holds it."""
    values = torch.empty(len(keys), width)
    for start in range(0, len(keys), 2048):
        bits = scramble(seed, keys[start : start + 2048, None], np.arange(width))
        values[start : start + 2048] = torch.from_numpy(bits.view(np.int64) / 2.0**63)
    return values


def _initial_weights(settings: GraphModel, generator: torch.Generator) -> list[Tensor]:
    def xavier(*shape: int) -> Tensor:
        return nn.init.xavier_uniform_(torch.empty(shape), generator=generator)

    size, (first, second) = settings.dimensions, TOWER
    if settings.kind == "neumf":
        sides = [torch.ones(size), xavier(size, first), xavier(size, first), torch.zeros(first)]
        return [*sides, xavier(first, second), torch.zeros(second), xavier(1, second)[0]]
    if settings.kind in ("mf", "lightgcn"):
        return []
    if settings.initialisation == "xavier":
        return [torch.stack([xavier(size, size) for _ in range(3)]) for _ in range(settings.layers)]
    # The messages, plus half of the node itself.
    return [torch.eye(size) * torch.tensor([1, 0, 0.5])[:, None, None] for _ in range(settings.layers)]
