"""What is popular, anywhere or near the user."""

from dataclasses import dataclass

from ra_ngcf.core.top_k import Found, ItemFilter, best_in_order
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.models.base import Models
from ra_ngcf.models.item_statistics import ItemStatistics
from ra_ngcf.retrieval.base import CandidateSource


@dataclass(frozen=True)
class Popular(CandidateSource):
    name, label = "popularity", "Popularity"

    def top(self, users: UserBatch, models: Models, item_filter: ItemFilter, size: int) -> Found:
        statistics = models[ItemStatistics]
        return best_in_order(statistics.by_popularity, statistics.popularity, item_filter, size)


@dataclass(frozen=True)
class PopularNearby(CandidateSource):
    """By (1 + users)² / (1 + (km from home / scale)²). With no home, by popularity."""

    name, label = "nearby", "Popular nearby"

    scale_km: float = 5

    def top(self, users: UserBatch, models: Models, item_filter: ItemFilter, size: int) -> Found:
        statistics, near = models[ItemStatistics], (users.homes, users.catalog.finite_positions, self.scale_km)
        return best_in_order(statistics.by_popularity, statistics.squared_users, item_filter, size, near)

    def applies(self, models: Models, catalog: ItemCatalog) -> bool:
        return catalog.has_places
