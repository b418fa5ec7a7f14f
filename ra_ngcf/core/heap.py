"""The best n of a stream of scored items, for kernels.

A score and its item are packed into one integer, so that a plain comparison orders by score and then by lowest item:
ties break the same way everywhere. The best so far are a heap with the worst on top.
"""

from typing import Any

import numpy as np
from numba import njit

from ra_ngcf.core.arrays import Array

EMPTY = np.iinfo(np.int64).min
LOW_BITS = 0x7FFFFFFF


def heaps(rows: int, size: int) -> Array:
    return np.full((rows, size), EMPTY)


@njit(cache=True, forceinline=True)
def pack(score: Any, item: Any) -> int:
    bits = np.int64(np.float32(score).view(np.int32))
    return int(((bits ^ ((bits >> 31) & LOW_BITS)) << 32) | (LOW_BITS - item))


@njit(cache=True, forceinline=True)
def worst_score(heap: Array) -> np.float32:
    """What a score must reach to enter."""
    bits = heap[0] >> 32
    return np.float32(-np.inf) if heap[0] == EMPTY else np.int32(bits ^ ((bits >> 31) & LOW_BITS)).view(np.float32)


@njit(nogil=True, cache=True)
def push(heap: Array, key: int) -> None:
    """Put a key that is above `heap[0]` in its place."""
    size, at, child = np.uint64(len(heap)), np.uint64(0), np.uint64(1)  # unsigned indices need no check for wrapping
    one = np.uint64(1)
    while child < size:
        child += np.uint64(heap[min(child + one, size - one)] < heap[child])
        if heap[child] >= key:
            break
        heap[at] = heap[child]
        at, child = child, child + child + one
    heap[at] = key


@njit(nogil=True, cache=True)
def select(result: Array, keys: Array) -> None:
    """Fill `result` with the best of distinct keys that are all at hand, which is quicker than pushing each.

    Quickselect, with a partition that has no branch to mispredict.
    """
    size, one = np.uint64(min(len(result), len(keys))), np.uint64(1)
    low, high = np.uint64(0), np.uint64(len(keys))
    while low < size < high:
        middle, last, split = (low + high) >> one, high - one, low
        pivot, keys[middle] = keys[middle], keys[last]
        for at in range(low, last):
            key = keys[at]
            keys[at], keys[split] = keys[split], key
            split += np.uint64(key > pivot)
        keys[last], keys[split] = keys[split], pivot
        low, high = (split + one, high) if split < size else (low, split)
    for at in range(size):
        result[at] = keys[at]


def unpack(keys: Array) -> tuple[Array, Array]:
    """Each row's items and scores, best first. Unfilled places have item −1 and score −inf."""
    keys = np.sort(keys, axis=1)[:, ::-1]
    bits, empty = (keys >> 32).astype(np.int32), keys == EMPTY
    scores = (bits ^ ((bits >> 31) & LOW_BITS)).view(np.float32)
    return np.where(empty, -1, LOW_BITS - (keys & LOW_BITS)).astype(np.int32), np.where(empty, -np.inf, scores)
