"""The item catalog: which items there are, where, and which may be recommended."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
from scipy import sparse

from ra_ngcf.core import earth
from ra_ngcf.core.arrays import Array, index_in
from ra_ngcf.core.sparse import ones
from ra_ngcf.data.attributes import GROUPS, by_group
from ra_ngcf.data.histories import coordinates


@dataclass(frozen=True)
class ItemCatalog:
    """An item's position here is its index in every model. Items that are newer than the models come last."""

    ids: pa.Array
    names: pa.Array
    coordinates: Array  # [items, 2], NaN where unknown
    regions: sparse.csr_array  # [items, regions]
    attributes: sparse.csr_array  # [items, values], one group's values after another's
    attribute_starts: Array  # [GROUPS + 1] of each group's first value
    allowed: Array  # [items] may be recommended
    private: Array  # [items] only to the one user who goes there

    @classmethod
    def of(cls, items: pa.Table, region_edges: pa.Table, allowed: Array, private: Array) -> "ItemCatalog":
        """From rows of `items` and of `item_region_edges`."""
        ids, names = (items[column].combine_chunks() for column in ("item_id", "name"))
        groups = by_group(items["attributes"], items["name"]).values()
        return cls(
            ids=ids,
            names=names,
            coordinates=coordinates(items),
            regions=region_matrix(region_edges, len(items)),
            attributes=sparse.hstack(list(groups), format="csr"),
            attribute_starts=np.cumsum([0, *(group.shape[1] for group in groups)]),
            allowed=allowed,
            private=private,
        )

    def attribute(self, group: str) -> sparse.csr_array:
        """[items, values] of one of GROUPS."""
        return self._attributes[group]

    @cached_property
    def _attributes(self) -> dict[str, sparse.csr_array]:
        bounds = zip(GROUPS, pairwise(self.attribute_starts), strict=True)
        return {group: self.attributes[:, start:stop] for group, (start, stop) in bounds}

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
