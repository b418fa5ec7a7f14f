"""Measures of lists, one value for each user. Lists are [users, k] of items, padded with −1."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ra_ngcf.arrays import Array


@dataclass(frozen=True)
class Truth:
    """Each user's held-out positives."""

    relevant: sparse.csr_array  # [users, items]
    totals: Array  # [users], which also counts items that the model has never heard of

    def __getitem__(self, users: Array | slice) -> "Truth":
        return Truth(self.relevant[users], self.totals[users])

    def hits(self, lists: Array) -> Array:
        rows, places = np.nonzero(lists >= 0)
        hits = np.zeros(lists.shape, bool)
        if len(rows):
            hits[rows, places] = self.relevant[rows, lists[rows, places]] > 0
        return hits


def accuracy(hits: Array, totals: Array, k: int) -> dict[str, Array]:
    """NDCG's ideal list and MAP's divisor both hold min(relevant, k) items, found or not."""
    hits = np.pad(hits[:, :k], ((0, 0), (0, max(0, k - hits.shape[1]))))
    found, possible, ranks = hits.sum(axis=1), np.minimum(totals, k).astype(int), np.arange(1, k + 1)
    gains = 1 / np.log2(ranks + 1)
    return {
        "recall": found / totals,
        "ndcg": hits @ gains / gains.cumsum()[possible - 1],
        "hit_rate": (found > 0).astype(float),
        "precision": found / k,
        "map": (hits * hits.cumsum(axis=1) / ranks).sum(axis=1) / possible,
    }


def mean_over(lists: Array, values: Array) -> Array:
    """Each list's mean of [users, k] values; NaN where it has none."""
    known = (lists >= 0) & ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.where(known, values, 0).sum(axis=1) / known.sum(axis=1)


def diversity(lists: Array, directions: Array) -> Array:
    """1 − the mean cosine between two items of a list. `directions` are unit vectors."""
    sizes = (lists >= 0).sum(axis=1)
    members = sparse.csr_array(
        (np.ones(sizes.sum(), np.float32), lists[lists >= 0], np.append(0, sizes.cumsum())),
        (len(lists), len(directions)),
    )
    with_itself = members @ np.einsum("id,id->i", directions, directions)
    between = np.square(members @ directions).sum(axis=1) - with_itself
    return np.where(sizes > 1, 1 - between / np.maximum(sizes * (sizes - 1), 1), np.nan)


def rmse(errors: Array) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))
