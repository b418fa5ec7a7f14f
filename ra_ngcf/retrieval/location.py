"""What the user's location, and those most like it, like."""

from dataclasses import dataclass

from ra_ngcf.core.top_k import Found, ItemFilter, best_of_product
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.models.base import Models
from ra_ngcf.models.location_clusters import LocationClusters
from ra_ngcf.retrieval.base import CandidateSource


@dataclass(frozen=True)
class LocationFavourites(CandidateSource):
    name, label = "location", "Liked in similar locations"

    def top(self, users: UserBatch, models: Models, item_filter: ItemFilter, size: int) -> Found:
        locations = models[LocationClusters]
        return best_of_product(locations.own_and_alike(users), locations.favourites, item_filter, size)

    def applies(self, models: Models, catalog: ItemCatalog) -> bool:
        return LocationClusters in models and bool(models[LocationClusters].favourites.nnz)
