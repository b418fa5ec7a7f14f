"""Blocks of items, and what Spark brings to each block's task: only the histories that touch it, cut to the bone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy import sparse

from ra_ngcf.core.arrays import Array
from ra_ngcf.core.sparse import ones, only, rows_of, thinned
from ra_ngcf.data.histories import Histories

LONGEST_HISTORY = 3000  # work grows with the square of a history, so longer ones are thinned to this
PAIRS_A_TASK = 16_000_000  # of the histories that touch a block


def item_blocks(sample: sparse.csr_array, share: float, positions: Array, most_pairs: int = PAIRS_A_TASK) -> Array:
    """Each item's block, from a `share` of the users. The map is halved until few enough histories touch each part.

    People visit places that are near each other, so a history then touches few blocks.
    """
    sample, positions = thinned(sample, LONGEST_HISTORY), np.nan_to_num(positions)
    sizes, by_item = np.diff(sample.indptr), sample.T.tocsr()
    blocks, pending, count = np.zeros(sample.shape[1], np.int32), [np.arange(sample.shape[1])], 0
    while pending:
        items = pending.pop()
        users = np.bincount(by_item[items].indices, minlength=len(sizes)) > 0
        if len(items) == 1 or sizes[users].sum() <= most_pairs * share:
            blocks[items], count = count, count + 1
            continue
        items = items[np.argsort(positions[items, positions[items].std(axis=0).argmax()], kind="stable")]
        visits = np.diff(by_item.indptr)[items].cumsum()
        pending += np.split(items, [np.searchsorted(visits, visits[-1] / 2).clip(1, len(items) - 1)])
    return blocks


def touching(visits: sparse.csr_array, blocks: Array) -> sparse.csr_array:
    """[rows, blocks] of how many of a row's items are in each."""
    return visits @ ones(np.arange(len(blocks)), blocks, (len(blocks), blocks.max() + 1))


def rows_by_block(counts: sparse.csr_array) -> list[Array]:
    """From `touching`."""
    by_block = counts.T.tocsr()
    return np.split(by_block.indices, by_block.indptr[1:-1])


@dataclass(frozen=True)
class Shard:
    """One of `count` tasks that share out some rows."""

    number: int
    count: int

    @property
    def strided(self) -> slice:
        """Every n-th row, which evens out the work where it is skewed."""
        return slice(self.number, None, self.count)


@dataclass(frozen=True)
class Users:
    """A range of users, as a task reads them from the build."""

    histories: Histories
    locations: Array  # each one's position among the locations, or −1
    partitions: Array
    private: Array | None = None  # [items] to leave out, once that is known

    @cached_property
    def likes(self) -> Histories:
        """Each visit is a like, with its `item_index` and `count`; with times, its `day` and `first_day` too."""
        histories = self.histories
        items, offsets = histories.field("item_index"), histories.seen.indptr
        visits = sparse.csr_array((np.arange(len(items)), items, offsets), histories.seen.shape)
        visits = self._public(thinned(only(visits, histories.positive), LONGEST_HISTORY))
        fields = {"item_index": visits.indices.astype(np.int32), "count": histories.field("count")[visits.data]}
        if histories.now is not None:
            fields["day"] = histories.field("day")[visits.data]
            fields["first_day"] = histories.first_days[visits.data].astype(np.float32)
        lists = pa.ListArray.from_arrays(visits.indptr, pa.StructArray.from_arrays(fields.values(), list(fields)))
        columns = {name: histories.table[name] for name in ("user_id", "user_key")}
        columns |= {"location": self.locations, "partition": self.partitions, "visits": lists}
        return replace(histories, table=pa.table(columns))

    @cached_property
    def outings(self) -> sparse.csr_array:
        """[outings, items]: what one user liked on one day, or in one basket, where that is more than one item."""
        histories = self.histories
        if histories.now is None:
            return sparse.csr_array((0, histories.item_count), dtype=np.float32)
        events = histories.events
        kept = histories.positive[events.visit] & ~np.isnan(events.day)
        visits, days = events.visit[kept], np.floor(events.day[kept]).astype(np.int64)
        users = rows_of(histories.seen.indptr).astype(np.int64)[visits]
        found, outing = np.unique((users << 32) + days, return_inverse=True)
        matrix = ones(outing, histories.field("item_index")[visits], (len(found), histories.item_count)).minimum(1)
        return self._public(matrix[np.flatnonzero(np.diff(matrix.indptr) > 1)])

    def pieces(self, blocks: Array) -> Iterator[tuple[pa.Table, sparse.csr_array]]:
        """For each block, the likes and the outings that touch it. A user is `at_home` where most of theirs are."""
        counts = touching(self.likes.seen, blocks)
        home = counts.argmax(axis=1) if len(self.likes) else np.zeros(0)
        by_block = zip(rows_by_block(counts), rows_by_block(touching(self.outings, blocks)), strict=True)
        for block, (users, outings) in enumerate(by_block):
            yield self.likes.table.take(users).append_column("at_home", [home[users] == block]), self.outings[outings]

    def _public(self, matrix: sparse.csr_array) -> sparse.csr_array:
        return matrix if self.private is None else only(matrix, ~self.private[matrix.indices])


@dataclass(frozen=True)
class Block:
    """One task's work. Where there are more cores than blocks, several tasks each take a `shard` of one."""

    name: str  # for its files
    items: Array  # of this task
    shard: Shard
    likes: Histories  # `Users.likes` of everyone who likes an item of the block, in the order of their keys
    outings: sparse.csr_array


@dataclass(frozen=True)
class Rows:
    """Some rows of a sparse matrix, each with its key."""

    keys: Array
    matrix: sparse.csr_array

    @classmethod
    def stacked(cls, parts: list[Rows], width: int) -> Rows:
        parts = parts or [cls(np.zeros(0, np.int64), sparse.csr_array((0, width), dtype=np.float32))]
        matrix = sparse.vstack([rows.matrix for rows in parts], format="csr")
        return cls(np.concatenate([rows.keys for rows in parts]), matrix)

    @classmethod
    def joined(cls, parts: list[Callable[[], Rows]], width: int, height: int | None = None) -> Rows:
        """By key; with a `height`, keys are the rows' own numbers. `parts` are functions, called one at a time."""
        keys = np.arange(height) if height is not None else np.unique(np.concatenate([part().keys for part in parts]))
        sizes = np.zeros(len(keys), np.int32)
        for rows in (part() for part in parts):
            sizes[np.searchsorted(keys, rows.keys)] += np.diff(rows.matrix.indptr)
        offsets = np.append(np.int32(0), sizes.cumsum(dtype=np.int32))
        columns, values, filled = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32), offsets.copy()
        for rows in (part() for part in parts):
            own, sizes = np.searchsorted(keys, rows.keys), np.diff(rows.matrix.indptr)
            places = np.arange(rows.matrix.nnz, dtype=np.int32) + (filled[own] - rows.matrix.indptr[:-1]).repeat(sizes)
            columns[places], values[places] = rows.matrix.indices, rows.matrix.data
            filled[own] += sizes
        return cls(keys, sparse.csr_array((values, columns, offsets), (len(keys), width)))
