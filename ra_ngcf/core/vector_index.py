"""Item vectors in cells of like ones, so that a user is multiplied only with the cells that suit them best."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import sparse

from ra_ngcf.core import heap
from ra_ngcf.core.arrays import Array, unit
from ra_ngcf.core.sparse import ones
from ra_ngcf.core.top_k import Found, ItemFilter, passes

ITEMS_A_CELL, SAMPLED_A_CELL, ROUNDS = 128, 24, 6
ITEMS_AT_ONCE = 4096


def cells_of(vectors: Array) -> Array:
    """Each item's, by k-means on the sphere."""
    count = max(1, len(vectors) // ITEMS_A_CELL)
    sample = unit(vectors[np.random.default_rng(0).permutation(len(vectors))[: count * SAMPLED_A_CELL]])
    centres = sample[:count]
    for _ in range(ROUNDS):
        centres = unit(_members(_nearest(sample, centres), count) @ sample)
    return np.unique(_nearest(vectors, centres), return_inverse=True)[1].astype(np.int32)


def _nearest(vectors: Array, centres: Array) -> Array:
    starts = range(0, len(vectors), ITEMS_AT_ONCE)
    return np.concatenate([(vectors[start : start + ITEMS_AT_ONCE] @ centres.T).argmax(axis=1) for start in starts])


def _members(cells: Array, count: int) -> sparse.csr_array:
    return ones(cells, np.arange(len(cells)), (count, len(cells)))


@dataclass(frozen=True)
class VectorIndex:
    vectors: Array  # [items, size], which it does not copy
    bias: Array  # [items]
    offsets: Array  # with `items`: each cell's
    items: Array
    centres: Array  # [cells, size]
    best_bias: Array  # [cells]

    @classmethod
    def of(cls, vectors: Array, bias: Array, cells: Array) -> VectorIndex:
        members = _members(cells, cells.max() + 1)
        centres = (members @ vectors / members.sum(axis=1)[:, None]).astype(np.float32)
        best_bias = np.maximum.reduceat(bias[members.indices], members.indptr[:-1])
        return cls(vectors, bias, members.indptr, members.indices, centres, best_bias)

    def best(self, users: Array, item_filter: ItemFilter, size: int, searched: int) -> Found:
        """Among about `searched` allowed items for each user. That is exact where no more are allowed."""
        allowed = np.add.reduceat(item_filter.allowed[self.items], self.offsets[:-1], dtype=np.int32)
        order = np.argsort(-(users @ self.centres.T + self.best_bias), axis=1)
        counts = allowed[order]
        is_probed = np.zeros(order.shape, bool)
        np.put_along_axis(is_probed, order, (counts.cumsum(axis=1) - counts < searched) & (counts > 0), axis=1)
        heaps, cells = heap.heaps(len(users), size), (self.offsets, self.items, self.vectors, self.bias)
        _search(heaps, users, np.ascontiguousarray(is_probed.T), cells, item_filter.allowed, tuple(item_filter))
        return heap.unpack(heaps)


@njit(nogil=True, cache=True)
def _search(heaps: Array, users: Array, probes: Array, cells: tuple, allowed: Array, item_filter: tuple) -> None:
    offsets, items, vectors, bias = cells
    for cell in range(len(probes)):
        rows = np.flatnonzero(probes[cell])
        if len(rows):
            own = items[offsets[cell] : offsets[cell + 1]]
            own = own[allowed[own]]
            scores, own_bias = np.dot(_rows(users, rows), _rows(vectors, own).T), bias[own]
            for at, user in enumerate(rows):
                best = heaps[user]
                bar = heap.worst_score(best)
                for place in range(len(own)):
                    score = scores[at, place] + own_bias[place]
                    if (
                        score >= bar
                        and heap.pack(score, own[place]) > best[0]
                        and passes(user, own[place], item_filter)
                    ):
                        heap.push(best, heap.pack(score, own[place]))
                        bar = heap.worst_score(best)


@njit(nogil=True, cache=True)
def _rows(matrix: Array, rows: Array) -> Array:
    """`matrix[rows]`, which numba's own indexing copies an element at a time."""
    found = np.empty((len(rows), matrix.shape[1]), np.float32)
    for at, row in enumerate(rows):
        source, target = matrix[row], found[at]
        for column in range(len(source)):
            target[column] = source[column]
    return found
