"""Some users who are ranked together, and the forms of their histories that sources and features read."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from ra_ngcf.core import earth
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.sparse import rows_of, thinned
from ra_ngcf.data.histories import Histories
from ra_ngcf.data.items import ItemCatalog

Owner = TypeVar("Owner")
Result = TypeVar("Result")


@dataclass(frozen=True)
class HistoryWeighting:
    longest: int = 1000  # of the visits that shape a list; all of them are still left out of it
    recency_days: float = 7  # a visit this long before the user's last counts 1/√2


@dataclass(frozen=True)
class UserBatch:
    """Matrices are [users, items]. The histories' table also has the columns that models store for each user."""

    histories: Histories
    catalog: ItemCatalog
    weighting: HistoryWeighting
    memo: dict[Any, Any] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.histories)

    def take(self, rows: Array) -> "UserBatch":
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
    def recency(self) -> Array:
        """A weight for each visit, which falls from 1 with the time from it to the user's last."""
        days, rows = self.histories.field("day"), rows_of(self.histories.seen.indptr)
        last = np.full(len(self), np.nan, np.float32)
        np.fmax.at(last, rows, days)
        return np.nan_to_num(np.sqrt(1 + (last[rows] - days) / self.weighting.recency_days) ** -1, nan=1)

    @cached_property
    def emphasis(self) -> sparse.csr_array:
        """Liked items, weighted up where they were visited again and down where it was long ago."""
        return self._thinned(self.histories.matrix(self.recency * self.histories.frequency, self.histories.positive))

    @cached_property
    def homes(self) -> Array:
        """[users, 3] of positions, NaN where unknown."""
        return earth.positions(self.histories.coordinates)

    @cached_property
    def warm(self) -> Array:
        """Has a visit to go by."""
        return np.diff(self.histories.seen.indptr) > 0

    def _thinned(self, matrix: sparse.csr_array) -> sparse.csr_array:
        return thinned(matrix, self.weighting.longest)


def once_per_batch(method: Callable[[Owner, UserBatch], Result]) -> Callable[[Owner, UserBatch], Result]:
    """For a model's view of the users, which several sources and features ask for."""

    @functools.wraps(method)
    def remembered(owner: Owner, users: UserBatch) -> Result:
        if method not in users.memo:
            users.memo[method] = method(owner, users)
        return users.memo[method]

    return remembered
