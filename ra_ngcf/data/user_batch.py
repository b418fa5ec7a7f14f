"""Some users who are ranked together, and the forms of their histories that sources and features read."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ra_ngcf.core import earth
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.sparse import rows_of, thinned
from ra_ngcf.data.histories import Histories
from ra_ngcf.data.items import ItemCatalog


@dataclass(frozen=True)
class HistoryWeighting:
    longest: int = 1000  # of the visits that shape a list; all of them are still left out of it
    recency_days: float = 7  # a visit this long before the user's last counts 1/√2
    negligible: float = 0.05  # the weight of a faded visit


@dataclass(frozen=True)
class UserBatch:
    """Matrices are [users, items]. The histories' table also has the columns that models store for each user."""

    histories: Histories
    catalog: ItemCatalog
    weighting: HistoryWeighting
    memo: dict[Any, Any] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.histories)

    def take(self, rows: Array) -> UserBatch:
        return UserBatch(self.histories.take(rows), self.catalog, self.weighting)

    @cached_property
    def seen(self) -> sparse.csr_array:
        return self._thinned(self.histories.seen)

    @cached_property
    def liked(self) -> sparse.csr_array:
        return self._thinned(self.histories.liked)

    @cached_property
    def disliked(self) -> sparse.csr_array:
        return self._thinned(self.histories.matrix(where=~self.histories.positive))

    @cached_property
    def last_days(self) -> Array:
        """Of each user's last visit."""
        last = np.full(len(self), np.nan)
        np.fmax.at(last, rows_of(self.histories.seen.indptr), self.histories.field("day"))
        return last

    @cached_property
    def emphasis(self) -> sparse.csr_array:
        """Liked items, weighted up where they were visited again and down where it was long ago."""
        histories = self.histories
        ages = self._before_last(np.arange(len(histories.positive)), histories.field("day"))
        recency = (1 + ages / self.weighting.recency_days) ** -0.5
        return self._thinned(histories.matrix(recency * histories.frequency, histories.positive))

    def faded_visits(self, half_life: float) -> Array:
        """For each visit that is a like, its events, which halve with their age at the user's last."""
        if ("visits", half_life) not in self.memo:
            events, liked = self.histories.events, self.histories.positive
            weights = events.weight * np.exp2(-self._before_last(events.visit, events.day) / half_life)
            self.memo["visits", half_life] = np.bincount(events.visit, weights, len(liked)) * liked
        return self.memo["visits", half_life]

    def interests(self, half_life: float) -> sparse.csr_array:
        """Liked items by the root of `faded_visits`, so that a daily stop does not drown the rest."""
        if ("interests", half_life) not in self.memo:
            weights = np.sqrt(self.faded_visits(half_life))
            matrix = self.histories.matrix(weights, weights > self.weighting.negligible)
            self.memo["interests", half_life] = self._thinned(matrix)
        return self.memo["interests", half_life]

    @cached_property
    def homes(self) -> Array:
        """[users, 3] of positions, NaN where unknown."""
        return earth.positions(self.histories.coordinates)

    @cached_property
    def warm(self) -> Array:
        """Has a visit to go by."""
        return np.diff(self.histories.seen.indptr) > 0

    def _before_last(self, visits: Array, days: Array) -> Array:
        owners = rows_of(self.histories.seen.indptr)[visits]
        return np.fmax(self.last_days[owners] - days, 0)

    def _thinned(self, matrix: sparse.csr_array) -> sparse.csr_array:
        return thinned(matrix, self.weighting.longest)


def once_per_batch[Owner, Result](method: Callable[[Owner, UserBatch], Result]) -> Callable[[Owner, UserBatch], Result]:
    """For a model's view of the users, which several sources and features ask for."""

    @functools.wraps(method)
    def remembered(owner: Owner, users: UserBatch) -> Result:
        if method not in users.memo:
            users.memo[method] = method(owner, users)
        return users.memo[method]

    return remembered
