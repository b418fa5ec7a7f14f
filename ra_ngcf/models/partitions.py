"""The paper's three ways to divide users (section 4)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ra_ngcf.core import earth
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.hashing import scramble
from ra_ngcf.core.sparse import ones

EVERYONE = -1  # the partition of the global model, which serves the users who have no location


@dataclass(frozen=True)
class Partitioning:
    """It holds nothing for any user: a partition follows from their key and their location."""

    kind: str  # `neighbors.partitioning`
    clusters: Array  # [locations, cluster and users]
    places: Array  # [locations, 3] of positions
    seed: int

    @cached_property
    def count(self) -> int:
        """With one cluster there are none."""
        if not self.clusters[:, 0].any():
            return 0
        return len(self.clusters) if self.kind == "local" else len(self._cluster_users)

    def of(self, keys: Array, locations: Array) -> Array:
        """The partition whose model serves each user, from their location's position (−1 for none)."""
        if not self.count:
            return np.full(len(keys), EVERYONE)
        if self.kind == "local":
            return locations
        if self.kind == "distant":
            return np.append(self.clusters[:, 0], EVERYONE)[locations]
        sizes = self._cluster_users
        drawn = np.searchsorted(sizes.cumsum(), scramble(self.seed, keys) / 2.0**64 * sizes.sum(), side="right")
        return np.where(locations >= 0, np.minimum(drawn, len(sizes) - 1), EVERYONE)

    def members(self, partition: int) -> Array:
        """[count + 1]: the partitions, with EVERYONE last, on whose users this one's model is fitted.

        A `local` one takes in the nearest locations, up to the size of its own location's cluster.
        """
        members = np.full(self.count + 1, partition == EVERYONE)
        members[partition] = True
        if self.kind == "local" and partition != EVERYONE:
            distances = earth.distance_km(self.places[partition], self.places)  # unknown ones sort last
            distances[partition] = -1
            nearest, target = np.argsort(distances, kind="stable"), self._cluster_users[self.clusters[partition, 0]]
            members[nearest[: np.searchsorted(self.clusters[nearest, 1].cumsum(), target) + 1]] = True
        return members

    def grouping(self, partitions: Array) -> sparse.csr_array:
        """[count + 1, users], which sums users' rows by their partitions."""
        return ones(partitions % (self.count + 1), np.arange(len(partitions)), (self.count + 1, len(partitions)))

    @cached_property
    def _cluster_users(self) -> Array:
        return np.bincount(self.clusters[:, 0], self.clusters[:, 1])
