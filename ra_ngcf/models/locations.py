"""The places that users live in, with their clusters."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow.dataset import field

from ra_ngcf.core import earth
from ra_ngcf.core.arrays import Array, index_in
from ra_ngcf.data.histories import Histories, coordinates
from ra_ngcf.lake.folder import Folder
from ra_ngcf.models.partitions import Partition, partitions


@dataclass(frozen=True)
class Locations:
    """One view of `location_clusters`, in the order of their ids."""

    table: pa.Table

    @staticmethod
    def gathered(histories: Histories) -> pa.Table:
        """The locations that have users, each at the middle of their homes."""
        users = histories.table.select(["location_id", "place_name"])
        for axis, values in zip("xyz", earth.positions(histories.coordinates).T, strict=True):
            users = users.append_column(axis, pa.array(values, from_pandas=True))
        aggregates = [*((axis, "sum") for axis in "xyz"), ("place_name", "min"), ([], "count_all")]
        found = (
            users.filter(field("location_id").is_valid())
            .group_by("location_id", use_threads=False)
            .aggregate(aggregates)
        )
        found = found.sort_by("location_id")
        middles = earth.coordinates(np.stack([found[f"{axis}_sum"].to_numpy() for axis in "xyz"], axis=1))
        latitude, longitude = (pa.array(axis, from_pandas=True) for axis in middles.T)
        names = [  # a grid cell's id means nothing to a reader
            name or (earth.spelt(*middle) if ":" in id and not np.isnan(middle[0]) else None)
            for id, name, middle in zip(
                found["location_id"].to_pylist(), found["place_name_min"].to_pylist(), middles, strict=True
            )
        ]
        columns = [found["location_id"], pa.array(names, pa.string()), latitude, longitude, found["count_all"]]
        return pa.table(columns, ["location_id", "name", "latitude", "longitude", "users"])

    @classmethod
    def read(cls, folder: Folder, view: str) -> "Locations":
        return cls(folder.read("location_clusters", where=field("view") == view).sort_by("location_id"))

    @property
    def clusters(self) -> Array:
        """[locations, cluster and users]."""
        return np.stack([self.table["cluster"].to_numpy(), self.table["users"].to_numpy()], axis=1)

    def of(self, users: Histories) -> Array:
        """Each user's row, or −1."""
        return index_in(users.table["location_id"], self.table["location_id"])

    def partitions(self, users: Histories, kind: str, seed: int) -> list[Partition]:
        places = earth.positions(coordinates(self.table))
        return partitions(kind, users.column("user_key"), self.of(users), self.clusters, places, seed)
