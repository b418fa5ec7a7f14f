"""Users in, lists out. Evaluation, the nightly job and live lists all come through here."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from ra_ngcf.config.settings import Scoring
from ra_ngcf.core import kernels
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.sparse import from_lists, only, parts
from ra_ngcf.core.top_k import ItemFilter
from ra_ngcf.data.histories import Histories
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.data.user_batch import HistoryWeighting, UserBatch
from ra_ngcf.models.base import Models
from ra_ngcf.models.item_trends import ItemTrends
from ra_ngcf.ranker.caps import Caps
from ra_ngcf.ranker.explanations import Explainer
from ra_ngcf.ranker.near import Surroundings
from ra_ngcf.ranker.network import Ranker
from ra_ngcf.ranker.ranking import Ranking, log_softmax
from ra_ngcf.ranker.recipe import Candidates, Recipe
from ra_ngcf.retrieval import filters
from ra_ngcf.retrieval.graph import GraphTop

USERS_A_BATCH = 512
SHORT_LIST = 50  # up to here a list's candidates do not depend on its length
NEW_CANDIDATES = 20  # beyond a list's `new_item_slots`
SUITS_KM = 30  # a new item suits nobody whose home and visits are all farther
CLOSED_AT_ONCE = 20_000_000  # users × items, in the search for what caps still allow


@dataclass(frozen=True)
class Head:
    """Candidates, their features, and the ranker that scores them."""

    recipe: Recipe
    ranker: Ranker

    def rank(self, users: UserBatch, models: Models, item_filter: ItemFilter, k: int) -> Ranking:
        return self.scored(users, self.recipe.candidates(users, models, item_filter, k))

    def rank_only(self, users: UserBatch, models: Models, items: Array) -> Ranking:
        """Of [users, any width] of items, in place of the sources' own."""
        return self.scored(users, self.recipe.described(users, models, [items]))

    def scored(self, users: UserBatch, candidates: Candidates) -> Ranking:
        scores = self.ranker.scores(candidates.features, users.warm)
        scores[candidates.items < 0] = -np.inf
        return Ranking(candidates.items, scores, np.zeros(scores.shape, bool))


@dataclass(frozen=True)
class Request:
    """One list, for a batch of users."""

    settings: Scoring
    barred: sparse.csr_array | None = None  # [users, items] that are excluded, or resting
    is_near: bool = False  # for where its one user stands


@dataclass(frozen=True)
class Bundle:
    """All that ranking needs, apart from the users. `bundles.py` assembles, saves and loads one."""

    catalog: ItemCatalog
    models: Models
    weighting: HistoryWeighting
    new_items: Head  # scores the items that a user has not visited, against each other
    returns: Head  # scores their own items, as the log odds of a return against anything new
    liked_from: float | None  # the lowest rating that is a positive
    _caps: dict[Any, Caps] = field(default_factory=dict, init=False, repr=False)

    def for_catalog(self, catalog: ItemCatalog) -> Bundle:
        """With the items as they are today."""
        return replace(self, catalog=catalog, models=Models(model.for_catalog(catalog) for model in self.models))

    def with_rankers(self, new_items: Ranker, returns: Ranker) -> Bundle:
        return replace(
            self, new_items=Head(self.new_items.recipe, new_items), returns=Head(self.returns.recipe, returns)
        )

    def batch(self, histories: Histories) -> UserBatch:
        return UserBatch(histories, self.catalog, self.weighting)

    def batches(self, histories: Histories) -> Iterator[UserBatch]:
        """Memory is bounded by the batch, whatever the number of users."""
        for start in range(0, len(histories), USERS_A_BATCH):
            yield self.batch(histories.take(slice(start, start + USERS_A_BATCH)))

    def recommend(self, users: UserBatch, request: Request) -> pa.Table:
        """`user_id, rank, item_id, score, source, reason`, and the `item_index`."""
        chosen = self.listed(users, request)
        rows, places = np.nonzero(chosen.items >= 0)
        items = chosen.items[rows, places]
        return pa.table(
            {
                "user_id": users.histories.table["user_id"].take(rows),
                "rank": (places + 1).astype(np.int32),
                "item_id": self.catalog.ids.take(items),
                "score": chosen.scores[rows, places].astype(np.float64),
                "source": self.explainer.sources(users, rows, items),
                "reason": self.explainer.reasons(users, chosen, request.settings.verb, request.barred),
                "item_index": items,
            }
        )

    def listed(self, users: UserBatch, request: Request) -> Ranking:
        """[users, k], best first. Where the caps leave a list short, more is sought among what they allow."""
        settings, caps, ranking = request.settings, self.caps(request.settings), self.rank(users, request)

        def chosen(strict: bool) -> Ranking:
            kept_for = self._new_and_suited(users, ranking) if settings.new_item_slots else ranking.is_return
            return ranking.at(caps.choose(ranking, settings.k, kept_for, settings.new_item_slots, strict))

        found, is_exhausted = chosen(strict=True), np.zeros(len(users), bool)
        while True:
            sizes = (found.items >= 0).sum(axis=1)
            is_capped = (sizes < settings.k) & (sizes < (ranking.items >= 0).sum(axis=1))
            if not len(short := np.flatnonzero(is_capped & ~is_exhausted)[: 1 + CLOSED_AT_ONCE // len(self.catalog)]):
                return chosen(strict=False) if is_capped.any() else found
            tried = ranking.items[short]
            barred = caps.closed(found[short]) + from_lists(tried, np.ones(tried.shape), len(self.catalog))
            barred = barred if request.barred is None else barred + request.barred[short]
            more = self.rank(users.take(short), replace(request, barred=barred))
            is_exhausted[short] = (more.items < 0).all(axis=1)
            ranking = ranking.followed_by(short, more)
            found = chosen(strict=True)

    def rank(self, users: UserBatch, request: Request) -> Ranking:
        """New items; or the user's own; or both together, which are scored by their log chance of being visited."""
        settings = request.settings
        item_filter = filters.of_list(users, settings, request.barred, own=settings.only_seen)
        around = Surroundings.of(users, item_filter, settings.k) if request.is_near else None
        if settings.only_seen:
            ranking = self._own(users, request)
        else:
            ranking = (
                self.new_items.rank_only(users, self.models, around.nearest[None])
                if around
                else self._unvisited(users, request, item_filter)
            )
            ranking = ranking if settings.exclude_seen else self.with_returns(users, ranking, request)
        return around.weighed(ranking, self.models) if around else ranking

    def with_returns(self, users: UserBatch, new: Ranking, request: Request) -> Ranking:
        both = replace(new, scores=log_softmax(new.scores)).beside(self._own(users, request))
        return replace(both, scores=log_softmax(both.scores))

    def caps(self, settings: Scoring) -> Caps:
        if (key := tuple(settings.max_per.items())) not in self._caps:
            self._caps[key] = Caps.of(self.catalog, settings)
        return self._caps[key]

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.catalog, self.models)

    def _own(self, users: UserBatch, request: Request) -> Ranking:
        item_filter = filters.of_list(users, request.settings, request.barred, own=True)
        own = self.returns.rank(users, self.models, item_filter, request.settings.k)
        return replace(own, is_return=own.items >= 0)

    def _unvisited(self, users: UserBatch, request: Request, item_filter: ItemFilter) -> Ranking:
        """Lists that allow the same items share one ranking."""
        settings, k = request.settings, max(request.settings.k, SHORT_LIST)
        key, shared = (settings.eligible, settings.max_distance_km, k), users.memo if request.barred is None else {}
        if key not in shared:
            shared[key] = self.new_items.rank(users, self.models, item_filter, k)
        ranking = shared[key]
        if not settings.new_item_slots:
            return ranking
        ranked = from_lists(ranking.items, np.ones(ranking.items.shape), len(self.catalog))
        others = item_filter.only(self.models[ItemTrends].is_new).without(ranked)
        more = GraphTop(settings.new_item_slots + NEW_CANDIDATES).candidates(users, self.models, others, 0)
        return ranking.followed_by(np.arange(len(users)), self.new_items.rank_only(users, self.models, more))

    def _new_and_suited(self, users: UserBatch, ranking: Ranking) -> Array:
        catalog = self.catalog
        places = only(users.liked, catalog.located[users.liked.indices])
        squared_km = kernels.nearness(parts(places), catalog.finite_positions, ranking.items, np.ones(3, np.float32))[
            0
        ][0]
        from_home = np.linalg.norm(catalog.positions[ranking.items] - users.homes[:, None], axis=-1)
        is_far = (from_home > SUITS_KM) & (squared_km > SUITS_KM**2)
        return self.models[ItemTrends].is_new[ranking.items] & ~is_far & ~ranking.is_return
