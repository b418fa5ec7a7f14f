"""The item catalog: which items there are, where, of what kinds, and which may be recommended."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyarrow.dataset import field
from scipy import sparse

from ra_ngcf.config.facets import column_facet, condition_facet, is_condition
from ra_ngcf.core import earth
from ra_ngcf.core.arrays import Array, index_in, take_or_null
from ra_ngcf.core.sparse import ones
from ra_ngcf.data.attributes import by_group, by_value
from ra_ngcf.data.histories import coordinates

Facets = Mapping[str, pa.Array | pa.ChunkedArray]  # each item's text, by facet; "true" where a condition holds


@dataclass(frozen=True)
class ItemCatalog:
    """An item's position here is its index in every model. Items that are newer than the models come last."""

    ids: pa.Array
    names: pa.Array
    coordinates: Array  # [items, 2], NaN where unknown
    regions: sparse.csr_array  # [items, regions]
    attributes: dict[str, sparse.csr_array]  # [items, values] of each of GROUPS
    facets: dict[str, sparse.csr_array]  # [items, values] of what lists ask; a condition has one column
    allowed: Array  # [items] exist, and may be recommended where a list's own settings agree
    private: Array  # [items] only to the one user who goes there

    @classmethod
    def of(cls, items: pa.Table, region_edges: pa.Table, allowed: Array, private: Array, facets: Facets) -> ItemCatalog:
        """From rows of `items` and of `item_region_edges`."""
        ids, names = (items[column].combine_chunks() for column in ("item_id", "name"))
        regions, attributes = region_matrix(region_edges, len(items)), by_group(items["attributes"], items["name"])
        return cls(ids, names, coordinates(items), regions, attributes, _matrices(facets), allowed, private)

    def with_facets(self, ids: pa.Array | pa.ChunkedArray, facets: Facets) -> ItemCatalog:
        """More of them, which are given for the items of these ids."""
        return self.with_facets_of(replace(self, ids=ids, facets=_matrices(facets)))

    def with_facets_of(self, other: ItemCatalog) -> ItemCatalog:
        """Those that it lacks."""
        theirs = ones(np.arange(len(self)), index_in(self.ids, other.ids), (len(self), len(other)))
        lacking = {name: theirs @ matrix for name, matrix in other.facets.items() if name not in self.facets}
        return replace(self, facets=self.facets | lacking)

    def meeting(self, sql: str | None) -> Array:
        """[items] that are allowed, and of which a list's condition is true."""
        return self.allowed & (np.diff(self.facets[condition_facet(sql)].indptr) > 0) if sql else self.allowed

    def values(self, column: str) -> sparse.csr_array:
        """[items, values] of a column that a list caps."""
        return self.attributes["chain"] if column == "name" else self.facets[column_facet(column)]

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def public(self) -> Array:
        """May be recommended to someone who has not been there."""
        return self.allowed & ~self.private

    @cached_property
    def located(self) -> Array:
        return ~np.isnan(self.coordinates[:, 0])

    @cached_property
    def has_places(self) -> bool:
        return bool(self.located.any())

    @cached_property
    def positions(self) -> Array:
        return earth.positions(self.coordinates)

    @cached_property
    def finite_positions(self) -> Array:
        """An item with no coordinates is at the Earth's centre, far from everything."""
        return np.nan_to_num(self.positions).astype(np.float32)


def region_matrix(edges: pa.Table, items: int) -> sparse.csr_array:
    """[items, regions], with regions in the order of their ids."""
    ids = edges["region_id"].unique().sort()
    return ones(edges["item_index"].to_numpy(), index_in(edges["region_id"], ids), (items, len(ids)))


def facet_rows(facets: Facets) -> pa.Table:
    """Of the table `item_facets`."""
    schema = pa.schema({"item_index": pa.int64(), "facet": pa.string(), "value": pa.string()})
    parts = [
        pa.table([np.arange(len(own)), pa.repeat(name, len(own)), own], schema=schema) for name, own in facets.items()
    ]
    return pa.concat_tables([schema.empty_table(), *parts])


def facets_of(rows: pa.Table, items: int) -> dict[str, pa.ChunkedArray]:
    """From those rows."""
    by_facet = {name: rows.filter(field("facet") == name) for name in rows["facet"].unique().to_pylist()}
    everything = pa.array(np.arange(items, dtype=np.int32))
    return {name: take_or_null(own, index_in(everything, own["item_index"]))["value"] for name, own in by_facet.items()}


def _matrices(facets: Facets) -> dict[str, sparse.csr_array]:
    def where_true(texts: pa.Array | pa.ChunkedArray) -> sparse.csr_array:
        holds = np.asarray(compute.equal(texts, "true").fill_null(False))
        return ones(np.arange(len(texts)), holds - 1, (len(texts), 1))

    return {name: where_true(texts) if is_condition(name) else by_value(texts) for name, texts in facets.items()}
