"""The neighbours of what the user likes."""

from dataclasses import dataclass

from ra_ngcf.core.top_k import Found, ItemFilter, best_of_product
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.models.base import Models
from ra_ngcf.models.item_knn import ItemKnn
from ra_ngcf.models.location_clusters import LocationClusters
from ra_ngcf.retrieval.base import CandidateSource


@dataclass(frozen=True)
class SimilarItems(CandidateSource):
    name, label = "item_item", "Item-item"

    def top(self, users: UserBatch, models: Models, item_filter: ItemFilter, size: int) -> Found:
        return best_of_product(users.emphasis, models[ItemKnn].normalised, item_filter, size)

    def applies(self, models: Models, catalog: ItemCatalog) -> bool:
        return ItemKnn in models and bool(models[ItemKnn].normalised.nnz)


@dataclass(frozen=True)
class SimilarItemsInPartition(CandidateSource):
    name, label = "partition_item_item", "Item-item within the cluster"

    def top(self, users: UserBatch, models: Models, item_filter: ItemFilter, size: int) -> Found:
        knn = models[ItemKnn]
        liked = knn.liked_in_partition(users, models[LocationClusters].partitions(users))
        return best_of_product(liked, knn.partition_llr, item_filter, size)

    def applies(self, models: Models, catalog: ItemCatalog) -> bool:
        return ItemKnn in models and bool(models[ItemKnn].partition_llr.nnz)
