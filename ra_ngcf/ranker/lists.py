"""Users in, lists out. Evaluation, the nightly job and live lists all come through here."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ra_ngcf.config.settings import Scoring
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.top_k import ItemFilter
from ra_ngcf.data.histories import Histories
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.models.base import Models
from ra_ngcf.ranker import explanations
from ra_ngcf.ranker.network import Ranker
from ra_ngcf.ranker.recipe import Candidates, Recipe
from ra_ngcf.ranker.reorders import with_reorders
from ra_ngcf.retrieval import filters

USERS_A_BATCH = 512


@dataclass(frozen=True)
class Ranking:
    candidates: Candidates
    scores: Array  # [users, candidates]
    slots: Array  # [users, k] places among the candidates, best first

    @property
    def items(self) -> Array:
        """[users, k], padded with −1 where the filters leave fewer."""
        return np.take_along_axis(self.candidates.items, self.slots, axis=1)


@dataclass(frozen=True)
class Bundle:
    """All that ranking needs, apart from the users. `pipeline.py` assembles, saves and loads one."""

    catalog: ItemCatalog
    models: Models
    recipe: Recipe
    ranker: Ranker
    liked_from: float | None  # the lowest rating that is a positive

    def for_catalog(self, catalog: ItemCatalog) -> "Bundle":
        """With the items as they are today."""
        return replace(self, catalog=catalog, models=Models(model.for_catalog(catalog) for model in self.models))

    def batch(self, histories: Histories) -> UserBatch:
        return UserBatch(histories, self.catalog, self.recipe.weighting)

    def batches(self, histories: Histories) -> Iterator[UserBatch]:
        """Memory is bounded by the batch, whatever the number of users."""
        for start in range(0, len(histories), USERS_A_BATCH):
            yield self.batch(histories.take(slice(start, start + USERS_A_BATCH)))

    def rank(self, users: UserBatch, item_filter: ItemFilter, k: int) -> Ranking:
        candidates = self.recipe.candidates(users, self.models, item_filter, k)
        scores = self.ranker.scores(candidates.features, users.warm)
        scores[candidates.items < 0] = -np.inf
        slots = np.argsort(-scores, axis=1, kind="stable")[:, :k]  # candidates are in item order, so ties are too
        return Ranking(candidates, scores, slots)

    def recommend(self, users: UserBatch, settings: Scoring) -> pa.Table:
        """`user_id, rank, item_id, score, source, reason`."""
        ranking = self.rank(users, filters.new_items(users, settings.max_distance_km), settings.k)
        rows, places = np.nonzero(ranking.items >= 0)
        slots = ranking.slots[rows, places]
        found = pa.table(
            {
                "row": rows,
                "item": ranking.candidates.items[rows, slots],
                "score": ranking.scores[rows, slots].astype(np.float64),
                "reason": explanations.reasons(users, self.models, self.ranker, ranking.candidates, rows, slots),
            }
        )
        if not settings.exclude_seen:
            revisits = filters.revisits(users, settings.max_distance_km)
            found = with_reorders(found, ranking.scores, users, revisits, settings.k)
        rows, items = found["row"].to_numpy(), found["item"].to_numpy()
        ranks = 1 + np.arange(len(rows)) - np.searchsorted(rows, rows)
        return pa.table(
            {
                "user_id": users.histories.table["user_id"].take(rows),
                "rank": ranks.astype(np.int32),
                "item_id": self.catalog.ids.take(items),
                "score": found["score"],
                "source": explanations.sources(users, self.models, rows, items),
                "reason": found["reason"],
            }
        ).filter(ranks <= settings.k)
