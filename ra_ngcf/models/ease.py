"""Steck's EASE: each popular item as a ridge regression on the others.

Counts credit every item that merely goes along with the real cause. A regression shares the credit out, which matters
most among popular items, and there a dense solve is cheap.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg, sparse

from ra_ngcf.core.sparse import padded, thinned
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.models.base import Model, TrainingData
from ra_ngcf.models.blocks import LONGEST_HISTORY

MOST_ITEMS, FEWEST_USERS = 4000, 20
MOST_PAIRS = 5_000_000  # above this, it is fitted on a sample of the users
LEAST_PENALTY, PENALTY_A_USER = 50, 4  # the best penalty on validation grew with the mean users of an item
KEPT = 500  # of each item's weights, the largest of either sign


@dataclass(frozen=True)
class Ease(Model):
    name = "ease"

    weights: sparse.csr_array  # [items, items]

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        return cls(regression_weights(data.sample(MOST_PAIRS)[0].seen))

    def for_catalog(self, catalog: ItemCatalog) -> Self:
        return replace(self, weights=padded(self.weights, len(catalog), len(catalog)))


def regression_weights(visits: sparse.csr_array) -> sparse.csr_array:
    """[items, items]: what having visited one item adds to another's score."""
    users = visits.sum(axis=0)
    items = np.argsort(-users, kind="stable")[: min(MOST_ITEMS, np.count_nonzero(users >= FEWEST_USERS))].astype(
        np.int32
    )
    if not len(items):
        return sparse.csr_array((len(users), len(users)), dtype=np.float32)
    popular = thinned(visits[:, items], LONGEST_HISTORY)
    penalty = np.float32(LEAST_PENALTY + PENALTY_A_USER * users[items].mean())
    inverse = linalg.inv(
        (popular.T @ popular).toarray() + penalty * np.eye(len(items), dtype=np.float32), assume_a="pos"
    )
    weights = -inverse / np.diag(inverse)
    np.fill_diagonal(weights, 0)
    kept = np.argpartition(-np.abs(weights), min(KEPT, len(items)) - 1, axis=1)[:, :KEPT]
    places = items.repeat(kept.shape[1]), items[kept].ravel()
    return sparse.csr_array((np.take_along_axis(weights, kept, axis=1).ravel(), places), (len(users), len(users)))
