"""What a ranker's fit lowers: the cross-entropy of where users went, among a sample of their candidates."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit

from ra_ngcf.core.arrays import Array
from ra_ngcf.ranker.examples import Examples
from ra_ngcf.ranker.network import forward
from ra_ngcf.ranker.ranking import log_softmax


@dataclass(frozen=True)
class Sample:
    """Some rows of examples. Each has its relevant candidates, a few that stand for all the others, and "elsewhere"."""

    features: Array  # [rows × width, features]
    offsets: Array  # [rows, width + 1] to the scores: the log of how many a candidate stands for
    targets: Array  # [rows, width + 1]; a busy user counts by the root of their visits

    @classmethod
    def of(cls, examples: Examples, rows: Array, width: int, random: np.random.Generator) -> Self:
        features = np.zeros((len(rows), width, examples.features.shape[2]), np.float32)
        offsets, visits = np.full((len(rows), width + 1), -np.inf, np.float32), np.zeros((len(rows), width + 1), "f4")
        halves, draws = examples.features.view(np.uint16), random.random((len(rows), width))
        _fill(features.view(np.uint32), offsets, visits, halves, examples.valid, examples.relevant, rows, draws)
        features *= np.float32(2.0**112)  # the difference between the two types' exponents
        if examples.elsewhere.any():
            offsets[:, -1], visits[:, -1] = 0, examples.elsewhere[rows]
        targets = visits / np.sqrt(visits.sum(axis=1, keepdims=True)) / len(rows)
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
        to_matrix = (self.features * to_scores[:, None]).T @ active
        return [to_scores @ self.features, to_matrix * output, to_scores @ active * output, to_output]

    def _log_chances(self, scores: Array) -> Array:
        shifted = self.offsets.copy()
        shifted[:, :-1] += scores.reshape(len(shifted), -1)
        return log_softmax(shifted)


@njit(nogil=True, cache=True)
def _fill(
    bits: Array, offsets: Array, visits: Array, halves: Array, valid: Array, relevant: Array, rows: Array, draws: Array
) -> None:
    """numba has no float16, so each feature's bits are moved to where a float32 has them."""
    for at, row in enumerate(rows):
        place = 0
        for is_relevant in (True, False):
            slots = np.flatnonzero(valid[row] & (relevant[row] == is_relevant))
            count = min(len(slots), bits.shape[1] - place)
            taken = slice(place, place + count)
            offsets[at, taken] = 0 if is_relevant or not count else np.log(len(slots) / count)
            visits[at, taken] = is_relevant
            for drawn in range(count):
                other = drawn + int(draws[at, place + drawn] * (len(slots) - drawn))
                slots[drawn], slots[other] = slots[other], slots[drawn]
            for slot in slots[:count]:
                source, target = halves[row, slot], bits[at, place]
                for feature in range(len(source)):
                    target[feature] = (source[feature] & 0x8000) << 16 | (source[feature] & 0x7FFF) << 13
                place += 1
