"""Each item's most similar items, from who has visited both."""

import math

import numpy as np
from numba import njit
from scipy import sparse, special

from ra_ngcf.core import heap
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.sparse import parts, thinned

LLR, NORMALISED = MEASURES = ("llr", "normalised")
LONGEST_HISTORY = 3000  # work grows with the square of a history, so longer ones are thinned to this
USER_POWER, ITEM_POWER = 0.6, 0.35  # how far `normalised` discounts busy users and popular items


class Cooccurrence:
    """One partition's visits, arranged to count which items go together."""

    def __init__(self, visits: sparse.csr_array) -> None:
        self.by_user = thinned(visits, LONGEST_HISTORY)
        self.by_item = self.by_user.T.tocsr()
        self.item_users = np.diff(self.by_item.indptr)
        self.user_items = np.diff(self.by_user.indptr)
        self.x_log_x = x_log_x(np.count_nonzero(self.user_items))

    def neighbors(self, items: Array, measure: str, top: int) -> tuple[Array, Array]:
        """[items, top] of neighbours and their similarities, best first, padded with −1.

        `llr` is the log-likelihood ratio, where two items go together more than by chance. `normalised` is the sum
        over their common users of 1 / (items of the user ^ 0.6 · (users of one item · users of the other) ^ 0.35).
        """
        weights = np.maximum(self.user_items, 1) ** -(USER_POWER if measure == NORMALISED else 0.0)
        lists = heap.heaps(len(items), top)
        _fill(
            lists,
            items.astype(np.int32),
            parts(self.by_item)[:2],
            (*parts(self.by_user)[:2], weights.astype(np.float32)),
            self.item_users,
            (np.maximum(self.item_users, 1) ** -ITEM_POWER).astype(np.float32),
            self.x_log_x,
            measure == LLR,
        )
        return heap.unpack(lists)


def x_log_x(users: int | np.integer) -> Array:
    """x·ln x for every count up to the number of users: looked up, it makes the ratio free of logarithms."""
    counts = np.arange(users + 1.0)
    return special.xlogy(counts, counts)


@njit(cache=True, forceinline=True)
def log_likelihood_ratio(both: int, first: int, second: int, x_log_x: Array) -> float:
    """Dunning's G² of two items, from the users who have both, the first and the second."""
    users = len(x_log_x) - 1
    cells = x_log_x[both] + x_log_x[first - both] + x_log_x[second - both] + x_log_x[users - first - second + both]
    margins = x_log_x[first] + x_log_x[users - first] + x_log_x[second] + x_log_x[users - second]
    return max(0.0, 2 * (cells - margins + x_log_x[users]))


@njit(nogil=True, cache=True)
def _fill(
    lists: Array,
    items: Array,
    by_item: tuple[Array, Array],
    by_user: tuple[Array, Array, Array],
    item_users: Array,
    item_weights: Array,
    x_log_x: Array,
    ratio: bool,
) -> None:
    (item_offsets, users), (user_offsets, others, user_weights) = by_item, by_user
    together, touched = np.zeros(len(item_users), np.float32), np.empty(len(item_users) + 1, np.uint32)
    everyone, keys = len(x_log_x) - 1, np.empty(len(item_users), np.int64)
    for row, item in enumerate(items):
        found = kept = np.uint64(0)
        for user in users[item_offsets[item] : item_offsets[item + 1]]:
            weight = user_weights[user]
            for other in others[user_offsets[user] : user_offsets[user + 1]]:
                touched[found] = other
                found += np.uint64(together[other] == 0)
                together[other] += weight
        for other in touched[:found]:
            shared, together[other] = together[other], 0
            if not ratio:
                similarity = shared * item_weights[item] * item_weights[other]
            elif math.floor(shared) * everyone > np.int64(item_users[item]) * item_users[other]:
                similarity = log_likelihood_ratio(math.floor(shared), item_users[item], item_users[other], x_log_x)
            else:
                continue
            keys[kept] = heap.pack(similarity, other)
            kept += np.uint64(other != item)
        heap.select(lists[row], keys[:kept])
