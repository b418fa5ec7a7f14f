"""Retrieval and features together: a few hundred candidates for each user, and what every feature says of each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ra_ngcf.core.arrays import Array, row_means
from ra_ngcf.core.top_k import ItemFilter
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.features.base import Feature, FeatureFamily
from ra_ngcf.models.base import Models
from ra_ngcf.retrieval.base import CandidateSource


@dataclass(frozen=True)
class Candidates:
    items: Array  # [users, candidates], in order, padded with −1
    features: Array  # [features, users, candidates]
    subjects: dict[str, Array]  # [users, candidates] of what a reason can name, or −1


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
        items = self._retrieve(users, models, item_filter, k)
        features = np.zeros((len(self.features), *items.shape), np.float32)
        rows = {feature.name: (feature, row) for feature, row in zip(self.features, features, strict=True)}
        subjects: dict[str, Array] = {}
        for family in self.families:
            columns = family(users, items, models)
            subjects |= columns.subjects
            for name, values in columns.values.items():
                feature, row = rows[name]
                row[:] = values
                _scale(row, feature, items >= 0)
        return Candidates(items, features, subjects)

    def _retrieve(self, users: UserBatch, models: Models, item_filter: ItemFilter, k: int) -> Array:
        """The union of the sources' candidates."""
        found = [
            source.candidates(users, models, item_filter, k)
            for source in self.sources
            if source.supplies(models, users.catalog)
        ]
        items = np.sort(np.concatenate(found, axis=1), axis=1)
        items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
        items.sort(axis=1)
        width = max(1, (items >= 0).sum(axis=1).max())
        return np.ascontiguousarray(items[:, -width:])


def _scale(values: Array, feature: Feature, valid: Array) -> None:
    if feature.typical is not None:
        values -= feature.typical
        values /= feature.spread
    elif values.any():
        values -= row_means(values, valid)
        values /= np.sqrt(row_means(values * values, valid)) + 1e-3
