"""Item-item models that know of time: co-visits that fade with age, and what goes together within a day."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pyarrow as pa
from pyarrow.dataset import field
from scipy import sparse

from ra_ngcf.core.sparse import long_form, ones, padded, rows_of, thinned
from ra_ngcf.core.top_k import ItemFilter, best_of_product
from ra_ngcf.data.histories import Histories
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.models.base import Model, Shard, TrainingData
from ra_ngcf.models.cooccurrence import ITEM_POWER, USER_POWER
from ra_ngcf.models.item_knn import ITEMS_AT_ONCE

SLOW_DAYS, FAST_DAYS = 120, 30  # half-lives
NEGLIGIBLE = 0.02  # a faded visit's weight
LONGEST = 1000  # of a user's or a day's items, as the work grows with the square
NEXT_VISITS, NEXT_DAYS = 3, 0.5


@dataclass(frozen=True)
class RecentItemKnn(Model):
    """Each field is [items, items], and empty where the visits have no times."""

    name, table = "recent_item_knn", "recent_similar_items"

    faded: sparse.csr_array  # the same users have been to both, lately
    discovered: sparse.csr_array  # its users have just been to the other for the first time
    same_day: sparse.csr_array  # on one day, or in one basket
    next_visit: sparse.csr_array  # the other is among the next few, within half a day

    @classmethod
    def fit_shard(cls, data: TrainingData, shard: Shard) -> Iterator[pa.Table]:
        if data.histories.now is None:
            return
        for measure, (sources, targets) in _occasions(data.histories).items():
            left, right = _normalised(sources).T.tocsr(), _normalised(targets)
            items = np.flatnonzero(np.diff(left.indptr))[shard.strided]
            for some in np.split(items, range(ITEMS_AT_ONCE, len(items), ITEMS_AT_ONCE)):
                itself = ItemFilter.of(ones(np.arange(len(some)), some, (len(some), right.shape[1])))
                own, _, other, similarity = long_form(
                    some, *best_of_product(left[some], right, itself, data.config.neighbors.top)
                )
                labels = {"view": pa.repeat(data.view.name, len(own)), "measure": pa.repeat(measure, len(own))}
                yield pa.table(labels | {"item_index": own, "similar_item_index": other, "similarity": similarity})

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        def matrix(measure: str) -> sparse.csr_array:
            rows = data.table(
                cls.table, ["similarity", "item_index", "similar_item_index"], field("measure") == measure
            )
            values, *places = (column.to_numpy() for column in rows.columns)
            return sparse.csr_array((values, places), (data.histories.item_count,) * 2)

        return cls(*(matrix(each.name) for each in fields(cls)))

    def for_catalog(self, catalog: ItemCatalog) -> Self:
        size = len(catalog)
        return replace(self, **{each.name: padded(getattr(self, each.name), size, size) for each in fields(self)})


def _occasions(histories: Histories) -> dict[str, tuple[sparse.csr_array, sparse.csr_array]]:
    """For each measure, two [occasions, items]: an occasion links its items in the first to those in the second."""
    public = histories.positive & ~histories.private[histories.field("item_index")]

    def faded(days: np.ndarray, half_life: float) -> sparse.csr_array:
        weights = histories.fade(days, half_life) * histories.strength
        return histories.matrix(weights, public & (weights > NEGLIGIBLE))

    events = histories.events
    kept = np.flatnonzero(public[events.visit] & ~np.isnan(events.day))
    users, days = rows_of(histories.seen.indptr)[events.visit[kept]], events.day[kept]
    order = np.lexsort((days, users))
    users, days, items = users[order], days[order], histories.field("item_index")[events.visit[kept]][order]
    day_number = np.cumsum((np.diff(users, prepend=-1) != 0) | (np.diff(np.floor(days), prepend=-1) != 0)) - 1
    by_day = ones(day_number, items, (len(days), histories.item_count)).minimum(1)

    at = np.arange(len(days))
    following = sparse.csr_array(by_day.shape, dtype=np.float32)
    for step in range(1, NEXT_VISITS + 1):
        wait = days[step:] - days[:-step]
        soon = (users[step:] == users[:-step]) & (wait > 0) & (wait <= NEXT_DAYS)
        following += ones(at[:-step][soon], items[step:][soon], by_day.shape)

    slowly = faded(histories.field("day"), SLOW_DAYS)
    return {
        "faded": (slowly, slowly),
        "discovered": (slowly, faded(histories.first_days, FAST_DAYS)),
        "same_day": (by_day, by_day),
        "next_visit": (ones(at, items, by_day.shape), following),
    }


def _normalised(matrix: sparse.csr_array) -> sparse.csr_array:
    """So that a product of two discounts busy occasions and popular items as the `normalised` measure does."""
    matrix = thinned(matrix, LONGEST)
    by_occasion = np.maximum(matrix.sum(axis=1), 1) ** (-USER_POWER / 2)
    by_item = np.maximum(matrix.sum(axis=0), 1) ** -ITEM_POWER
    values = matrix.data * by_occasion[rows_of(matrix.indptr)] * by_item[matrix.indices]
    return sparse.csr_array((values.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)
