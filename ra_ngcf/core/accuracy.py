"""Recall, NDCG and the like, for each user. Lists are [users, k] of items, padded with −1."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ra_ngcf.core.arrays import Array


@dataclass(frozen=True)
class Truth:
    """Each user's held-out positives."""

    relevant: sparse.csr_array  # [users, items]
    totals: Array  # [users], which also counts items that the model has never heard of

    @classmethod
    def of(cls, relevant: sparse.csr_array) -> "Truth":
        return cls(relevant, np.asarray((relevant > 0).sum(axis=1)))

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
