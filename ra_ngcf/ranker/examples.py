"""What a ranker is fitted on: users' candidates, and which of them they went on to visit."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from ra_ngcf.core.arrays import Array, stacked


@dataclass(frozen=True)
class Examples:
    """A row for each user at each cut-off."""

    user_keys: Array  # [rows]
    features: Array  # [rows, candidates, features] in float16
    valid: Array  # [rows, candidates]
    relevant: Array  # [rows, candidates]
    elsewhere: Array  # [rows] of visits that went to none of these candidates, but compete with them

    def __len__(self) -> int:
        return len(self.user_keys)

    def __getitem__(self, rows: Array) -> "Examples":
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        def of(name: str) -> Array:
            arrays = [getattr(part, name) for part in parts]
            return np.concatenate(arrays) if arrays[0].ndim == 1 else stacked(arrays)

        return cls(*(of(field.name) for field in fields(cls)))
