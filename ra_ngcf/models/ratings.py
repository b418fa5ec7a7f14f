"""Predicted ratings, by the paper's recipe and by ours."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numba import njit
from pyarrow.dataset import field
from scipy import sparse

from ra_ngcf.core import heap
from ra_ngcf.core.arrays import Array, index_in
from ra_ngcf.core.sparse import parts, rows_of, thinned
from ra_ngcf.lake.schemas import TEST, VALIDATION
from ra_ngcf.models.base import Shard, TrainingData
from ra_ngcf.models.cooccurrence import LONGEST_HISTORY, log_likelihood_ratio, x_log_x
from ra_ngcf.models.partitions import Partition

ITEM_DAMPING, USER_DAMPING = 3.0, 15.0  # ratings of zero residual that each bias starts with
SHRINKAGE = 250.0  # common users at which a correlation counts half
NEIGHBORS = 40
PULL_TO_BIASES = 0.007  # weight of a zero residual beside the neighbours'

Csr = tuple[Array, Array, Array]


@dataclass(frozen=True)
class Predictions:
    values: Array
    covered: Array  # whether the method itself answered, and not a fallback


def held_out_predictions(data: TrainingData, shard: Shard) -> pa.Table:
    """Rows of `rating_predictions`: the held-out ratings of the users that evaluation samples, for some items."""
    view, config = data.view, data.config
    sample = view.sample(config.evaluation.max_users) & field("holdout_rating").is_valid()
    by_split = {split: view.held_out(split, sample) for split in (VALIDATION, TEST)}
    pairs = pa.concat_tables(rows.append_column("split", pa.repeat(name, len(rows))) for name, rows in by_split.items())
    pairs = pairs.filter(pairs["item_index"].to_numpy() % shard.count == shard.number)
    users, items = index_in(pairs["user_id"], data.histories.table["user_id"]), pairs["item_index"].to_numpy()
    found = predict(config.neighbors.predictor, data.histories.rated, data.partitions, users, items)
    pairs = pairs.rename_columns({"holdout_rating": "rating"})
    return pairs.append_column("prediction", pa.array(found.values)).append_column("covered", pa.array(found.covered))


def predict(
    predictor: str, ratings: sparse.csr_array, partitions: list[Partition], users: Array, items: Array
) -> Predictions:
    """Ratings for pairs of a row and a column of `ratings`; −1 is an unknown user or item."""
    if predictor == "residual":
        return from_residuals(ratings, users, items)
    values, covered = np.zeros(len(users)), np.zeros(len(users), bool)
    everyone = np.arange(ratings.shape[0])
    partitions, served_by = [Partition(everyone, everyone), *partitions], np.zeros(len(everyone) + 1, int)
    has_ratings = np.diff(ratings.indptr) > 0
    for number, partition in enumerate(partitions):
        served_by[partition.served] = number if has_ratings[partition.members].any() else 0
    groups = np.split(np.argsort(served_by[users], kind="stable"), np.bincount(served_by[users]).cumsum())
    for partition, asked in zip(partitions, groups, strict=False):
        if len(asked):
            rows = np.where(users[asked] < 0, -1, np.searchsorted(partition.members, users[asked]))
            answer = as_in_paper(ratings[partition.members], rows, items[asked])
            values[asked], covered[asked] = answer.values, answer.covered
    return Predictions(values, covered)


def as_in_paper(ratings: sparse.csr_array, users: Array, items: Array) -> Predictions:
    """The user's ratings, weighted by 1 − 1/(1 + LLR), over at least two neighbours; else the item's or all's mean."""
    sums, weights, counts = _weighted_sums(ratings, users, items, paper=True)
    item_ratings = np.bincount(ratings.indices, minlength=ratings.shape[1] + 1)
    item_sums = np.bincount(ratings.indices, ratings.data, ratings.shape[1] + 1)
    fallback = np.where(item_ratings > 0, item_sums / np.maximum(item_ratings, 1), ratings.data.mean(dtype=float))
    covered = (counts >= 2) & (weights > 1e-6)  # independent items give zero, but for rounding
    return Predictions(np.where(covered, sums / np.maximum(weights, 1e-30), fallback[items]), covered)


def from_residuals(ratings: sparse.csr_array, users: Array, items: Array) -> Predictions:
    """User and item biases, plus the user's residuals on the items whose residuals best correlate with this one's."""
    rows, columns, mean = rows_of(ratings.indptr), ratings.indices, ratings.data.mean(dtype=float)
    user_bias, item_bias = np.zeros(ratings.shape[0] + 1), np.zeros(ratings.shape[1] + 1)  # the last is for −1
    for _ in range(6):
        item_bias = _damped_means(columns, ratings.data - mean - user_bias[rows], len(item_bias), ITEM_DAMPING)
        user_bias = _damped_means(rows, ratings.data - mean - item_bias[columns], len(user_bias), USER_DAMPING)
    residuals = (ratings.data - mean - user_bias[rows] - item_bias[columns]).astype(np.float32)
    matrix = sparse.csr_array((residuals, columns, ratings.indptr), ratings.shape)
    sums, weights, _ = _weighted_sums(matrix, users, items, paper=False)
    values = mean + user_bias[users] + item_bias[items] + sums / (weights + PULL_TO_BIASES)
    return Predictions(values.clip(ratings.data.min(), ratings.data.max()), np.ones(len(users), bool))


def _damped_means(groups: Array, values: Array, size: int, damping: float) -> Array:
    return np.bincount(groups, values, size) / (np.bincount(groups, minlength=size) + damping)


def _weighted_sums(matrix: sparse.csr_array, users: Array, items: Array, paper: bool) -> Array:
    """[Σ similarity·value, Σ similarity, neighbours] for each pair, over the items that its user has rated."""
    by_user = thinned(matrix, LONGEST_HISTORY)
    known = np.flatnonzero((users >= 0) & (items >= 0))
    known = known[np.argsort(items[known])]
    result = np.zeros((3, len(users)))
    result[:, known] = _sum_neighbors(
        users[known].astype(np.int32),
        items[known].astype(np.int32),
        parts(by_user.T.tocsr()),
        parts(by_user),
        x_log_x(np.count_nonzero(np.diff(by_user.indptr))),
        paper,
    )
    return result


@njit(nogil=True, cache=True)
def _sum_neighbors(users: Array, items: Array, by_item: Csr, by_user: Csr, x_log_x: Array, paper: bool) -> Array:
    (item_offsets, raters, item_values), (user_offsets, rated, user_values) = by_item, by_user
    result = np.zeros((3, len(users)))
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
                first, second = (
                    item_offsets[item + 1] - item_offsets[item],
                    item_offsets[other + 1] - item_offsets[other],
                )
                weights[at] = 1 - 1 / (1 + log_likelihood_ratio(int(both), first, second, x_log_x))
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
