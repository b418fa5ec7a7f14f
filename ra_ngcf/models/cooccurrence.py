"""Each item's most similar items, from who has visited both."""

import math
from typing import Any

import numpy as np
from numba import njit
from scipy import sparse, special

from ra_ngcf.core import heap
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.sparse import parts
from ra_ngcf.core.top_k import Found

LLR, NORMALISED = MEASURES = ("llr", "normalised")
USER_POWER, ITEM_POWER = 0.6, 0.35  # how far `normalised` discounts busy users and popular items
# Two items are related, as a reason may say, when this many users share them, that is this many times what their
# popularity and those users' activity would bring about, and chance does that less than once in a thousand.
RELATED_USERS, RELATED_LIFT, RELATED_G2 = 3, 3.0, 10.83


class Cooccurrence:
    """Some users' visits, arranged to count which items go together.

    They must be all of a partition's users who have an item that is asked about. `item_users` and `users` are those
    of the whole partition, where that is larger.
    """

    def __init__(self, visits: sparse.csr_array, item_users: Array | None = None, users: int | None = None) -> None:
        self.by_user, self.by_item = visits, visits.T.tocsr()
        self.item_users = np.diff(self.by_item.indptr) if item_users is None else item_users.astype(np.int32)
        self.user_items = np.diff(visits.indptr)
        self.x_log_x = x_log_x(np.count_nonzero(self.user_items) if users is None else users)
        self.item_weights = (np.maximum(self.item_users, 1) ** -ITEM_POWER).astype(np.float32)
        self.user_weights = (np.maximum(self.user_items, 1) ** -USER_POWER).astype(np.float32)

    def neighbors(self, items: Array, measure: str, top: int) -> Found:
        """[items, top] of neighbours and their similarities, best first, padded with −1.

        `llr` is the log-likelihood ratio, where two items go together more than by chance. `normalised` is the sum
        over their common users of 1 / (items of the user ^ 0.6 · (users of one item · users of the other) ^ 0.35).
        """
        sizes = (top, 0, 0) if measure == LLR else (0, top, 0)
        return self.all_neighbors(items, sizes, 0)[MEASURES.index(measure)]

    def all_neighbors(self, items: Array, sizes: tuple[int, int, int], chance: float) -> list[Found]:
        """So many by `llr`, so many by `normalised`, and so many related ones by their cosine, from one count.

        Two items have `chance` × the users of one × the users of the other in common, if nothing draws them together.
        """
        lists = tuple(heap.heaps(len(items), size) for size in sizes)
        _fill(
            lists,
            items.astype(np.int32),
            parts(self.by_item)[:2],
            (*parts(self.by_user)[:2], self.user_weights),
            (self.item_users, self.item_weights),
            self.x_log_x,
            float(chance),
        )
        return list(map(heap.unpack, lists))


def x_log_x(users: int | np.integer) -> Array:
    """x·ln x for every count up to the number of users: looked up, it makes the ratio free of logarithms."""
    counts = np.arange(users + 1.0)
    return special.xlogy(counts, counts)


@njit(cache=True, forceinline=True)
def log_likelihood_ratio(both: Any, first: int, second: int, x_log_x: Array) -> float:
    """Dunning's G² of two items, from the users who have both, the first and the second."""
    users = len(x_log_x) - 1
    cells = x_log_x[both] + x_log_x[first - both] + x_log_x[second - both] + x_log_x[users - first - second + both]
    margins = x_log_x[first] + x_log_x[users - first] + x_log_x[second] + x_log_x[users - second]
    return max(0.0, 2 * (cells - margins + x_log_x[users]))


@njit(cache=True, forceinline=True)
def _is_related(both: Any, expected: float) -> bool:
    if both < RELATED_USERS or both < RELATED_LIFT * expected:
        return False
    return 2 * (both * math.log(both / expected) - both + expected) >= RELATED_G2


@njit(nogil=True, cache=True)
def _fill(
    lists: tuple,
    items: Array,
    by_item: tuple[Array, Array],
    by_user: tuple[Array, Array, Array],
    of_items: tuple[Array, Array],
    x_log_x: Array,
    chance: float,
) -> None:
    (item_offsets, users), (user_offsets, others, user_weights) = by_item, by_user
    (by_ratio, by_weight, related), (item_users, item_weights) = lists, of_items
    together = np.zeros((len(item_users), 2), np.float32)  # common users, and their weights
    touched, keys = np.empty(len(item_users) + 1, np.uint32), np.empty((3, len(item_users)), np.int64)
    everyone = len(x_log_x) - 1
    for row, item in enumerate(items):
        found, ratios, weights, relations = np.uint64(0), 0, 0, 0
        for user in users[item_offsets[item] : item_offsets[item + 1]]:
            weight = user_weights[user]
            for other in others[user_offsets[user] : user_offsets[user + 1]]:
                touched[found] = other
                found += np.uint64(together[other, 0] == 0)
                together[other, 0] += np.float32(1)
                together[other, 1] += weight
        for other in touched[:found]:
            both, weight = np.int64(together[other, 0]), together[other, 1]
            together[other, 0] = together[other, 1] = 0
            if other == item:
                continue
            product = np.int64(item_users[item]) * item_users[other]
            if by_ratio.shape[1] and both * everyone > product:
                ratio = log_likelihood_ratio(both, item_users[item], item_users[other], x_log_x)
                keys[0, ratios] = heap.pack(ratio, other)
                ratios += 1
            if by_weight.shape[1]:
                keys[1, weights] = heap.pack(weight * item_weights[item] * item_weights[other], other)
                weights += 1
            if related.shape[1] and _is_related(both, chance * product):
                keys[2, relations] = heap.pack(both / math.sqrt(product), other)
                relations += 1
        heap.select(by_ratio[row], keys[0, :ratios])
        heap.select(by_weight[row], keys[1, :weights])
        heap.select(related[row], keys[2, :relations])
