"""The places that users live in, with their clusters."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyarrow.dataset import field

from ra_ngcf.core import earth
from ra_ngcf.core.arrays import Array, index_in, take_or_null
from ra_ngcf.data.histories import Histories, coordinates
from ra_ngcf.geography import gazetteer
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.folder import Folder
from ra_ngcf.models.partitions import Partitioning


@dataclass(frozen=True)
class Locations:
    """One view of `location_clusters`, in the order of their ids."""

    table: pa.Table

    @staticmethod
    def gathered(view: View, homes: Iterable[pa.Table] | None = None) -> pa.Table:
        """The locations that have users, each at the middle of their homes, which are the view's by default."""
        parts = [_summed(_as_sums(some)) for some in (view.homes() if homes is None else homes)]
        found = _summed(pa.concat_tables(parts)).sort_by("location_id")
        middles = earth.coordinates(np.stack([found[axis].to_numpy() for axis in "xyz"], axis=1))
        latitude, longitude = (pa.array(axis, from_pandas=True) for axis in middles.T)
        regions = take_or_null(view.region_names, index_in(found["location_id"], view.region_names["region_id"]))
        names = compute.coalesce(regions["name"], found["place_name"]).combine_chunks()
        unnamed = names.is_null().to_numpy(zero_copy_only=False)
        names = compute.replace_with_mask(names, unnamed, pa.array(gazetteer.names(middles[unnamed]), pa.string()))
        columns = [found["location_id"], names, latitude, longitude, found["users"]]
        return pa.table(columns, ["location_id", "name", "latitude", "longitude", "users"])

    @classmethod
    def read(cls, folder: Folder, view: str) -> Locations:
        return cls(folder.read("location_clusters", where=field("view") == view).sort_by("location_id"))

    @property
    def clusters(self) -> Array:
        """[locations, cluster and users]."""
        return np.stack([self.table["cluster"].to_numpy(), self.table["users"].to_numpy()], axis=1)

    def of(self, users: Histories) -> Array:
        """Each user's row, or −1."""
        return index_in(users.table["location_id"], self.table["location_id"])

    def partitioning(self, kind: str, seed: int) -> Partitioning:
        return Partitioning(kind, self.clusters, earth.positions(coordinates(self.table)), seed)


def _as_sums(homes: pa.Table) -> pa.Table:
    axes = zip("xyz", earth.positions(coordinates(homes)).T, strict=True)
    columns = {name: homes[name] for name in ("location_id", "place_name")} | {"users": np.ones(len(homes), int)}
    rows = pa.table(columns | {axis: pa.array(values, from_pandas=True) for axis, values in axes})
    return rows.filter(field("location_id").is_valid())


def _summed(rows: pa.Table) -> pa.Table:
    aggregates = [("place_name", "min"), ("users", "sum"), *((axis, "sum") for axis in "xyz")]
    found = rows.group_by("location_id", use_threads=False).aggregate(aggregates)
    return found.rename_columns({f"{name}_{how}": name for name, how in aggregates})
