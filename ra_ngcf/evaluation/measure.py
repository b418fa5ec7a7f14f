"""Measures the ranker, and each candidate source alone, on held-out rows."""

from dataclasses import dataclass

import numpy as np

from ra_ngcf.config.settings import Scoring
from ra_ngcf.core import earth
from ra_ngcf.core.accuracy import Truth, accuracy
from ra_ngcf.core.arrays import Array, stacked, unit
from ra_ngcf.core.top_k import ItemFilter
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.evaluation import metrics
from ra_ngcf.evaluation.held_out import HeldOut
from ra_ngcf.models.item_statistics import ItemStatistics
from ra_ngcf.models.ra_ngcf.model import RaNgcf
from ra_ngcf.ranker.lists import Bundle, Request
from ra_ngcf.retrieval import filters
from ra_ngcf.retrieval.base import CandidateSource

BLEND = "blend"  # the whole recommender, as a `scorer` of `metrics`
ALL_VISITS = "all_visits_"  # starts the name of a metric that counts return visits too
BASELINES = ("popularity", "recent_popularity", "nearby")


@dataclass(frozen=True)
class Measured:
    lists: Array  # [users, the largest k]
    per_user: dict[str, Array]  # by metric, such as recall@20
    overall: dict[str, float]  # those that are no mean over users


def scorers(bundle: Bundle, returns: bool = False) -> dict[str, CandidateSource]:
    """The sources that this data allows, by their names in `metrics`. For all visits, only the simple baselines."""
    sources = bundle.new_items.recipe.sources
    if returns:
        sources = (*bundle.returns.recipe.sources, *(each for each in sources if each.name in BASELINES))
    usable = [source for source in sources if source.applies(bundle.models, bundle.catalog)]
    return {source.scorer(bundle.models)[0]: source for source in usable}


def measure(bundle: Bundle, held_out: HeldOut, ks: list[int], with_ranker: bool = True) -> dict[str, Measured]:
    """Of new items, by scorer, over all items and with no filter but the user's known items."""
    sources, longest = scorers(bundle), max(ks)

    def ranked(users: UserBatch, item_filter: ItemFilter, _: HeldOut) -> dict[str, Array]:
        found = (
            {BLEND: bundle.new_items.rank(users, bundle.models, item_filter, longest).top(longest)}
            if with_ranker
            else {}
        )
        return found | {name: each.best(users, bundle.models, item_filter, longest) for name, each in sources.items()}

    return {
        name: _measured(bundle, held_out, lists, ks)
        for name, lists in _joined(held_out.each_batch(bundle, ranked)).items()
    }


def measure_all_visits(bundle: Bundle, held_out: HeldOut, ks: list[int]) -> dict[str, Measured]:
    """Of lists with `exclude_seen: false`, against new and return visits together."""
    sources, longest, truth = scorers(bundle, returns=True), max(ks), held_out.all_visits

    def ranked(users: UserBatch, *_: object) -> dict[str, Array]:
        found = {BLEND: bundle.rank(users, Request(Scoring(k=longest, exclude_seen=False))).top(longest)}
        return found | {
            name: each.top(users, bundle.models, filters.revisits(users), longest)[0] for name, each in sources.items()
        }

    def measured(lists: Array) -> Measured:
        hits = truth.hits(lists)
        per_user = {
            f"{ALL_VISITS}{name}@{k}": values for k in ks for name, values in accuracy(hits, truth.totals, k).items()
        }
        counts = {ALL_VISITS + name: count for k in ks for name, count in _counts(hits, truth, k).items()}
        return Measured(lists, per_user, counts)

    return {name: measured(lists) for name, lists in _joined(held_out.each_batch(bundle, ranked)).items()}


def ndcg(bundle: Bundle, held_out: HeldOut, k: int, with_returns: bool = False) -> Array:
    """Of each user's list: of new items, or of all."""

    def of_batch(users: UserBatch, item_filter: ItemFilter, rows: HeldOut) -> Array:
        ranking, truth = bundle.new_items.rank(users, bundle.models, item_filter, k), rows.truth
        if with_returns:
            ranking, truth = bundle.with_returns(users, ranking, Request(Scoring(k=k))), rows.all_visits
        return accuracy(truth.hits(ranking.top(k)), truth.totals, k)["ndcg"]

    return np.concatenate(held_out.each_batch(bundle, of_batch))


def _counts(hits: Array, truth: Truth, k: int) -> dict[str, float]:
    return {f"found@{k}": float(hits[:, :k].sum()), "positives": float(truth.totals.sum()), "users": float(len(hits))}


def _joined(batches: list[dict[str, Array]]) -> dict[str, Array]:
    return {name: stacked([batch[name] for batch in batches], -1) for name in (batches[0] if batches else ())}


def _measured(bundle: Bundle, held_out: HeldOut, ranked: Array, ks: list[int]) -> Measured:
    catalog, vectors = bundle.catalog, bundle.models[RaNgcf].vectors
    item_users, homes = np.expm1(bundle.models[ItemStatistics].popularity), earth.positions(held_out.users.coordinates)
    hits = held_out.truth.hits(ranked)
    overall: dict[str, float] = {}
    per_user: dict[str, Array] = {}
    for k in ks:
        top = ranked[:, :k]
        found = accuracy(hits, held_out.truth.totals, k)
        found["popularity"] = metrics.mean_over(top, item_users[top])
        found["distance_km"] = metrics.mean_over(top, earth.distance_km(homes[:, None], catalog.positions[top]))
        if vectors.size:
            found["diversity"] = metrics.diversity(top, unit(vectors))
        per_user |= {f"{name}@{k}": values for name, values in found.items() if not np.isnan(values).all()}
        overall |= _counts(hits, held_out.truth, k)
        overall[f"catalog_coverage@{k}"] = len(np.unique(top[top >= 0])) / max(catalog.public.sum(), 1)
    return Measured(ranked, per_user, overall)
