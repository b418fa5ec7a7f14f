"""One view of a build as arrays, read with no JVM."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyarrow.dataset import Expression, field
from scipy import sparse

from ra_ngcf.config.facets import condition_facet
from ra_ngcf.core.accuracy import Truth
from ra_ngcf.core.arrays import Array, index_in
from ra_ngcf.core.sparse import ones
from ra_ngcf.data import dates
from ra_ngcf.data.histories import MICROSECONDS_A_DAY, Histories, is_positive, is_private
from ra_ngcf.data.items import ItemCatalog, facets_of, region_matrix
from ra_ngcf.lake.catalog import Entry
from ra_ngcf.lake.folder import Folder
from ra_ngcf.lake.records import Build
from ra_ngcf.lake.schemas import HOLDOUT, SCHEMAS, TRAIN, location_item_table

ALL_KEYS = 2**63
ACTIVE = field("size") > 0
USERS_A_GROUP = 2**12  # of a file's rows, so that a few users can be read quickly


def keys_between(low: int, high: int) -> Expression:
    return (field("user_key") >= low) & (field("user_key") <= high - 1)


def first_share(share: float) -> Expression:
    return keys_between(0, int(ALL_KEYS * min(share, 1)))


def key_range(number: int, count: int) -> Expression:
    """One of `count` equal ranges."""
    width = -(-ALL_KEYS // count)
    return keys_between(number * width, min((number + 1) * width, ALL_KEYS))


def range_of(keys: Array, count: int) -> Array:
    return (keys.astype(np.uint64) // np.uint64(-(-ALL_KEYS // count))).astype(np.int64)


@dataclass(frozen=True)
class View:
    """`holdout` knows only the train rows, and `full` every row."""

    build: Entry[Build]
    name: str

    @property
    def liked_from(self) -> float | None:
        return self.build.facts.liked_from[self.name]

    @property
    def pairs(self) -> int:
        return self.build.facts.pairs[TRAIN] if self.name == HOLDOUT else self.build.facts.rows.used

    @cached_property
    def items(self) -> pa.Table:
        return self._places.read("items").sort_by("item_index").combine_chunks()

    @property
    def _places(self) -> Folder:
        """Where the visits carry the items' coordinates, `holdout` has its own, from the train rows."""
        own = self.build.folder / self.name
        return own if own.has_table("items") else self.build.folder

    @property
    def now(self) -> float | None:
        """The day that it is as of, counted from 1970."""
        facts = self.build.facts
        return (
            facts.cuts[0] / MICROSECONDS_A_DAY if facts.cuts and self.name == HOLDOUT else dates.end_of(facts.last_day)
        )

    @cached_property
    def region_edges(self) -> pa.Table:
        return self._places.read("item_region_edges")

    def regions(self) -> sparse.csr_array:
        return region_matrix(self.region_edges, len(self.items))

    @cached_property
    def region_names(self) -> pa.Table:
        """A build before format 3 has none."""
        columns, folder = ["region_id", "name"], self.build.folder
        return folder.read("regions", columns) if folder.has_table("regions") else SCHEMAS["regions"].empty_table()

    def catalog(self, visitors: Array, visits: Array) -> ItemCatalog:
        """From each item's totals. To `holdout`, an item that only held-out rows mention does not exist yet."""
        exists = self.items["listed"].to_numpy() | (visitors > 0) | (self.name != HOLDOUT)
        folder, eligible = self.build.folder, self.build.config.scoring.eligible
        facets = facets_of(folder.read("item_facets"), len(exists)) if folder.has_table("item_facets") else {}
        facets |= {condition_facet(eligible): self.items["eligible"].cast(pa.string())} if eligible else {}
        return ItemCatalog.of(self.items, self.region_edges, exists, is_private(visitors, visits), facets)

    def homes(self) -> Iterator[pa.Table]:
        """Of the users who have a visit, some at a time."""
        columns = ["location_id", "latitude", "longitude", "place_name"]
        yield SCHEMAS["histories"].empty_table().select(columns)
        yield from map(
            pa.table, self.build.folder.scan("histories", columns, (field("view") == self.name) & ACTIVE).to_batches()
        )

    def sample(self, users: int) -> Expression:
        """About this many users, at random and always the same. Test rows have no say in who they are."""
        return first_share(users / self.build.facts.users[HOLDOUT])

    def histories(self, where: Expression | None = None, with_events: bool = True) -> Histories:
        """In the order of their keys."""
        columns = [name for name in SCHEMAS["histories"].names if with_events or name != "events"]
        own = field("view") == self.name
        table = self.build.folder.read("histories", columns, own if where is None else own & where)
        table = table.sort_by([("user_key", "ascending"), ("user_id", "ascending")])
        return Histories(table, self.build.facts.items, self.liked_from, self.now)

    def held_out(self, split: str, where: Expression) -> pa.Table:
        """A split's pairs, with the rating that `holdout` would see."""
        columns = ["user_id", "user_key", "item_id", "item_index", "holdout_count", "holdout_rating"]
        return self.build.folder.read("user_item_edges", columns, (field("split") == split) & where)

    def location_items(self, locations: pa.Array, column: str) -> sparse.csr_array:
        """[locations, items] of `bayesian_average` or `rating_count`."""
        cells = self.build.folder.scan(location_item_table(self.name), ["location_id", "item_index", column])
        found = [(np.zeros(0, np.float32), np.zeros(0, np.int32), np.zeros(0, np.int32))]
        for some in cells.to_batches():
            rows = index_in(some["location_id"], locations)
            values = some[column].to_numpy().astype(np.float32), rows, some["item_index"].to_numpy()
            found.append((values[0][rows >= 0], rows[rows >= 0], values[2][rows >= 0]))
        data, *places = map(np.concatenate, zip(*found, strict=True))
        return sparse.csr_array((data, places), (len(locations), self.build.facts.items))


def truth(pairs: pa.Table, users: Histories) -> tuple[Truth, sparse.csr_array]:
    """These users' positives among held-out pairs, and all of their pairs."""
    rows, items = index_in(pairs["user_id"], users.table["user_id"]), pairs["item_index"].to_numpy()
    liked = is_positive(pairs["holdout_count"].to_numpy(), pairs["holdout_rating"].to_numpy(), users.liked_from)
    shape = len(users), users.item_count
    relevant = ones(rows[liked], items[liked], shape)
    return Truth.of(relevant), ones(rows, items, shape)
