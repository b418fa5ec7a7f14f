"""Measures the ranker, and each candidate source alone, on held-out rows."""

from dataclasses import dataclass

import numpy as np

from ra_ngcf.core import earth
from ra_ngcf.core.accuracy import Truth, accuracy
from ra_ngcf.core.arrays import Array, unit
from ra_ngcf.core.top_k import ItemFilter
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.evaluation import metrics
from ra_ngcf.evaluation.held_out import HeldOut, stacked
from ra_ngcf.models.item_statistics import ItemStatistics
from ra_ngcf.models.ra_ngcf.model import RaNgcf
from ra_ngcf.ranker.lists import Bundle
from ra_ngcf.retrieval.base import CandidateSource

BLEND = "blend"  # the whole recommender, as a `scorer` of `metrics`


@dataclass(frozen=True)
class Measured:
    lists: Array  # [users, the largest k]
    per_user: dict[str, Array]  # by metric, such as recall@20
    overall: dict[str, float]  # those that are no mean over users


def scorers(bundle: Bundle) -> dict[str, CandidateSource]:
    """The sources that this data allows, by their names in `metrics`."""
    usable = [source for source in bundle.recipe.sources if source.applies(bundle.models, bundle.catalog)]
    return {source.scorer(bundle.models)[0]: source for source in usable}


def measure(bundle: Bundle, held_out: HeldOut, ks: list[int], with_ranker: bool = True) -> dict[str, Measured]:
    """By scorer, over all items and with no filter but the user's known items."""
    sources, longest = scorers(bundle), max(ks)

    def ranked(users: UserBatch, item_filter: ItemFilter, _: Truth) -> dict[str, Array]:
        found = {BLEND: bundle.rank(users, item_filter, longest).items} if with_ranker else {}
        return found | {name: each.top(users, bundle.models, item_filter, longest)[0] for name, each in sources.items()}

    batches = held_out.each_batch(bundle, ranked)
    names = batches[0] if batches else {}
    return {name: _measured(bundle, held_out, stacked([batch[name] for batch in batches], -1), ks) for name in names}


def ndcg(bundle: Bundle, held_out: HeldOut, k: int) -> Array:
    """Of each user's list."""

    def of_batch(users: UserBatch, item_filter: ItemFilter, truth: Truth) -> Array:
        return accuracy(truth.hits(bundle.rank(users, item_filter, k).items), truth.totals, k)["ndcg"]

    return np.concatenate(held_out.each_batch(bundle, of_batch))


def _measured(bundle: Bundle, held_out: HeldOut, ranked: Array, ks: list[int]) -> Measured:
    catalog, vectors = bundle.catalog, bundle.models[RaNgcf].vectors
    item_users, homes = np.expm1(bundle.models[ItemStatistics].popularity), earth.positions(held_out.users.coordinates)
    hits, overall = held_out.truth.hits(ranked), {}
    per_user: dict[str, Array] = {}
    for k in ks:
        top = ranked[:, :k]
        found = accuracy(hits, held_out.truth.totals, k)
        found["popularity"] = metrics.mean_over(top, item_users[top])
        found["distance_km"] = metrics.mean_over(top, earth.distance_km(homes[:, None], catalog.positions[top]))
        if vectors.size:
            found["diversity"] = metrics.diversity(top, unit(vectors))
        per_user |= {f"{name}@{k}": values for name, values in found.items() if not np.isnan(values).all()}
        overall[f"catalog_coverage@{k}"] = len(np.unique(top[top >= 0])) / max(catalog.public.sum(), 1)
    return Measured(ranked, per_user, overall)
