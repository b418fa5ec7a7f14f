"""Each user's exact top n over all items by one signal, with the filters applied before the cut."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from scipy import sparse

from ra_ngcf.core import earth, heap
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.sparse import parts

TILE_SCORES = 2**21  # held at once, which keeps them in the cache between the product and the scan
STRIDE = 64

Found = tuple[Array, Array]  # [users, n] items and scores, best first, padded with item −1


class ItemFilter(NamedTuple):
    """Which items each user may be given."""

    offsets: Array  # with `barred`: each user's sorted items that they may not
    barred: Array
    allowed: Array  # [items]
    homes: Array  # [users, 3]; NaN for a user with no distance limit
    positions: Array  # [items, 3]
    squared_chord: float

    @classmethod
    def of(
        cls,
        barred: sparse.csr_array,
        allowed: Array | None = None,
        within: tuple[Array, Array, float] | None = None,
    ) -> ItemFilter:
        """`within` is the users' positions, the items', and the most km between them."""
        users, items = barred.shape
        homes, positions, km = within or (np.full((users, 3), np.nan), np.zeros((0, 3)), 0.0)
        allowed = np.ones(items, bool) if allowed is None else allowed
        offsets, columns = barred.indptr.astype(np.int32), barred.indices.astype(np.int32)
        return cls(offsets, columns, allowed, homes, positions, earth.chord_km(km) ** 2)

    def among(self, users: Array) -> ItemFilter:
        barred = self._barred_matrix()[users]
        return self._replace(offsets=barred.indptr, barred=barred.indices, homes=self.homes[users])

    def only(self, allowed: Array) -> ItemFilter:
        return self._replace(allowed=self.allowed & allowed)

    def without(self, more: sparse.csr_array) -> ItemFilter:
        """`more` is [users, items], above 0 where an item is barred too."""
        barred = self._barred_matrix() + more
        barred.sort_indices()
        return self._replace(offsets=barred.indptr.astype(np.int32), barred=barred.indices.astype(np.int32))

    def _barred_matrix(self) -> sparse.csr_array:
        entries = np.ones(len(self.barred), np.float32), self.barred, self.offsets
        return sparse.csr_array(entries, (len(self.homes), len(self.allowed)))


def best_of_tiles(tile: Callable[[slice], Array], bias: Array, item_filter: ItemFilter, size: int) -> Found:
    """By dense scores plus a bias for each item. `tile` gives [users, items] for a slice of the items."""
    users = len(item_filter.homes)
    heaps, width = heap.heaps(users, size), max(STRIDE, TILE_SCORES // max(users, 1) // STRIDE * STRIDE)
    bias = np.where(item_filter.allowed, bias, -np.inf).astype(np.float32)
    for start in range(0, len(bias), width):
        part = slice(start, start + width)
        _scan(heaps, np.ascontiguousarray(tile(part), np.float32), bias[part], start, tuple(item_filter))
    return heap.unpack(heaps)


def best_of_product(left: sparse.csr_array, right: sparse.csr_array, item_filter: ItemFilter, size: int) -> Found:
    """By the entries of `left @ right`."""
    heaps = heap.heaps(left.shape[0], size)
    _multiply(heaps, parts(left), parts(right), tuple(item_filter))
    return heap.unpack(heaps)


def best_in_order(order: Array, scores: Array, item_filter: ItemFilter, size: int, near: tuple | None = None) -> Found:
    """By [items] scores that are the same for every user, which `order` sorts from the highest.

    Given `near`, the users' positions, the items' and a scale in km, a score is divided by 1 + (km / scale)².
    """
    heaps, (homes, positions, km) = (
        heap.heaps(len(item_filter.homes), size),
        near or (item_filter.homes, item_filter.positions, np.inf),
    )
    _walk(heaps, order, scores.astype(np.float32, copy=False), (homes, positions, float(km)), tuple(item_filter))
    return heap.unpack(heaps)


def best_of_rows(matrix: sparse.csr_array, size: int, item_filter: ItemFilter | None = None) -> Found:
    """By its own entries."""
    item_filter = item_filter or ItemFilter.of(sparse.csr_array(matrix.shape))
    return best_of_product(sparse.eye_array(matrix.shape[0], format="csr"), matrix, item_filter, size)


@njit(cache=True, forceinline=True)
def _within_reach(user: int, item: Any, homes: Array, positions: Array, squared_chord: float) -> bool:
    if np.isnan(homes[user, 0]):
        return True
    x, y, z = (
        homes[user, 0] - positions[item, 0],
        homes[user, 1] - positions[item, 1],
        homes[user, 2] - positions[item, 2],
    )
    return x * x + y * y + z * z <= squared_chord


@njit(cache=True, forceinline=True)
def passes(user: Any, item: Any, item_filter: tuple) -> bool:
    offsets, barred, allowed, homes, positions, squared_chord = item_filter
    low, high = offsets[user], offsets[user + 1]
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if barred[middle] < item else (low, middle)
    is_barred = low < offsets[user + 1] and barred[low] == item
    return allowed[item] and not is_barred and _within_reach(user, item, homes, positions, squared_chord)


@njit(nogil=True, cache=True)
def _walk(heaps: Array, order: Array, scores: Array, near: tuple, item_filter: tuple) -> None:
    homes, positions, km = near
    for user in range(len(heaps)):
        best, bar, is_discounted = heaps[user], np.float32(-np.inf), km < np.inf and not np.isnan(homes[user, 0])
        for item in order:
            score = scores[item]
            if score <= bar:
                break
            if is_discounted:
                x, y, z = (
                    homes[user, 0] - positions[item, 0],
                    homes[user, 1] - positions[item, 1],
                    homes[user, 2] - positions[item, 2],
                )
                score = np.float32(score / (1 + (x * x + y * y + z * z) / (km * km)))
            if score > bar and passes(user, item, item_filter):
                heap.push(best, heap.pack(score, item))
                bar = heap.worst_score(best)


@njit(nogil=True, cache=True)
def _scan(heaps: Array, scores: Array, bias: Array, start: int, item_filter: tuple) -> None:
    offsets, barred, _, homes, positions, squared_chord = item_filter
    width = np.uint64(len(bias))
    for user in range(len(heaps)):
        best, row = heaps[user], scores[user]
        for item in barred[offsets[user] : offsets[user + 1]]:
            if 0 <= item - start < len(bias):
                row[item - start] = -np.inf
        bar = heap.worst_score(best)
        for first in range(np.uint64(0), width, np.uint64(STRIDE)):
            last, above = min(first + np.uint64(STRIDE), width), False
            if last - first == STRIDE:  # a fixed length and no branch, so this is a few vector instructions
                for step in range(np.uint64(STRIDE)):
                    above |= row[first + step] + bias[first + step] > bar
                if not above:
                    continue
            for at in range(first, last):
                score, item = row[at] + bias[at], start + np.int64(at)
                if score > bar and _within_reach(user, item, homes, positions, squared_chord):
                    heap.push(best, heap.pack(score, item))
                    bar = heap.worst_score(best)


@njit(nogil=True, cache=True)
def _multiply(heaps: Array, left: tuple, right: tuple, item_filter: tuple) -> None:
    (left_offsets, sources, weights), (right_offsets, targets, values) = left, right
    offsets, barred, allowed, homes, positions, squared_chord = item_filter
    sums, touched = np.zeros(len(allowed), np.float32), np.empty(len(allowed) + 1, np.uint32)
    marked = np.zeros(len(allowed), np.uint8)
    for user in range(len(heaps)):
        best, found = heaps[user], np.uint64(0)
        own = barred[offsets[user] : offsets[user + 1]]
        for item in own:
            marked[item] = 1  # as if touched already, so never listed
        for at in range(left_offsets[user], left_offsets[user + 1]):
            weight, start, stop = weights[at], right_offsets[sources[at]], right_offsets[sources[at] + 1]
            for entry in range(np.uint64(start), np.uint64(stop)):
                item = targets[entry]
                touched[found] = item
                found += np.uint64(1 - marked[item])
                marked[item] = 1
                sums[item] += weight * values[entry]
        for item in touched[:found]:
            key = heap.pack(sums[item], item)
            sums[item], marked[item] = 0, 0
            if key > best[0] and allowed[item] and _within_reach(user, item, homes, positions, squared_chord):
                heap.push(best, key)
        for item in own:
            sums[item], marked[item] = 0, 0
