"""Retrieval and features together: a few hundred candidates for each user, and what every feature says of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ra_ngcf.core import kernels
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.top_k import ItemFilter
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.features.base import Feature, FeatureFamily
from ra_ngcf.models.base import Models
from ra_ngcf.retrieval.base import CandidateSource


@dataclass(frozen=True)
class Candidates:
    items: Array  # [users, candidates], in order, padded with −1
    features: Array  # [features, users, candidates]


@dataclass(frozen=True)
class Recipe:
    """The sources and the features of one ranker. A model's manifest holds its own."""

    sources: tuple[CandidateSource, ...]
    families: tuple[FeatureFamily, ...]

    @cached_property
    def features(self) -> list[Feature]:
        """By name, so that a fit does not depend on the order of the families."""
        return sorted((each for family in self.families for each in family.features), key=lambda each: each.name)

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.features]

    def candidates(self, users: UserBatch, models: Models, item_filter: ItemFilter, k: int) -> Candidates:
        sources = [source for source in self.sources if source.supplies(models, users.catalog)]
        return self.described(users, models, [each.candidates(users, models, item_filter, k) for each in sources])

    def described(self, users: UserBatch, models: Models, found: Sequence[Array]) -> Candidates:
        """The union of some [users, any width] of items."""
        items = _union(found)
        features = np.empty((len(self.features), *items.shape), np.float32)
        values = {name: each for family in self.families for name, each in family(users, items, models).values.items()}
        for feature, row in zip(self.features, features, strict=True):
            row[:] = values.get(feature.name, feature.typical or 0)
        kernels.scale(features, self._scales[0], self._scales[1], items >= 0)
        return Candidates(items, features)

    @cached_property
    def _scales(self) -> Array:
        """[typical and spread, features], both 0 for a feature that is standardised."""
        pairs = [(0, 0) if each.typical is None else (each.typical, each.spread) for each in self.features]
        return np.array(pairs, np.float32).T.copy()


def _union(found: Sequence[Array]) -> Array:
    items = np.sort(np.concatenate([*found, np.full((len(found[0]), 1), -1, np.int32)], axis=1), axis=1)
    items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
    items.sort(axis=1)
    return np.ascontiguousarray(items[:, -max(1, int((items >= 0).sum(axis=1).max())) :])
