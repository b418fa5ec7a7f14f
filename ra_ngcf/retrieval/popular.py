"""What is popular, anywhere or near the user."""

from dataclasses import dataclass

import numpy as np

from ra_ngcf.core.arrays import Array
from ra_ngcf.core.top_k import Found, ItemFilter, best_of_tiles
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.models.base import Models
from ra_ngcf.models.item_statistics import ItemStatistics
from ra_ngcf.retrieval.base import CandidateSource


@dataclass(frozen=True)
class Popular(CandidateSource):
    name, label = "popularity", "Popularity"

    def top(self, users: UserBatch, models: Models, item_filter: ItemFilter, size: int) -> Found:
        return best_by(models[ItemStatistics].popularity, item_filter, size)


@dataclass(frozen=True)
class PopularNearby(CandidateSource):
    """By (1 + users)² / (1 + (km from home / scale)²). With no home, by popularity."""

    name, label = "nearby", "Popular nearby"

    scale_km: float = 5

    def top(self, users: UserBatch, models: Models, item_filter: ItemFilter, size: int) -> Found:
        # Minus the reciprocal has the same order, and is one matrix product, as km² is 2·(radius² − home·place).
        homes, catalog = np.nan_to_num(users.homes), users.catalog
        left = np.column_stack([2 * homes, -(self.scale_km**2) - 2 * np.square(homes).sum(axis=1)])
        right = np.column_stack([np.nan_to_num(catalog.positions), np.ones(len(catalog))])
        right *= np.exp(-2 * models[ItemStatistics].popularity)[:, None]
        return best_of_tiles(lambda items: left @ right[items].T, np.zeros(len(catalog)), item_filter, size)

    def applies(self, models: Models, catalog: ItemCatalog) -> bool:
        return catalog.has_places


def best_by(scores: Array, item_filter: ItemFilter, size: int) -> Found:
    """By [items] scores that are the same for every user."""
    users = len(item_filter.homes)
    return best_of_tiles(lambda items: np.zeros((users, len(scores[items])), np.float32), scores, item_filter, size)
