"""What is popular lately, and what goes with the user's recent items."""

from dataclasses import dataclass

from ra_ngcf.core.top_k import Found, ItemFilter, best_in_order, best_of_product
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.models.base import Models
from ra_ngcf.models.item_trends import ItemTrends
from ra_ngcf.models.recent_item_knn import RecentItemKnn
from ra_ngcf.retrieval.base import CandidateSource


@dataclass(frozen=True)
class RecentlyPopular(CandidateSource):
    """By users, faded at a half-life of a month."""

    name, label = "recent_popularity", "Recent popularity"

    def top(self, users: UserBatch, models: Models, item_filter: ItemFilter, size: int) -> Found:
        return best_in_order(*models[ItemTrends].of_the_month, item_filter, size)

    def applies(self, models: Models, catalog: ItemCatalog) -> bool:
        return ItemTrends in models and models[ItemTrends].has_times


@dataclass(frozen=True)
class RecentlySimilarItems(CandidateSource):
    name, label = "recent_item_item", "Item-item, by recent visits"

    half_life_days: float = 120

    def top(self, users: UserBatch, models: Models, item_filter: ItemFilter, size: int) -> Found:
        return best_of_product(
            users.interests(self.half_life_days), models[RecentItemKnn].discovered, item_filter, size
        )

    def applies(self, models: Models, catalog: ItemCatalog) -> bool:
        return RecentItemKnn in models and bool(models[RecentItemKnn].discovered.nnz)
