"""Users and their visits, as arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from ra_ngcf.core.arrays import Array, offsets_of
from ra_ngcf.core.sparse import of_parts, only

PRIVATE_VISITS = 3
MICROSECONDS_A_DAY = 86_400 * 10**6


class Events(NamedTuple):
    """The rows behind the visits. A visit that has none of its own counts as one event, on its day."""

    visit: Array  # which one, counted over all the users
    day: Array
    weight: Array  # its strength; 0 for a return or a dislike


@dataclass(frozen=True)
class Histories:
    """Rows of the `histories` table. Each user's visits are in the order of their items."""

    table: pa.Table
    item_count: int
    liked_from: float | None  # the lowest rating that is a positive
    now: float | None = None  # the day that they are as of, counted from 1970; None where the log has no times

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: Array | slice) -> Histories:
        table = self.table[rows] if isinstance(rows, slice) else self.table.take(rows)
        return replace(self, table=table)

    def joined_by(self, users: pa.Table) -> Histories:
        """With more users, who have no visits. Their other columns may be left out."""
        users = users.append_column("size", pa.repeat(pa.scalar(0, pa.int32()), len(users)))
        users = users.append_column("visits", pa.array([[]] * len(users), self.table["visits"].type))
        return replace(self, table=pa.concat_tables([self.table, users], promote_options="default"))

    def column(self, name: str) -> Array:
        return self.table[name].to_numpy()

    @property
    def coordinates(self) -> Array:
        return coordinates(self.table)

    def field(self, name: str) -> Array:
        """One value for each visit: its `item_index`, `count`, `rating` or `day`. Missing ones are NaN."""
        return self._each_visit.field(name).to_numpy(zero_copy_only=False)

    def matrix(self, values: Array | None = None, where: Array | None = None) -> sparse.csr_array:
        """[users, items] of one value for each visit (default 1), or for some of the visits."""
        items, offsets = self.field("item_index"), offsets_of(self._visits)
        values = np.ones(len(items), np.float32) if values is None else values.astype(np.float32, copy=False)
        # Copied where Arrow holds them, since kernels are compiled for arrays that can be written.
        offsets, items, values = (each if each.flags.writeable else each.copy() for each in (offsets, items, values))
        matrix = of_parts(offsets, items, values, self.item_count)
        return matrix if where is None else only(matrix, where)

    @cached_property
    def positive(self) -> Array:
        return is_positive(self.field("count"), self.field("rating"), self.liked_from)

    @cached_property
    def strength(self) -> Array:
        """Of each visit, up to 1: a view is less than a purchase."""
        return np.where(self.field("count") > 0, np.minimum(self.field("count"), 1), 1)

    @cached_property
    def frequency(self) -> Array:
        """A weight for each visit, which grows slowly with its count."""
        return self.strength * (1 + np.log(np.maximum(self.field("count"), 1)))

    @cached_property
    def event_counts(self) -> Array:
        return np.fmax(self.field("events"), 0).astype(np.int64)

    @cached_property
    def events(self) -> Events:
        stored, bare = self.table["events"].combine_chunks().flatten(), np.flatnonzero(self.event_counts == 0)
        moments = stored.field("timestamp").cast(pa.int64()).to_numpy(zero_copy_only=False)
        counts, strengths = (stored.field(name).to_numpy(zero_copy_only=False) for name in ("count", "strength"))
        return Events(
            visit=np.append(np.arange(len(self.event_counts)).repeat(self.event_counts), bare),
            day=np.append(moments / MICROSECONDS_A_DAY, self.field("day")[bare]),
            weight=np.append(counts.clip(0, 1) * strengths.clip(min=0), self.field("count")[bare]),
        )

    @cached_property
    def occasions(self) -> Array:
        """How often each visit was made, whatever the quantity."""
        return np.bincount(self.events.visit, self.events.weight, len(self.event_counts))

    @cached_property
    def first_days(self) -> Array:
        """Of each visit; its `day` is the last."""
        days = np.full(len(self.event_counts), np.nan)
        np.fmin.at(days, self.events.visit, self.events.day)
        return days

    def age(self, days: Array) -> Array:
        """The days from then until now, NaN where either is unknown."""
        return np.maximum((np.nan if self.now is None else self.now) - days.astype(np.float64), 0)

    def fade(self, days: Array, half_life: float) -> Array:
        """A weight that halves with age. What has no time keeps it whole."""
        return np.exp2(-np.fmax(self.age(days), 0) / half_life)

    @cached_property
    def seen(self) -> sparse.csr_array:
        return self.matrix()

    @cached_property
    def liked(self) -> sparse.csr_array:
        return self.seen if self.positive.all() else self.matrix(where=self.positive)

    @property
    def rated(self) -> sparse.csr_array:
        ratings = self.field("rating")
        return self.matrix(ratings, ~np.isnan(ratings))

    @cached_property
    def _visits(self) -> pa.ListArray:
        return self.table["visits"].combine_chunks()

    @cached_property
    def _each_visit(self) -> pa.StructArray:
        return self._visits.flatten()


def is_positive(counts: Array, ratings: Array, liked_from: float | None) -> Array:
    """A rating decides. Without one a pair is a positive, unless returns or dislikes have cancelled its visits."""
    return np.where(np.isnan(ratings), ~(counts <= 0), ratings.astype(np.float32) >= np.float32(liked_from or 0))


def is_private(users: Any, visits: Any) -> Any:
    """Of each item: one person goes there again and again, and nobody else does, as to a home. Arrays or Columns."""
    return (users == 1) & (visits >= PRIVATE_VISITS)


def coordinates(table: pa.Table) -> Array:
    """[rows, latitude and longitude], NaN where unknown."""
    return np.stack([table["latitude"].to_numpy(), table["longitude"].to_numpy()], axis=1).astype(np.float64)
