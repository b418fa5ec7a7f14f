"""Distant neighbors: clusters of like-minded locations, each location's most similar ones, and what each likes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from pyarrow.dataset import field
from scipy import sparse

from ra_ngcf.core import earth
from ra_ngcf.core.arrays import Array, index_in
from ra_ngcf.core.kernels import values_at
from ra_ngcf.core.sparse import from_lists, long_form, ones, padded
from ra_ngcf.core.top_k import Found, best_of_rows
from ra_ngcf.data.histories import coordinates
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.data.user_batch import UserBatch, once_per_batch
from ra_ngcf.models import spectral
from ra_ngcf.models.base import Model, TrainingData
from ra_ngcf.models.blocks import Block, Rows, Shard
from ra_ngcf.models.locations import Locations
from ra_ngcf.models.partitions import Partitioning

SIMILAR_LOCATIONS = 10
FAVOURITES = 200  # kept for each location
MOST_LEADS = 500
DAMPING = 5  # imagined residents who like nothing


def clustered(data: TrainingData) -> Locations:
    """The rows of `location_clusters`. They come before any model's fit, since they give the partitions."""
    places, config = Locations.gathered(data.view, data.homes()), data.config
    users = int(places["users"].to_numpy().sum())
    labels = spectral.spectral_clusters(data.location_items(places), users, config.neighbors.clusters, config.seed)
    places = places.append_column("cluster", pa.array(labels))
    return Locations(places.append_column("view", pa.repeat(data.view.name, len(places))))


def write_similar(data: TrainingData, shard: Shard) -> None:
    """A file of `similar_locations`."""
    places = data.locations.table
    ids, positions = places["location_id"], earth.positions(coordinates(places))
    rows = np.arange(len(ids))[shard.strided]
    found = spectral.most_similar(data.location_items(places), rows, SIMILAR_LOCATIONS)
    own, rank, other, similarity = long_form(rows, *found)
    columns = {
        "view": pa.repeat(data.view.name, len(own)),
        "location_id": ids.take(own),
        "rank": rank,
        "similar_location_id": ids.take(other),
        "similarity": similarity,
        "distance_km": pa.array(earth.distance_km(positions[own], positions[other]), from_pandas=True),
    }
    data.folder.write_part("similar_locations", f"{data.view.name}-{shard.number}", [pa.table(columns)])


def fans(liked: sparse.csr_array, locations: Array, count: int) -> sparse.csr_array:
    """[locations, items] of the residents who like each item."""
    return ones(locations, np.arange(len(locations)), (count, len(locations))) @ liked


def _rating_leads(data: TrainingData) -> sparse.csr_array:
    """Of each location, the MOST_LEADS that are largest either way. Without ratings, `favourites` is the average."""
    if data.mean_rating is None:
        return sparse.csr_array((len(data.locations.table), data.item_count), dtype=np.float32)
    leads = data.location_items(data.locations.table)
    leads.data -= data.mean_rating
    items, _ = best_of_rows(abs(leads), MOST_LEADS)
    return from_lists(items, values_at(leads, items), data.item_count)


@dataclass(frozen=True)
class LocationClusters(Model):
    name, version = "location_clusters", 2

    ids: pa.Array
    names: pa.Array
    coordinates: Array  # [locations, 2]
    clusters: Array  # [locations, cluster and users]
    similar: sparse.csr_array  # [locations, locations]
    favourites: sparse.csr_array  # [locations, items]: the damped share of the residents who like the item
    rating_leads: sparse.csr_array  # [locations, items]: its Bayesian average less the mean rating, where there are any
    partitioning: str
    seed: int
    reach_km: float = 30  # a home with no known location of its own takes the nearest within this

    @classmethod
    def fit_block(cls, data: TrainingData, block: Block) -> dict[str, Rows]:
        count = len(data.locations.table)
        items, users = best_of_rows(
            fans(block.likes.seen[:, block.items], block.likes.column("location"), count), FAVOURITES
        )
        return {
            "fans": Rows(
                np.arange(count), from_lists(np.append(block.items, -1).astype(np.int32)[items], users, data.item_count)
            )
        }

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        places, alike = data.locations, data.folder.read("similar_locations", where=field("view") == data.view.name)
        ids = places.table["location_id"].combine_chunks()
        pairs = index_in(alike["location_id"], ids), index_in(alike["similar_location_id"], ids)
        items, users = best_of_rows(data.rows("fans", len(ids)).matrix, FAVOURITES)
        return cls(
            ids=ids,
            names=places.table["name"].combine_chunks(),
            coordinates=coordinates(places.table),
            clusters=places.clusters,
            similar=sparse.csr_array((alike["similarity"].to_numpy(), pairs), (len(ids), len(ids)), np.float32),
            favourites=from_lists(items, users / (places.clusters[:, 1:] + DAMPING), data.item_count),
            rating_leads=_rating_leads(data),
            partitioning=data.config.neighbors.partitioning,
            seed=data.config.seed,
        )

    def for_catalog(self, catalog: ItemCatalog) -> Self:
        shape = len(self.ids), len(catalog)
        return replace(self, favourites=padded(self.favourites, *shape), rating_leads=padded(self.rating_leads, *shape))

    @once_per_batch
    def locations(self, users: UserBatch) -> Array:
        """Each user's position among the locations, or −1."""
        locations = np.array([self._rows.get(id, -1) for id in users.histories.table["location_id"].to_pylist()], int)
        lost = np.flatnonzero((locations < 0) & ~np.isnan(users.homes[:, 0]))
        if len(lost) and len(self.ids):
            centres = np.nan_to_num(self._partitioning.places)
            nearest = (users.homes[lost] @ centres.T).argmax(axis=1)
            near = earth.distance_km(users.homes[lost], centres[nearest]) <= self.reach_km
            locations[lost[near]] = nearest[near]
        return locations

    @once_per_batch
    def own(self, users: UserBatch) -> sparse.csr_array:
        """[users, locations], with a one at each user's."""
        return from_lists(self.locations(users)[:, None], np.ones((len(users), 1)), len(self.ids))

    @once_per_batch
    def alike(self, users: UserBatch) -> sparse.csr_array:
        """[users, locations] of how similar each is to the user's own."""
        return from_lists(*self._most_alike(users), len(self.ids))

    def own_and_alike(self, users: UserBatch) -> sparse.csr_array:
        """The sum of those two."""
        own, (others, similarities) = self.locations(users)[:, None], self._most_alike(users)
        return from_lists(np.hstack([own, others]), np.hstack([np.ones(own.shape), similarities]), len(self.ids))

    def _most_alike(self, users: UserBatch) -> Found:
        others, similarities = self._similar_lists
        return others[self.locations(users)], similarities[self.locations(users)]

    @cached_property
    def _similar_lists(self) -> Found:
        """With a last row for no location."""
        return best_of_rows(padded(self.similar, len(self.ids) + 1, len(self.ids)), SIMILAR_LOCATIONS)

    def partitions(self, users: UserBatch) -> Array:
        return self._partitioning.of(users.histories.column("user_key"), self.locations(users))

    def placed(self, users: UserBatch) -> Array:
        """Whether anything is known of where each user is."""
        return (self.locations(users) >= 0) | (~np.isnan(users.homes[:, 0]) & users.catalog.has_places)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {id: row for row, id in enumerate(self.ids.to_pylist())}

    @cached_property
    def _partitioning(self) -> Partitioning:
        return Partitioning(self.partitioning, self.clusters, earth.positions(self.coordinates), self.seed)
