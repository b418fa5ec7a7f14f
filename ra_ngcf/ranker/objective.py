"""What a ranker's fit lowers: the cross-entropy of where users went, among a sample of their candidates."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ra_ngcf.core.arrays import Array
from ra_ngcf.ranker.network import forward
from ra_ngcf.ranker.ranking import log_softmax


@dataclass(frozen=True)
class Sample:
    """Some rows of examples. Each has its relevant candidates, a few that stand for all the others, and "elsewhere"."""

    features: Array  # [rows × width, features]
    offsets: Array  # [rows, width + 1] to the scores: the log of how many a candidate stands for
    targets: Array  # [rows, width + 1]; a busy user counts by the root of their visits

    @classmethod
    def of(cls, features: Array, offsets: Array, visits: Array) -> Self:
        targets = visits / np.sqrt(visits.sum(axis=1, keepdims=True)) / len(visits)
        return cls(features.reshape(-1, features.shape[2]), offsets, targets)

    def loss(self, weights: list[Array]) -> float:
        chosen = self.targets > 0
        return -float(self._log_chances(forward(self.features, weights))[chosen] @ self.targets[chosen])

    def gradients(self, weights: list[Array]) -> list[Array]:
        """Of the loss. By hand, as torch's own take twice as long."""
        linear, matrix, bias, output = weights
        hidden = self.features @ matrix
        np.maximum(np.add(hidden, bias, out=hidden), 0, out=hidden)
        chances = np.exp(self._log_chances(self.features @ linear + hidden @ output))
        to_scores = (chances * self.targets.sum(axis=1, keepdims=True) - self.targets)[:, :-1].ravel()
        to_output = to_scores @ hidden
        active = np.greater(hidden, 0, out=hidden)
        to_bias = to_scores @ active
        to_matrix = np.multiply(active, to_scores[:, None], out=active).T @ self.features
        return [to_scores @ self.features, to_matrix.T * output, to_bias * output, to_output]

    def _log_chances(self, scores: Array) -> Array:
        shifted = self.offsets.copy()
        shifted[:, :-1] += scores.reshape(len(shifted), -1)
        return log_softmax(shifted)
