"""How a candidate goes with the history, by the item-item models and filters. Roots tame the long tails of sums."""

from dataclasses import dataclass

import numpy as np

from ra_ngcf.core.arrays import Array
from ra_ngcf.core.kernels import product_at
from ra_ngcf.core.sparse import from_lists
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.features.base import Columns, Feature, FeatureFamily
from ra_ngcf.models.base import Models
from ra_ngcf.models.ease import Ease
from ra_ngcf.models.item_knn import ItemKnn
from ra_ngcf.models.item_statistics import ItemStatistics
from ra_ngcf.models.location_clusters import LocationClusters
from ra_ngcf.models.low_pass import LowPass

FILTERS = ("low_pass_coarse", "low_pass_fine")


@dataclass(frozen=True)
class NeighbourFeatures(FeatureFamily):
    name, version, label = "neighbours", 3, "What goes with the user's own items"
    features = (
        Feature("item_item", "likeness to the user's items"),
        Feature("item_item_level", "how much likeness there is", typical=-2),
        Feature("item_item_emphasis", "likeness to their recent and repeated items"),
        Feature("closest_item", "likeness to the closest of their items"),
        Feature("supporting_items", "how many of their items speak for it"),
        Feature("item_item_second_hop", "likeness to their best item-item candidates"),
        Feature("related", "goes with their items far more than by chance"),
        Feature("partition_llr", "goes with their items in like-minded places"),
        Feature("disliked", "likeness to what they disliked"),
        Feature("ease", "a regression on their items (EASE)"),
        Feature(FILTERS[0], "of the same wide community as their items"),
        Feature(FILTERS[1], "of the same close community as their items"),
    )

    best_candidates: int = 25
    least_likeness: float = 0.01  # added before a logarithm

    def __call__(self, users: UserBatch, items: Array, models: Models) -> Columns:
        knn, statistics = models[ItemKnn], models[ItemStatistics]
        likeness = product_at(users.liked, knn.normalised, items)
        in_partition = knn.liked_in_partition(users, models[LocationClusters].partitions(users))
        values = {
            "item_item": np.sqrt(likeness.sums),
            "item_item_level": np.log(likeness.sums + self.least_likeness),
            "closest_item": np.sqrt(likeness.largest),
            "supporting_items": np.sqrt(likeness.sums / (likeness.largest + 1e-9)),
            "item_item_second_hop": second_hop(items, likeness.sums, likeness.sums, self.best_candidates, models),
            "related": np.sqrt(product_at(users.liked, knn.related, items).sums),
            "partition_llr": np.sqrt(product_at(in_partition, knn.partition_llr, items).sums),
            "disliked": np.sqrt(product_at(users.disliked, knn.normalised, items).sums),
            "ease": product_at(users.seen, models[Ease].weights, items).sums,
        }
        values |= zip(FILTERS, models[LowPass].scores(users.liked, items), strict=False)
        if statistics.has_emphasis:  # or it would only repeat `item_item`
            values["item_item_emphasis"] = np.sqrt(product_at(users.emphasis, knn.normalised, items).sums)
        return Columns(values)


def second_hop(items: Array, scores: Array, weights: Array, count: int, models: Models) -> Array:
    """Each candidate's likeness to the user's `count` best candidates by the scores, which count by their weights."""
    similarities, keys = models[ItemKnn].normalised, np.where(items >= 0, -scores, np.inf)
    bar = np.sort(keys, axis=1)[:, count, None] if items.shape[1] > count else np.inf
    best = from_lists(np.where(keys < bar, items, -1), weights, similarities.shape[0])
    return np.sqrt(product_at(best, similarities, items).sums)
