"""The ranker: a small network that turns a candidate's features into its score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ra_ngcf.core.arrays import Array, perceptron

# Where fitting starts, and all there is when held-out rows are too few to improve on it.
PRIOR = {"graph": 0.5, "item_item": 0.3, "related": 0.1, "nearest_place": 0.1, "popularity": 0.1}
# Of a return against something new: the user's odds of returning, shared out by their recent visits.
RETURN_PRIOR = {"return_odds": 1.0, "share_120": 1.0}
# For users with no visit, of whom held-out rows seldom have any.
COLD_START = {"own_location": 1.0, "similar_locations": 0.5, "home": 0.7, "popularity": 0.5, "trend": 0.3}
ROWS_AT_ONCE = 4096  # so that the hidden layer stays in the cache


@dataclass(frozen=True)
class Ranker:
    """A weighted sum of the features, plus one hidden layer for how they interact. `metrics` calls it `blend`."""

    version: ClassVar[int] = 3

    features: list[str]
    weights: list[Array]  # the sum's, then the hidden layer's matrix, bias and output
    cold_start: Array  # the weights for users with no visit

    @classmethod
    def prior(cls, features: Sequence[str], weights: Mapping[str, float] = PRIOR) -> Ranker:
        def by_position(named: Mapping[str, float]) -> Array:
            return np.array([named.get(name, 0) for name in features], np.float32)

        return cls(list(features), [by_position(weights)], by_position(COLD_START))

    def scores(self, features: Array, warm: Array) -> Array:
        """[features, users, candidates] → [users, candidates]."""
        rows = features.reshape(len(features), -1).T
        parts = [
            forward(rows[start : start + ROWS_AT_ONCE], self.weights) for start in range(0, len(rows), ROWS_AT_ONCE)
        ]
        scores = np.concatenate(parts).reshape(features.shape[1:])
        if not warm.all():
            scores[~warm] = np.tensordot(self.cold_start, features[:, ~warm], 1)
        return scores


def forward(features: Array, weights: list[Array]) -> Array:
    """[..., features] → scores."""
    return features @ weights[0] + (perceptron(features, weights[1:]) if weights[1:] else 0)
