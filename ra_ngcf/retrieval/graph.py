"""The graph model's best items."""

from dataclasses import dataclass

import numpy as np

from ra_ngcf.core.arrays import Array
from ra_ngcf.core.top_k import Found, ItemFilter, best_of_tiles
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.models.base import Models
from ra_ngcf.models.location_clusters import LocationClusters
from ra_ngcf.models.ra_ngcf.model import RaNgcf
from ra_ngcf.models.ra_ngcf.scores import all_scores
from ra_ngcf.retrieval.base import CandidateSource
from ra_ngcf.retrieval.popular import Popular, PopularNearby

LABELS = {"ra_ngcf": "RA-NGCF", "ngcf": "NGCF", "lightgcn": "LightGCN", "mf": "MF", "neumf": "NeuMF"}


@dataclass(frozen=True)
class GraphTop(CandidateSource):
    """It can score every item, so it is the source that keeps lists full."""

    name = "graph"

    searched: int = 8000  # items for each user, where there are enough for an index

    def top(self, users: UserBatch, models: Models, item_filter: ItemFilter, size: int) -> Found:
        graph = models[RaNgcf]
        vectors = graph.user_vectors(users)

        def exact(rows: Array | slice, own_filter: ItemFilter) -> Found:
            return best_of_tiles(
                lambda items: all_scores(vectors[rows], graph.vectors[items], graph.tower), graph.bias, own_filter, size
            )

        if not graph.index or item_filter.squared_chord:  # a distance limit may leave only cells that suit a user badly
            return exact(slice(None), item_filter)
        items, scores = graph.index.best(vectors, item_filter, size, self.searched)
        is_short = (items[:, -1] < 0) & (item_filter.allowed.sum() > self.searched)
        if len(again := np.flatnonzero(is_short | ~vectors.any(axis=1))):
            items[again], scores[again] = exact(again, item_filter.among(again))
        return items, scores

    def applies(self, models: Models, catalog: ItemCatalog) -> bool:
        return bool(models[RaNgcf].kind)

    def supplies(self, models: Models, catalog: ItemCatalog) -> bool:
        return True

    def candidates(self, users: UserBatch, models: Models, item_filter: ItemFilter, k: int) -> Array:
        """Popularity stands in where there is no graph model, and popular nearby for a user with only a place."""
        size = max(self.count, 2 * k)  # the same for most k, so that a short list is the start of a longer one
        source = self if self.applies(models, users.catalog) else Popular(size)
        items = source.best(users, models, item_filter, size)
        if len(cold := np.flatnonzero(~users.warm & models[LocationClusters].placed(users))):
            items[cold] = PopularNearby(size).candidates(users.take(cold), models, item_filter.among(cold), k)
        return items

    def scorer(self, models: Models) -> tuple[str, str]:
        return models[RaNgcf].kind, LABELS[models[RaNgcf].kind]
