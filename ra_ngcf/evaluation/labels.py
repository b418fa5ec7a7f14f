"""Held-out visits as examples for the two rankers."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from ra_ngcf.core.accuracy import Truth
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.top_k import ItemFilter
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.evaluation.held_out import HeldOut
from ra_ngcf.models.item_trends import ItemTrends
from ra_ngcf.ranker import fitting
from ra_ngcf.ranker.examples import Batch, Examples
from ra_ngcf.ranker.lists import Bundle
from ra_ngcf.ranker.network import Ranker
from ra_ngcf.ranker.recipe import Candidates
from ra_ngcf.retrieval import filters

FITTING_K = 20  # the length of list whose candidates the rankers are fitted on


@dataclass(frozen=True)
class Labelled:
    """Batches of examples for each ranker."""

    new_items: list[Batch]
    returns: list[Batch]

    @classmethod
    def of(cls, bundle: Bundle, held_out: HeldOut) -> Labelled:
        """A return competes with the new items that the user found among their candidates."""
        has_returns = bool(held_out.revisited.nnz)

        def of_batch(users: UserBatch, item_filter: ItemFilter, rows: HeldOut) -> list[Batch]:
            new = bundle.new_items.recipe.candidates(users, bundle.models, item_filter, FITTING_K)
            found = [_batch(users, new, rows.truth)]
            if has_returns:
                own = bundle.returns.recipe.candidates(users, bundle.models, filters.revisits(users), FITTING_K)
                found.append(_batch(users, own, Truth.of(rows.revisited), rows.truth.hits(new.items).sum(axis=1)))
            return found

        batches = held_out.each_batch(bundle, of_batch)
        new_items = [batch[0] for batch in batches] + _among_unvisited(bundle, held_out)
        return cls(new_items, [batch[1] for batch in batches if has_returns])

    def __add__(self, other: Labelled) -> Labelled:
        return Labelled(self.new_items + other.new_items, self.returns + other.returns)

    def fitted(self, bundle: Bundle, seed: int) -> Bundle:
        """From a bundle whose rankers are their priors."""

        def fit(prior: Ranker, batches: list[Batch]) -> Ranker:
            return fitting.fit(prior, Examples(batches), seed) if batches else prior

        priors = bundle.new_items.ranker, bundle.returns.ranker
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(len(priors)) as threads:
            return bundle.with_rankers(*threads.map(fit, priors, (self.new_items, self.returns)))


def _among_unvisited(bundle: Bundle, held_out: HeldOut) -> list[Batch]:
    """Choices among the items that nobody had liked yet, which are otherwise too seldom candidates to learn from."""
    if held_out.users.now is None:
        return []
    unvisited = bundle.models[ItemTrends].users == 0

    def of_batch(users: UserBatch, item_filter: ItemFilter, rows: HeldOut) -> Batch:
        candidates = bundle.new_items.recipe.candidates(users, bundle.models, item_filter.only(unvisited), FITTING_K)
        return _batch(users, candidates, rows.truth)

    return held_out[np.flatnonzero(held_out.truth.relevant @ unvisited)].each_batch(bundle, of_batch)


def _batch(users: UserBatch, candidates: Candidates, truth: Truth, elsewhere: Array | None = None) -> Batch:
    """Users with no visit are left out, as they have weights of their own."""
    valid, keys = (candidates.items >= 0) & users.warm[:, None], users.histories.column("user_key")
    elsewhere = np.zeros(len(users)) if elsewhere is None else elsewhere
    return Batch.of(keys, candidates.features, valid, truth.hits(candidates.items), elsewhere)
