"""What a family of features must do."""

from dataclasses import dataclass
from typing import ClassVar

from ra_ngcf.core.arrays import Array
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.models.base import Models


@dataclass(frozen=True)
class Feature:
    """It is standardised over each user's candidates, so that its weight carries from `holdout` to `full`.

    One that says how much there is to go by would lose its meaning so. It gives its `typical` value and its `spread`
    instead, which bring it to about the same scale.
    """

    name: str
    label: str  # in plain words
    typical: float | None = None
    spread: float = 1


@dataclass(frozen=True)
class Columns:
    """Arrays of [users, candidates], or that broadcast to it, by feature. One that is left out is 0."""

    values: dict[str, Array]


@dataclass(frozen=True)
class FeatureFamily:
    """Its fields are its settings. A saved model keeps those that it was fitted with."""

    name: ClassVar[str]
    label: ClassVar[str] = ""  # in plain words, for the report
    features: ClassVar[tuple[Feature, ...]]
    version: ClassVar[int] = 1  # raised when a feature's meaning changes, so that saved rankers are fitted again

    def __call__(self, users: UserBatch, items: Array, models: Models) -> Columns:
        """`items` is [users, candidates], padded with −1."""
        raise NotImplementedError
