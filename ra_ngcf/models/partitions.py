"""The paper's three ways to divide users (section 4)."""

from dataclasses import dataclass

import numpy as np

from ra_ngcf.core import earth
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.hashing import scramble


@dataclass(frozen=True)
class Partition:
    members: Array  # the users that its model is fitted on, in order
    served: Array  # the users whose model it is


def partition_of(kind: str, keys: Array, locations: Array, clusters: Array, seed: int) -> Array:
    """Each user's partition, from their location's position (−1 for none). −1 is the full model.

    A random partition follows from the user's key, in the clusters' proportions, so that it needs no table of users.
    """
    if kind == "local":
        return locations
    if kind == "distant":
        return np.append(clusters[:, 0], -1)[locations]
    sizes = np.bincount(clusters[:, 0], clusters[:, 1], 1)
    drawn = np.searchsorted(sizes.cumsum(), scramble(seed, keys) / 2.0**64 * sizes.sum(), side="right")
    return np.where(locations >= 0, np.minimum(drawn, len(sizes) - 1), -1)


def partitions(kind: str, keys: Array, locations: Array, clusters: Array, places: Array, seed: int) -> list[Partition]:
    """`clusters` is [locations, cluster and users], and `places` their positions. With one cluster there are none."""
    if not clusters[:, 0].any():
        return []
    own = partition_of(kind, keys, locations, clusters, seed)
    order = np.argsort(own, kind="stable")
    served = np.split(order, np.bincount(own + 1).cumsum())[1:-1]
    if kind != "local":
        return [Partition(users, users) for users in served]
    targets = np.bincount(clusters[:, 0], clusters[:, 1])[clusters[:, 0]]
    found = []
    for location, users in enumerate(served):
        distances = earth.distance_km(places[location], places)  # unknown ones sort last
        distances[location] = -1
        nearest = np.argsort(distances, kind="stable")
        reach = np.searchsorted(clusters[nearest, 1].cumsum(), targets[location]) + 1
        found.append(Partition(np.flatnonzero(np.isin(locations, nearest[:reach])), users))
    return found
