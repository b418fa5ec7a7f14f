"""Distant neighbors: clusters of like-minded locations, each location's most similar ones, and what each likes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from ra_ngcf.config.settings import Config
from ra_ngcf.core import earth
from ra_ngcf.core.arrays import Array, index_in
from ra_ngcf.core.kernels import values_at
from ra_ngcf.core.sparse import from_lists, long_form, ones, padded
from ra_ngcf.core.top_k import ItemFilter, best_of_product
from ra_ngcf.data.histories import Histories, coordinates
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.data.user_batch import UserBatch, once_per_batch
from ra_ngcf.lake.builds import View
from ra_ngcf.models import spectral
from ra_ngcf.models.base import Model, Shard, TrainingData
from ra_ngcf.models.locations import Locations
from ra_ngcf.models.partitions import partition_of

SIMILAR_LOCATIONS = 10
FAVOURITES = 200  # kept for each location
MOST_LEADS = 500
DAMPING = 5  # imagined residents who like nothing


def cluster_locations(view: View, histories: Histories, config: Config) -> Locations:
    """The rows of `location_clusters`. They come before any model's fit, since they give the partitions."""
    places = Locations.gathered(histories)
    averages, users = view.location_items(places["location_id"], "bayesian_average"), places["users"].to_numpy().sum()
    labels = spectral.spectral_clusters(averages, int(users), config.neighbors.clusters, config.seed)
    places = places.append_column("cluster", pa.array(labels))
    return Locations(places.append_column("view", pa.repeat(view.name, len(places))))


def fans(histories: Histories, places: Locations) -> sparse.csr_array:
    """[locations, items] of the residents who like each item."""
    return _residents(histories, places) @ histories.liked


def _rating_leads(data: TrainingData) -> sparse.csr_array:
    """Of each location, the MOST_LEADS that are largest either way. Without ratings, `favourites` is the average."""
    shape = len(data.locations.table), data.histories.item_count
    if data.mean_rating is None:
        return sparse.csr_array(shape, dtype=np.float32)
    leads = data.location_items()
    leads.data -= data.mean_rating
    each_location = sparse.eye_array(shape[0], format="csr")
    items, _ = best_of_product(each_location, abs(leads), ItemFilter.of(sparse.csr_array(shape)), MOST_LEADS)
    return from_lists(items, values_at(leads, items), shape[1])


def _residents(histories: Histories, places: Locations) -> sparse.csr_array:
    return ones(places.of(histories), np.arange(len(histories)), (len(places.table), len(histories)))


@dataclass(frozen=True)
class LocationClusters(Model):
    name, table = "location_clusters", "similar_locations"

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
    def fit_shard(cls, data: TrainingData, shard: Shard) -> Iterator[pa.Table]:
        ids, positions = data.locations.table["location_id"], earth.positions(coordinates(data.locations.table))
        rows = np.arange(len(ids))[shard.strided]
        found = spectral.most_similar(data.location_items(), rows, SIMILAR_LOCATIONS)
        own, rank, other, similarity = long_form(rows, *found)
        yield pa.table(
            {
                "view": pa.repeat(data.view.name, len(own)),
                "location_id": ids.take(own),
                "rank": rank,
                "similar_location_id": ids.take(other),
                "similarity": similarity,
                "distance_km": pa.array(earth.distance_km(positions[own], positions[other]), from_pandas=True),
            }
        )

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        places, histories, alike = data.locations, data.histories, data.table("similar_locations")
        ids = places.table["location_id"].combine_chunks()
        pairs = index_in(alike["location_id"], ids), index_in(alike["similar_location_id"], ids)
        residents = _residents(histories, places)
        any_item = ItemFilter.of(sparse.csr_array((len(ids), histories.item_count)))
        items, users = best_of_product(residents, histories.liked, any_item, FAVOURITES)
        return cls(
            ids=ids,
            names=places.table["name"].combine_chunks(),
            coordinates=coordinates(places.table),
            clusters=places.clusters,
            similar=sparse.csr_array((alike["similarity"].to_numpy(), pairs), (len(ids), len(ids)), np.float32),
            favourites=from_lists(items, users / (residents.sum(axis=1)[:, None] + DAMPING), histories.item_count),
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
        locations = index_in(users.histories.table["location_id"], self.ids).copy()
        lost = np.flatnonzero((locations < 0) & ~np.isnan(users.homes[:, 0]))
        if len(lost) and len(self.ids):
            centres = np.nan_to_num(earth.positions(self.coordinates))
            nearest = (users.homes[lost] @ centres.T).argmax(axis=1)
            near = earth.distance_km(users.homes[lost], centres[nearest]) <= self.reach_km
            locations[lost[near]] = nearest[near]
        return locations

    @once_per_batch
    def own(self, users: UserBatch) -> sparse.csr_array:
        """[users, locations], with a one at each user's."""
        return ones(np.arange(len(users)), self.locations(users), (len(users), len(self.ids)))

    def partitions(self, users: UserBatch) -> Array:
        keys = users.histories.column("user_key")
        return partition_of(self.partitioning, keys, self.locations(users), self.clusters, self.seed)

    def placed(self, users: UserBatch) -> Array:
        """Whether anything is known of where each user is."""
        return (self.locations(users) >= 0) | (~np.isnan(users.homes[:, 0]) & users.catalog.located.any())
