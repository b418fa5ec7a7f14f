"""What a ranker is fitted on: users' candidates, and which of them they went on to visit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit

from ra_ngcf.core.arrays import Array
from ra_ngcf.ranker.objective import Sample


@dataclass(frozen=True)
class Batch:
    """A row for each of some users at one cut-off."""

    user_keys: Array  # [rows]
    features: Array  # [rows, candidates, features] as the upper halves of float32s
    valid: Array  # [rows, candidates]
    relevant: Array  # [rows, candidates]
    elsewhere: Array  # [rows] of visits that went to none of these candidates, but compete with them

    @classmethod
    def of(cls, user_keys: Array, features: Array, valid: Array, relevant: Array, elsewhere: Array) -> Self:
        """Of the users who made any of those visits. `features` is [features, users, candidates]."""
        rows = np.flatnonzero(valid.any(axis=1) & (relevant.any(axis=1) | (elsewhere > 0)))
        halves = np.empty((len(rows), valid.shape[1], len(features)), np.uint16)
        _halve(halves, features.view(np.uint32), rows)
        return cls(user_keys[rows], halves, valid[rows], relevant[rows], elsewhere[rows])


class Examples:
    """The rows of several batches, numbered through. They may fill gigabytes, so they are not copied together."""

    def __init__(self, batches: Sequence[Batch]) -> None:
        self.batches, self.starts = batches, np.cumsum([0, *(len(batch.user_keys) for batch in batches)])
        self.user_keys = np.concatenate([batch.user_keys for batch in batches])
        self.elsewhere = np.concatenate([batch.elsewhere for batch in batches])
        self.width = max(batch.valid.shape[1] for batch in batches)

    def __len__(self) -> int:
        return len(self.user_keys)

    def sample(self, rows: Array, width: int, random: np.random.Generator) -> Sample:
        """At most `width` candidates of each of these sorted rows: the relevant ones, and others at random."""
        features = np.zeros((len(rows), width, self.batches[0].features.shape[2]), np.float32)
        offsets, visits = np.full((len(rows), width + 1), -np.inf, np.float32), np.zeros((len(rows), width + 1), "f4")
        filled, draws = (features.view(np.uint32), offsets, visits), random.random((len(rows), width))
        firsts = np.searchsorted(rows, self.starts).tolist()
        for batch, start, first, last in zip(self.batches, self.starts, firsts, firsts[1:], strict=False):
            if first < last:
                _draw(filled, first, (batch.features, batch.valid, batch.relevant), rows[first:last] - start, draws)
        if self.elsewhere.any():
            offsets[:, -1], visits[:, -1] = 0, self.elsewhere[rows]
        return Sample.of(features, offsets, visits)


@njit(nogil=True, cache=True)
def _halve(halves: Array, bits: Array, rows: Array) -> None:
    for at, row in enumerate(rows):
        for feature in range(len(bits)):
            source, target = bits[feature, row], halves[at, :, feature]
            for slot in range(len(source)):
                target[slot] = (source[slot] + 0x8000) >> 16


@njit(nogil=True, cache=True)
def _draw(filled: tuple, first: int, batch: tuple, rows: Array, draws: Array) -> None:
    (bits, offsets, visits), (halves, valid, relevant) = filled, batch
    for at, row in enumerate(rows, first):
        place = 0
        for is_relevant in (True, False):
            slots = np.flatnonzero(valid[row] & (relevant[row] == is_relevant))
            count = min(len(slots), bits.shape[1] - place)
            offsets[at, place : place + count] = 0 if is_relevant or not count else np.log(len(slots) / count)
            visits[at, place : place + count] = is_relevant
            for drawn in range(count):
                other = drawn + int(draws[at, place + drawn] * (len(slots) - drawn))
                slots[drawn], slots[other] = slots[other], slots[drawn]
            for slot in slots[:count]:
                source, target = halves[row, slot], bits[at, place]
                for feature in range(len(source)):
                    target[feature] = np.uint32(source[feature]) << np.uint32(16)
                place += 1
