"""The ideal low-pass filter of Shen et al.'s GF-CF: a history, projected on the graph's leading singular vectors.

Those tell the communities of items apart. Coordinates do that as well, so it is fitted only where there are none.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from ra_ngcf.core.arrays import Array
from ra_ngcf.core.kernels import dots_at
from ra_ngcf.core.sparse import only
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.models.base import Model, TrainingData

MOST_ITEMS, MOST_PAIRS = 50_000, 2_000_000  # above the second, it is fitted on a sample of the users
RANKS = (128, 512)  # of the two filters
ITEMS_A_VECTOR = 40  # at the least, or the filter would pass everything


@dataclass(frozen=True)
class LowPass(Model):
    name = "low_pass"

    rows: Array  # [items] of each one's row below, or −1
    root_users: Array  # [rows]
    bands: list[Array]  # for each of RANKS, [rows, the singular vectors that it adds]

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        has_places = data.view.items["latitude"].null_count < data.item_count
        return cls.of(sparse.csr_array((0, data.item_count)) if has_places else data.sample(MOST_PAIRS)[0].liked)

    @classmethod
    def of(cls, likes: sparse.csr_array) -> Self:
        users, rows = likes.sum(axis=0), np.full(likes.shape[1], -1, np.int32)
        items = np.sort(np.argsort(-users, kind="stable")[: min(MOST_ITEMS, np.count_nonzero(users))])
        rank = min(RANKS[-1], len(items) // ITEMS_A_VECTOR, likes.shape[0])
        if rank < RANKS[-1] // RANKS[0]:
            return cls(rows, np.zeros(0, np.float32), [])
        from sklearn.utils.extmath import randomized_svd  # a second to import

        rows[items], root_users, own = np.arange(len(items)), np.sqrt(users[items], dtype=np.float32), likes[:, items]
        normalised = (own / root_users / np.sqrt(np.maximum(own.sum(axis=1), 1))[:, None]).tocsr().astype(np.float32)
        vectors = randomized_svd(normalised, rank, n_iter=3, random_state=0)[2].T
        bands = np.split(vectors, [rank * RANKS[0] // RANKS[-1]], axis=1)
        return cls(rows, root_users, [np.ascontiguousarray(band) for band in bands])

    def for_catalog(self, catalog: ItemCatalog) -> Self:
        return replace(self, rows=np.pad(self.rows, (0, len(catalog) - len(self.rows)), constant_values=-1))

    def scores(self, likes: sparse.csr_array, items: Array) -> list[Array]:
        """[users, candidates] for each filter; none where it was not fitted."""
        if not self.bands:
            return []
        liked, rows = self.rows[likes.indices], np.where(items >= 0, self.rows[items], -1)
        signal = only(likes, liked >= 0, liked, len(self.root_users))
        signal.data /= self.root_users[signal.indices]
        return list(np.cumsum([dots_at(signal @ band, band, rows) for band in self.bands], 0) * self.root_users[rows])
