"""Users and their visits, as arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from ra_ngcf.core.arrays import Array, offsets_of

PRIVATE_VISITS = 3


@dataclass(frozen=True)
class Histories:
    """Rows of the `histories` table. Each user's visits are in the order of their items."""

    table: pa.Table
    item_count: int
    liked_from: float | None  # the lowest rating that is a positive

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: Array | slice) -> "Histories":
        table = self.table[rows] if isinstance(rows, slice) else self.table.take(rows)
        return Histories(table, self.item_count, self.liked_from)

    def joined_by(self, users: pa.Table) -> "Histories":
        """With more users, who have no visits. Their other columns may be left out."""
        users = users.append_column("size", pa.repeat(pa.scalar(0, pa.int32()), len(users)))
        users = users.append_column("visits", pa.array([[]] * len(users), self.table["visits"].type))
        return Histories(
            pa.concat_tables([self.table, users], promote_options="default"), self.item_count, self.liked_from
        )

    def column(self, name: str) -> Array:
        return self.table[name].to_numpy()

    @property
    def coordinates(self) -> Array:
        return coordinates(self.table)

    def field(self, name: str) -> Array:
        """One value for each visit: its `item_index`, `count`, `rating` or `day`. Missing ones are NaN."""
        return self._visits.flatten().field(name).to_numpy(zero_copy_only=False)

    def matrix(self, values: Array | None = None, where: Array | None = None) -> sparse.csr_array:
        """[users, items] of one value for each visit (default 1), or for some of the visits."""
        items, offsets = self.field("item_index"), offsets_of(self._visits)
        values = np.ones(len(items), np.float32) if values is None else values.astype(np.float32, copy=False)
        if where is not None and not where.all():
            offsets = np.concatenate([[0], where.cumsum()])[offsets].astype(np.int32)
            items, values = items[where], values[where]
        # Copied where Arrow holds them, since kernels are compiled for arrays that can be written.
        owned = tuple(np.require(array, requirements="W") for array in (values, items, offsets))
        return sparse.csr_array(owned, (len(self), self.item_count))

    @cached_property
    def positive(self) -> Array:
        return is_positive(self.field("count"), self.field("rating"), self.liked_from)

    @cached_property
    def frequency(self) -> Array:
        """A weight for each visit, which grows slowly from 1 with its count."""
        return 1 + np.log(np.maximum(self.field("count"), 1))

    @cached_property
    def seen(self) -> sparse.csr_array:
        return self.matrix()

    @cached_property
    def liked(self) -> sparse.csr_array:
        return self.seen if self.positive.all() else self.matrix(where=self.positive)

    @property
    def private(self) -> Array:
        """[items], by these users' visits."""
        return is_private(self.seen.sum(axis=0), self.matrix(self.field("count")).sum(axis=0))

    @property
    def rated(self) -> sparse.csr_array:
        ratings = self.field("rating")
        return self.matrix(ratings, ~np.isnan(ratings))

    @cached_property
    def _visits(self) -> pa.ListArray:
        return self.table["visits"].combine_chunks()


def is_positive(counts: Array, ratings: Array, liked_from: float | None) -> Array:
    """A rating decides. Without one a pair is a positive, unless returns or dislikes have cancelled its visits."""
    return np.where(np.isnan(ratings), ~(counts <= 0), ratings.astype(np.float32) >= np.float32(liked_from or 0))


def is_private(users: Any, visits: Any) -> Any:
    """Of each item: one person goes there again and again, and nobody else does, as to a home. Arrays or Columns."""
    return (users == 1) & (visits >= PRIVATE_VISITS)


def coordinates(table: pa.Table) -> Array:
    """[rows, latitude and longitude], NaN where unknown."""
    return np.stack([table["latitude"].to_numpy(), table["longitude"].to_numpy()], axis=1).astype(np.float64)
