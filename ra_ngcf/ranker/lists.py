"""Users in, lists out. Evaluation, the nightly job and live lists all come through here."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ra_ngcf.config.settings import Scoring
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.top_k import ItemFilter
from ra_ngcf.data.histories import Histories
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.data.user_batch import HistoryWeighting, UserBatch
from ra_ngcf.models.base import Models
from ra_ngcf.ranker import explanations
from ra_ngcf.ranker.network import Ranker
from ra_ngcf.ranker.recipe import Candidates, Recipe
from ra_ngcf.retrieval import filters

USERS_A_BATCH = 512


@dataclass(frozen=True)
class Ranking:
    candidates: Candidates
    scores: Array  # [users, candidates], −inf for padding

    def slots(self, k: int) -> Array:
        """[users, k] places among the candidates, best first. They are in item order, so ties are too."""
        return np.argsort(-self.scores, axis=1, kind="stable")[:, :k]

    def top(self, k: int) -> Array:
        """[users, k] of items, padded with −1 where the filters leave fewer."""
        return np.take_along_axis(self.candidates.items, self.slots(k), axis=1)


@dataclass(frozen=True)
class Head:
    """Candidates, their features, and the ranker that scores them."""

    recipe: Recipe
    ranker: Ranker

    def rank(self, users: UserBatch, models: Models, item_filter: ItemFilter, k: int) -> Ranking:
        candidates = self.recipe.candidates(users, models, item_filter, k)
        scores = self.ranker.scores(candidates.features, users.warm)
        scores[candidates.items < 0] = -np.inf
        return Ranking(candidates, scores)


@dataclass(frozen=True)
class Bundle:
    """All that ranking needs, apart from the users. `bundles.py` assembles, saves and loads one."""

    catalog: ItemCatalog
    models: Models
    weighting: HistoryWeighting
    new_items: Head  # scores the items that a user has not visited, against each other
    returns: Head  # scores their own items, as the log odds of a return against anything new
    liked_from: float | None  # the lowest rating that is a positive

    def for_catalog(self, catalog: ItemCatalog) -> "Bundle":
        """With the items as they are today."""
        return replace(self, catalog=catalog, models=Models(model.for_catalog(catalog) for model in self.models))

    def with_rankers(self, new_items: Ranker, returns: Ranker) -> "Bundle":
        return replace(
            self, new_items=Head(self.new_items.recipe, new_items), returns=Head(self.returns.recipe, returns)
        )

    def batch(self, histories: Histories) -> UserBatch:
        return UserBatch(histories, self.catalog, self.weighting)

    def batches(self, histories: Histories) -> Iterator[UserBatch]:
        """Memory is bounded by the batch, whatever the number of users."""
        for start in range(0, len(histories), USERS_A_BATCH):
            yield self.batch(histories.take(slice(start, start + USERS_A_BATCH)))

    def rank(self, users: UserBatch, settings: Scoring) -> Ranking:
        """New items; or the user's own; or both together, which are scored by their log chance of being visited."""
        k, reach = settings.k, settings.max_distance_km
        if settings.only_seen:
            return self.returns.rank(users, self.models, filters.revisits(users, reach), k)
        new = self.new_items.rank(users, self.models, filters.unseen(users, reach), k)
        return new if settings.exclude_seen else self.with_returns(users, new, settings)

    def with_returns(self, users: UserBatch, new: Ranking, settings: Scoring) -> Ranking:
        """The user's own items follow the new ones among the candidates, and have no features there."""
        own = self.returns.rank(users, self.models, filters.revisits(users, settings.max_distance_km), settings.k)
        scores = _log_softmax(np.hstack([_log_softmax(new.scores), own.scores]))
        items = np.hstack([new.candidates.items, own.candidates.items])
        return Ranking(replace(new.candidates, items=items), scores)

    def recommend(self, users: UserBatch, settings: Scoring) -> pa.Table:
        """`user_id, rank, item_id, score, source, reason`."""
        ranking = self.rank(users, settings)
        rows, places = np.nonzero(ranking.top(settings.k) >= 0)
        slots = ranking.slots(settings.k)[rows, places]
        items = ranking.candidates.items[rows, slots]
        reasons = pa.repeat(explanations.RETURN, len(rows))
        if not settings.only_seen:
            is_new = slots < ranking.candidates.features.shape[2]
            ranker = self.new_items.ranker
            of_new = explanations.reasons(users, self.models, ranker, ranking.candidates, rows[is_new], slots[is_new])
            reasons = compute.replace_with_mask(reasons, pa.array(is_new), of_new)
        return pa.table(
            {
                "user_id": users.histories.table["user_id"].take(rows),
                "rank": (places + 1).astype(np.int32),
                "item_id": self.catalog.ids.take(items),
                "score": ranking.scores[rows, slots].astype(np.float64),
                "source": explanations.sources(users, self.models, rows, items),
                "reason": reasons,
            }
        )


def _log_softmax(scores: Array) -> Array:
    """Along each row. One that is all −inf stays so."""
    return scores - np.nan_to_num(np.logaddexp.reduce(scores, axis=1, keepdims=True), neginf=0)
