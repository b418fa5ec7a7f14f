"""One view of a build as arrays, read with no JVM."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyarrow.dataset import Expression, field
from scipy import sparse

from ra_ngcf import dates
from ra_ngcf.evaluation.metrics import Truth
from ra_ngcf.histories import Histories, index_in, is_positive, ones
from ra_ngcf.lake.catalog import BUILD, Entry
from ra_ngcf.lake.folder import Folder
from ra_ngcf.lake.records import Tally
from ra_ngcf.lake.schemas import HOLDOUT, location_item_table

ALL_KEYS = 2**63


def keys_between(low: int, high: int) -> Expression:
    return (field("user_key") >= low) & (field("user_key") <= high - 1)


def first_share(share: float) -> Expression:
    return keys_between(0, int(ALL_KEYS * min(share, 1)))


def tallies(run: Entry) -> dict[str, Tally]:
    """Of a build or a scoring, by source."""
    return {name: Tally(**tally) for name, tally in run.details["sources"].items()}


def as_of(run: Entry) -> date:
    return date.fromisoformat(run.details.get("as_of") or run.details.get("run_date") or str(run.created_at.date()))


def last_day(run: Entry) -> date | None:
    """Where the visits that a build or a scoring read end."""
    if run.format_version >= 3 or not tallies(run)["interactions"].present.get("timestamp"):
        return tallies(run)["interactions"].last_day
    if run.kind != BUILD:
        return as_of(run)
    days = compute.value_counts(run.folder.read("user_item_edges", ["timestamp"])[0].drop_null().cast(pa.date32()))
    return dates.last_day(
        {day: n for day, n in zip(*(c.to_pylist() for c in days.flatten()), strict=True) if day <= as_of(run)}
    )


@dataclass(frozen=True)
class View:
    build: Entry
    name: str

    @property
    def liked_from(self) -> float | None:
        return self.build.details["liked_from"][self.name]

    @cached_property
    def items(self) -> pa.Table:
        return self._places.read("items").sort_by("item_index").combine_chunks()

    @property
    def _places(self) -> Folder:
        """Where the visits carry the items' coordinates, `holdout` has its own, from the train rows."""
        own = self.build.folder / self.name
        return own if own.has_table("items") else self.build.folder

    def regions(self) -> sparse.csr_array:
        return region_matrix(self._places.read("item_region_edges"), len(self.items))

    def sample(self, users: int) -> Expression:
        """About this many users, at random and always the same. Test rows have no say in who they are."""
        return first_share(users / self.build.details["users"][HOLDOUT])

    def histories(self, where: Expression | None = None) -> Histories:
        """In the order of their keys."""
        own = field("view") == self.name
        table = self.build.folder.read("histories", where=own if where is None else own & where)
        table = table.sort_by([("user_key", "ascending"), ("user_id", "ascending")])
        return Histories(table, self.build.details["items"], self.liked_from)

    def held_out(self, split: str, where: Expression) -> pa.Table:
        """A split's pairs, with the rating that `holdout` would see."""
        columns = ["user_id", "user_key", "item_id", "item_index", "holdout_count", "holdout_rating"]
        return self.build.folder.read("user_item_edges", columns, (field("split") == split) & where)

    def location_items(self, locations: pa.Array, column: str) -> sparse.csr_array:
        """[locations, items] of `bayesian_average` or `rating_count`."""
        cells = self.build.folder.read(location_item_table(self.name), ["location_id", "item_index", column])
        rows = index_in(cells["location_id"], locations)
        places = rows[rows >= 0], cells["item_index"].to_numpy()[rows >= 0]
        values = cells[column].to_numpy()[rows >= 0].astype(np.float32)
        return sparse.csr_array((values, places), (len(locations), self.build.details["items"]))


def truth(pairs: pa.Table, users: Histories) -> tuple[Truth, sparse.csr_array]:
    """These users' positives among held-out pairs, and all of their pairs."""
    rows, items = index_in(pairs["user_id"], users.table["user_id"]), pairs["item_index"].to_numpy()
    liked = is_positive(pairs["holdout_count"].to_numpy(), pairs["holdout_rating"].to_numpy(), users.liked_from)
    shape = len(users), users.item_count
    relevant = ones(rows[liked], items[liked], shape)
    return Truth(relevant, np.diff(relevant.indptr)), ones(rows, items, shape)


def region_matrix(edges: pa.Table, items: int) -> sparse.csr_array:
    """[items, regions], with regions in the order of their ids."""
    ids = edges["region_id"].unique().sort()
    return ones(edges["item_index"].to_numpy(), index_in(edges["region_id"], ids), (items, len(ids)))
