"""Held-out visits as examples for the two rankers."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from ra_ngcf.core.accuracy import Truth
from ra_ngcf.core.top_k import ItemFilter
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.evaluation.held_out import HeldOut
from ra_ngcf.models.item_trends import ItemTrends
from ra_ngcf.ranker import fitting
from ra_ngcf.ranker.examples import Examples
from ra_ngcf.ranker.lists import Bundle
from ra_ngcf.ranker.network import Ranker
from ra_ngcf.ranker.recipe import Candidates
from ra_ngcf.retrieval import filters

FITTING_K = 20  # the length of list whose candidates the rankers are fitted on


@dataclass(frozen=True)
class Labelled:
    """Batches of examples for each ranker."""

    new_items: list[Examples]
    returns: list[Examples]

    @classmethod
    def of(cls, bundle: Bundle, held_out: HeldOut) -> "Labelled":
        """A return competes with the new items that the user found among their candidates."""
        has_returns = bool(held_out.revisited.nnz)

        def of_batch(users: UserBatch, item_filter: ItemFilter, rows: HeldOut) -> list[Examples]:
            new = _examples(
                users, bundle.new_items.recipe.candidates(users, bundle.models, item_filter, FITTING_K), rows.truth
            )
            found = [new[new.relevant.any(axis=1) & users.warm]]
            if has_returns:
                candidates = bundle.returns.recipe.candidates(users, bundle.models, filters.revisits(users), FITTING_K)
                own = replace(
                    _examples(users, candidates, Truth.of(rows.revisited)), elsewhere=new.relevant.sum(axis=1)
                )
                found.append(own[own.valid.any(axis=1) & (own.relevant.any(axis=1) | (own.elsewhere > 0))])
            return found

        batches = held_out.each_batch(bundle, of_batch)
        new_items = [batch[0] for batch in batches] + _among_unvisited(bundle, held_out)
        return cls(new_items, [batch[1] for batch in batches if has_returns])

    def __add__(self, other: "Labelled") -> "Labelled":
        return Labelled(self.new_items + other.new_items, self.returns + other.returns)

    def fitted(self, bundle: Bundle, seed: int) -> Bundle:
        """From a bundle whose rankers are their priors."""

        def fit(prior: Ranker, parts: list[Examples]) -> Ranker:
            return fitting.fit(prior, Examples.joined(parts), seed) if parts else prior

        priors = bundle.new_items.ranker, bundle.returns.ranker
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(len(priors)) as threads:
            return bundle.with_rankers(*threads.map(fit, priors, (self.new_items, self.returns)))


def _among_unvisited(bundle: Bundle, held_out: HeldOut) -> list[Examples]:
    """Choices among the items that nobody had liked yet, which are otherwise too seldom candidates to learn from."""
    if held_out.users.now is None:
        return []
    unvisited = bundle.models[ItemTrends].users == 0

    def of_batch(users: UserBatch, item_filter: ItemFilter, rows: HeldOut) -> Examples:
        candidates = bundle.new_items.recipe.candidates(users, bundle.models, item_filter.only(unvisited), FITTING_K)
        found = _examples(users, candidates, rows.truth)
        return found[found.relevant.any(axis=1) & users.warm]

    return held_out[np.flatnonzero(held_out.truth.relevant @ unvisited)].each_batch(bundle, of_batch)


def _examples(users: UserBatch, candidates: Candidates, truth: Truth) -> Examples:
    return Examples(
        user_keys=users.histories.column("user_key"),
        features=np.moveaxis(candidates.features, 0, -1).astype(np.float16, order="C"),
        valid=candidates.items >= 0,
        relevant=truth.hits(candidates.items),
        elsewhere=np.zeros(len(users)),
    )
