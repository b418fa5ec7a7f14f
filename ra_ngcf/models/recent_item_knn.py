"""Item-item models that know of time: co-visits that fade with age, and what goes together within a day."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from scipy import sparse

from ra_ngcf.core.arrays import Array
from ra_ngcf.core.sparse import from_lists, ones, padded, rows_of, thinned
from ra_ngcf.core.top_k import ItemFilter, best_of_product
from ra_ngcf.data.histories import Histories
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.models.base import Model, Totals, TrainingData
from ra_ngcf.models.blocks import Block, Rows, Users
from ra_ngcf.models.cooccurrence import ITEM_POWER, USER_POWER

SLOW_DAYS, FAST_DAYS = 120, 30  # half-lives
NEGLIGIBLE = 0.02  # a faded visit's weight
LONGEST = 1000  # of a user's or a day's items, as the work grows with the square
KEPT = 100  # of each item's neighbours
SIDES = ("sources", "targets")


@dataclass(frozen=True)
class RecentItemKnn(Model):
    """Each field is [items, items], and empty where the visits have no times."""

    name, version = "recent_item_knn", 2

    discovered: sparse.csr_array  # its recent users have just been to the other for the first time
    same_day: sparse.csr_array  # on one outing, or in one basket

    @classmethod
    def totals(cls, data: TrainingData, users: Users) -> Totals:
        return {
            f"{measure}_{side}": matrix.sum(axis=0)
            for measure, matrices in _occasions(users.likes, users.outings).items()
            for side, matrix in zip(SIDES, matrices, strict=True)
        }

    @classmethod
    def fit_block(cls, data: TrainingData, block: Block) -> dict[str, Rows]:
        items, found = block.items, {}
        itself = ItemFilter.of(ones(np.arange(len(items)), items, (len(items), data.item_count)))
        for measure, matrices in _occasions(block.likes, block.outings).items():
            sources, targets = map(
                _normalised, matrices, (data.totals[f"{measure}_{side}"] for side in SIDES), strict=True
            )
            best = best_of_product(sources[:, items].T.tocsr(), targets, itself, min(KEPT, data.config.neighbors.top))
            found[measure] = Rows(items, from_lists(*best, data.item_count))
        return found

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        return cls(*(data.rows(each.name, data.item_count).matrix for each in fields(cls)))

    def for_catalog(self, catalog: ItemCatalog) -> Self:
        size = len(catalog)
        return replace(self, **{each.name: padded(getattr(self, each.name), size, size) for each in fields(self)})


def _occasions(likes: Histories, outings: sparse.csr_array) -> dict[str, tuple[sparse.csr_array, sparse.csr_array]]:
    """For each measure, two [occasions, items]: an occasion links its items in the first to those in the second."""
    if likes.now is None:
        return {}

    def faded(day: str, half_life: float) -> sparse.csr_array:
        weights = likes.fade(likes.field(day), half_life) * likes.strength
        return thinned(likes.matrix(weights, weights > NEGLIGIBLE), LONGEST)

    outings = thinned(outings, LONGEST)
    return {"discovered": (faded("day", SLOW_DAYS), faded("first_day", FAST_DAYS)), "same_day": (outings, outings)}


def _normalised(matrix: sparse.csr_array, item_totals: Array) -> sparse.csr_array:
    """So that a product of two discounts busy occasions and popular items as the `normalised` measure does."""
    by_occasion = np.maximum(matrix.sum(axis=1), 1) ** (-USER_POWER / 2)
    by_item = np.maximum(item_totals, 1) ** -ITEM_POWER
    values = matrix.data * by_occasion[rows_of(matrix.indptr)] * by_item[matrix.indices]
    return sparse.csr_array((values.astype(np.float32, copy=False), matrix.indices, matrix.indptr), matrix.shape)
