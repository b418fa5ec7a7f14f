"""Items like a given one: by who visits them, by what they are, and by where."""

import numpy as np
from scipy import sparse

from ra_ngcf.config.settings import Scoring
from ra_ngcf.core import earth
from ra_ngcf.core.arrays import Array
from ra_ngcf.models.item_knn import ItemKnn
from ra_ngcf.models.item_statistics import ItemStatistics
from ra_ngcf.models.ra_ngcf.model import RaNgcf
from ra_ngcf.ranker.lists import Bundle
from ra_ngcf.ranker.ranking import Ranking

# What each likeness, from 0 to 1, adds to the score.
GRAPH, CO_VISITS = 0.6, 0.4
ATTRIBUTES = {"category": 0.5, "parent": 0.25, "brand": 0.25, "word": 0.3}
PER_LOG_KM, PER_LOG_USERS = 0.1, 0.03
CANDIDATES = 1000


def similar_items(bundle: Bundle, item: int, settings: Scoring) -> tuple[Ranking, list[str]]:
    """[1, k] under a list's `eligible` and its caps, and what each has most in common with the item."""
    catalog, models = bundle.catalog, bundle.models
    vectors, neighbours = models[RaNgcf].vectors, models[ItemKnn].normalised[[item]].toarray()[0]
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors)) + 1e-9
    kinship = {group: _cosines(catalog.attributes[group], item) for group in ATTRIBUTES}
    km = earth.distance_km(catalog.positions, catalog.positions[item])
    farthest = np.fmax.reduce(km) if catalog.located[item] else 0
    scores = GRAPH * (vectors @ vectors[item]) / lengths / lengths[item] + CO_VISITS * neighbours / max(
        neighbours.max(), 1e-9
    )
    scores += sum(weight * kinship[group] for group, weight in ATTRIBUTES.items())
    scores += PER_LOG_USERS * models[ItemStatistics].popularity - PER_LOG_KM * np.log1p(np.nan_to_num(km, nan=farthest))

    allowed = catalog.meeting(settings.eligible) & ~catalog.private & (np.arange(len(catalog)) != item)
    items = np.flatnonzero(allowed).astype(np.int32)
    items = items[np.argsort(-scores[items], kind="stable")[: CANDIDATES + settings.k]]
    ranking = Ranking(
        np.append(items, np.int32(-1))[None],
        np.append(scores[items], -np.inf)[None],
        np.zeros((1, len(items) + 1), bool),
    )
    chosen = ranking.at(bundle.caps(settings).choose(ranking, settings.k, ranking.is_return, 0, strict=False))
    related = set(models[ItemKnn].related[[item]].indices)

    def reason(other: int) -> str:
        true = {
            f"people who {settings.verb} this also {settings.verb} it": other in related,
            "of the same kind": kinship["category"][other] > 0,
            "of the same brand": kinship["brand"][other] > 0,
            "nearby": km[other] <= 1,
            "similar": True,
        }
        return next(text for text, holds in true.items() if holds)

    return chosen, [reason(other) for other in chosen.items[0] if other >= 0]


def _cosines(kinds: sparse.csr_array, item: int) -> Array:
    """Of each item's values with this one's, in which rare values count more."""
    weights = np.log1p(kinds.shape[0] / np.maximum(kinds.sum(axis=0), 1))
    sizes = kinds @ weights + 1e-9
    return kinds @ (weights * kinds[[item]].toarray()[0]) / np.sqrt(sizes * sizes[item])
