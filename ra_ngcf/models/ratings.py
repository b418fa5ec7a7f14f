"""Predicted ratings, by the paper's recipe and by ours."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numba import njit
from scipy import sparse

from ra_ngcf.core import heap
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.sparse import parts, rows_of, thinned
from ra_ngcf.models.blocks import LONGEST_HISTORY
from ra_ngcf.models.cooccurrence import log_likelihood_ratio, x_log_x
from ra_ngcf.models.partitions import EVERYONE, Partitioning

ITEM_DAMPING, USER_DAMPING = 3.0, 15.0  # ratings of zero residual that each bias starts with
BIAS_ROUNDS = 6
SHRINKAGE = 250.0  # common users at which a correlation counts half
NEIGHBORS = 40
PULL_TO_BIASES = 0.007  # weight of a zero residual beside the neighbours'

Csr = tuple[Array, Array, Array]
# Takes a function of some users' ratings and their partitions, and adds its results up over all the users.
Total = Callable[[Callable[[sparse.csr_array, Array], tuple]], tuple]


@dataclass(frozen=True)
class Predictions:
    values: Array
    covered: Array  # whether the method itself answered, and not a fallback


@dataclass(frozen=True)
class Residuals:
    """User and item biases, plus the user's residuals on the items whose residuals best correlate with this one's."""

    mean: float
    scale: tuple[float, float]
    item_bias: Array  # the last is for −1

    @classmethod
    def fit(cls, total: Total, _: Partitioning) -> Residuals:
        def first(ratings: sparse.csr_array, _: Array) -> tuple:
            ends = [ratings.data.min(), ratings.data.max()] if ratings.nnz else []
            return _by_item(ratings, None), _by_item(ratings, ratings.data), ends

        counts, sums, ends = total(first)
        mean = sums.sum() / counts.sum()
        model = cls(mean, (min(ends), max(ends)), (sums - mean * counts) / (counts + ITEM_DAMPING))
        for _round in range(BIAS_ROUNDS - 1):
            model = replace(model, item_bias=total(model._less_user_biases)[0] / (counts + ITEM_DAMPING))
        return model

    def predict(self, ratings: sparse.csr_array, _: Array, users: Array, items: Array) -> Predictions:
        """For pairs of a row and a column of `ratings`, which has all the raters of those items. −1 is unknown."""
        user_bias = self._user_bias(ratings)
        residuals = ratings.data - self.mean - user_bias[rows_of(ratings.indptr)] - self.item_bias[ratings.indices]
        matrix = sparse.csr_array((residuals.astype(np.float32), ratings.indices, ratings.indptr), ratings.shape)
        sums, weights, _ = _weighted_sums(matrix, users, items, None)
        values = self.mean + user_bias[users] + self.item_bias[items] + sums / (weights + PULL_TO_BIASES)
        return Predictions(values.clip(*self.scale), np.ones(len(users), bool))

    def _user_bias(self, ratings: sparse.csr_array) -> Array:
        leads, size = ratings.data - self.mean - self.item_bias[ratings.indices], ratings.shape[0] + 1
        return np.bincount(rows_of(ratings.indptr), leads, size) / (
            np.append(np.diff(ratings.indptr), 0) + USER_DAMPING
        )

    def _less_user_biases(self, ratings: sparse.csr_array, _: Array) -> tuple:
        return (_by_item(ratings, ratings.data - self.mean - self._user_bias(ratings)[rows_of(ratings.indptr)]),)


@dataclass(frozen=True)
class AsInPaper:
    """Within the user's partition: their ratings, weighted by 1 − 1/(1 + LLR), over at least two neighbours; else the
    item's mean, or the partition's."""

    partitioning: Partitioning
    raters: sparse.csr_array  # [partitions + 1, items]
    sums: sparse.csr_array  # of their ratings
    users: Array  # [partitions + 1] who have rated anything

    @classmethod
    def fit(cls, total: Total, partitioning: Partitioning) -> AsInPaper:
        return cls(partitioning, *total(partial(_by_partition, partitioning)))

    def predict(self, ratings: sparse.csr_array, partitions: Array, users: Array, items: Array) -> Predictions:
        values, covered = np.zeros(len(users)), np.zeros(len(users), bool)
        served_by = np.append(partitions, EVERYONE)[users]
        order = np.argsort(served_by, kind="stable")
        found, starts = np.unique(served_by[order], return_index=True)
        for partition, asked in zip(found, np.split(order, starts[1:]), strict=False):
            members = self.partitioning.members(partition)
            members |= not self.users[members].any()
            rows = np.flatnonzero(members[partitions])
            own = np.where(users[asked] < 0, -1, np.searchsorted(rows, users[asked]))
            raters, sums = (np.append(each[members].sum(axis=0), 0) for each in (self.raters, self.sums))
            counted = raters.astype(np.int32), int(self.users[members].sum())
            weighted, weights, neighbours = _weighted_sums(ratings[rows], own, items[asked], counted)
            fallback = np.where(raters > 0, sums / np.maximum(raters, 1), sums.sum() / raters.sum())[items[asked]]
            covered[asked] = (neighbours >= 2) & (weights > 1e-6)  # independent items give zero, but for rounding
            values[asked] = np.where(covered[asked], weighted / np.maximum(weights, 1e-30), fallback)
        return Predictions(values, covered)


PREDICTORS: dict[str, Any] = {"residual": Residuals, "paper": AsInPaper}


def predict(
    predictor: str, ratings: sparse.csr_array, partitioning: Partitioning, partitions: Array, users: Array, items: Array
) -> Predictions:
    """From everyone's ratings and partitions, in memory."""
    model = PREDICTORS[predictor].fit(lambda work: work(ratings, partitions), partitioning)
    return model.predict(ratings, partitions, users, items)


def _by_item(ratings: sparse.csr_array, values: Array | None) -> Array:
    return np.bincount(ratings.indices, values, ratings.shape[1] + 1)


def _by_partition(partitioning: Partitioning, ratings: sparse.csr_array, partitions: Array) -> tuple:
    grouping, ratings = partitioning.grouping(partitions).astype(float), thinned(ratings, LONGEST_HISTORY)
    rated = sparse.csr_array((np.ones(ratings.nnz), ratings.indices, ratings.indptr), ratings.shape)
    return grouping @ rated, grouping @ ratings, grouping @ (np.diff(ratings.indptr) > 0)


def _weighted_sums(matrix: sparse.csr_array, users: Array, items: Array, counted: tuple[Array, int] | None) -> Array:
    """[Σ similarity·value, Σ similarity, neighbours] for each pair, over the items that its user has rated.

    The paper's similarity needs each item's raters, and all the raters, `counted` over the whole partition.
    """
    item_raters, raters = counted or (np.zeros(0, np.int32), 0)
    by_user = thinned(matrix, LONGEST_HISTORY)
    known = np.flatnonzero((users >= 0) & (items >= 0))
    known = known[np.argsort(items[known])]
    result = np.zeros((3, len(users)))
    result[:, known] = _sum_neighbors(
        users[known].astype(np.int32),
        items[known].astype(np.int32),
        parts(by_user.T.tocsr()),
        parts(by_user),
        item_raters,
        x_log_x(raters),
    )
    return result


@njit(nogil=True, cache=True)
def _sum_neighbors(users: Array, items: Array, by_item: Csr, by_user: Csr, item_raters: Array, x_log_x: Array) -> Array:
    (item_offsets, raters, item_values), (user_offsets, rated, user_values) = by_item, by_user
    result, paper = np.zeros((3, len(users))), len(item_raters) > 0
    moments = np.zeros((len(item_offsets) - 1, 4), np.float32)  # with each other item: users, Σxy, Σx², Σy²
    best = np.empty(NEIGHBORS, np.int64)
    for pair in range(len(users)):
        item, user = items[pair], users[pair]
        if pair == 0 or item != items[pair - 1]:
            moments[:] = 0
            for at in range(item_offsets[item], item_offsets[item + 1]):
                x, start, stop = item_values[at], user_offsets[raters[at]], user_offsets[raters[at] + 1]
                for other, y in zip(rated[start:stop], user_values[start:stop]):  # noqa: B905
                    moments[other, 0] += np.float32(1)
                    if not paper:
                        moments[other, 1] += x * y
                        moments[other, 2] += x * x
                        moments[other, 3] += y * y
        best[:] = heap.EMPTY
        start, stop = user_offsets[user], user_offsets[user + 1]
        weights = np.zeros(stop - start, np.float32)
        for at, other in enumerate(rated[start:stop]):
            both, xy, xx, yy = moments[other]
            if both == 0 or other == item:
                continue
            if paper:
                ratio = log_likelihood_ratio(int(both), item_raters[item], item_raters[other], x_log_x)
                weights[at] = 1 - 1 / (1 + ratio)
                result[2, pair] += 1
            elif xy > 0:
                weights[at] = (xy / np.sqrt(xx * yy) * (both - 1) / (both - 1 + SHRINKAGE)) ** 2
                key = heap.pack(weights[at], at)
                if key > best[0]:
                    heap.push(best, key)
        for at, weight in enumerate(weights):
            if heap.pack(weight, at) >= best[0]:
                result[0, pair] += weight * user_values[start + at]
                result[1, pair] += weight
    return result
