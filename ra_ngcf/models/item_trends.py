"""How each item's visits go over time, and what its category, its chain and its region lead one to expect of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from ra_ngcf.core.arrays import Array
from ra_ngcf.data.attributes import GROUPS
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.models.base import Largest, Model, Totals, TrainingData
from ra_ngcf.models.blocks import Users

HALF_LIVES = (7, 30, 120)  # in days
PRIORS = ("category", "chain", "region")
NEW_DAYS, NEW_SHARE = 30, 0.1  # the second is of the log's span
DAMPING = 3  # imagined users, or items, of average value
SMALL = 0.1  # of a faded count, added before a logarithm


@dataclass(frozen=True)
class ItemTrends(Model):
    name, version = "item_trends", 2

    users: Array  # [items] who like it
    recent_users: Array  # [items, HALF_LIVES], each faded from their last visit
    newcomers: Array  # [items, HALF_LIVES], each faded from their first
    idle_days: Array  # [items] since anyone came; NaN where nobody has
    age_days: Array  # [items] since anyone first did
    returners: Array  # [items] users who have come back
    # [items, PRIORS], of the other items of the same kind. They need no visit of its own, so a new item has them too.
    prior_popularity: Array
    prior_return_rate: Array
    rarities: list[Array]  # for each of GROUPS, [values] of one over its share of all likes

    @classmethod
    def totals(cls, data: TrainingData, users: Users) -> Totals:
        histories = users.histories
        items, liked = histories.field("item_index"), histories.positive

        def total(values: Array) -> Array:
            return np.bincount(items, values * liked, data.item_count)

        def faded(days: Array) -> Array:
            return np.stack([total(histories.fade(days, each) * histories.strength) for each in HALF_LIVES], axis=1)

        def largest(values: Array) -> Largest:
            found = np.full(data.item_count, np.nan)
            np.fmax.at(found, items, values)
            return Largest(found)

        return {
            "recent_users": faded(histories.field("day")),
            "newcomers": faded(histories.first_days),
            "minus_idle_days": largest(-histories.age(histories.field("day"))),
            "age_days": largest(histories.age(histories.first_days)),
            "returners": total(histories.occasions > 1),
        }

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        def total(name: str) -> Array:
            return data.totals[name].astype(np.float32)

        unknown = np.zeros((data.item_count, len(PRIORS)), np.float32)
        return cls(
            users=total("fans"),
            recent_users=total("recent_users"),
            newcomers=total("newcomers"),
            idle_days=-total("minus_idle_days"),
            age_days=total("age_days"),
            returners=total("returners"),
            prior_popularity=unknown,
            prior_return_rate=unknown,
            rarities=[],
        )

    def for_catalog(self, catalog: ItemCatalog) -> Self:
        def grown(values: Array, missing: float = 0) -> Array:
            widths = [(0, len(catalog) - len(values)), *[(0, 0)] * (values.ndim - 1)]
            return np.pad(values, widths, constant_values=missing)

        users, newcomers, returners = grown(self.users), grown(self.newcomers), grown(self.returners)
        kinds = [catalog.regions if kind == "region" else catalog.attributes[kind] for kind in PRIORS]
        return replace(
            self,
            users=users,
            recent_users=grown(self.recent_users),
            newcomers=newcomers,
            idle_days=grown(self.idle_days, np.nan),
            age_days=grown(self.age_days, np.nan),
            returners=returners,
            prior_popularity=np.stack(
                [_lead_of_others(k, np.log1p(newcomers[:, -1]), users > 0) for k in kinds], axis=1
            ),
            prior_return_rate=np.stack([_lead_of_others(k, returners, users) for k in kinds], axis=1),
            rarities=[(users.sum() + 1) / (users @ catalog.attributes[group] + 1) for group in GROUPS],
        )

    @cached_property
    def of_the_month(self) -> tuple[Array, Array]:
        """The items by their recent users, and those."""
        users = np.ascontiguousarray(self.recent_users[:, HALF_LIVES.index(30)])
        return np.argsort(-users, kind="stable"), users

    @cached_property
    def log_users(self) -> Array:
        """[recent users and newcomers, HALF_LIVES, items]."""
        return np.ascontiguousarray(np.log(SMALL + np.stack([self.recent_users.T, self.newcomers.T])))

    @cached_property
    def has_times(self) -> bool:
        return bool(np.isfinite(self.idle_days).any())

    @cached_property
    def is_new(self) -> Array:
        """[items]: nobody had liked it by the training, or nobody had been until shortly before."""
        return (self.users == 0) | (self.age_days <= min(NEW_DAYS, NEW_SHARE * np.fmax.reduce(self.age_days)))

    @cached_property
    def return_rate(self) -> Array:
        """[items]: the damped share of its users who have come back."""
        return (self.returners + DAMPING * self.returners.sum() / max(self.users.sum(), 1)) / (self.users + DAMPING)


def _lead_of_others(kinds: sparse.csr_array, totals: Array, weights: Array) -> Array:
    """For each item, how far Σ totals / Σ weights over the other items of its kinds is above that over all items."""
    totals, weights = totals.astype(np.float64), weights.astype(np.float64)
    leads = totals - weights * totals.sum() / max(weights.sum(), 1)
    own = kinds.tocoo()
    others = [(kinds.T @ values)[own.col] - values[own.row] for values in (leads, weights)]
    summed = np.bincount(own.row, others[0] / (others[1] + DAMPING), len(totals))
    return (summed / np.maximum(np.diff(kinds.indptr), 1)).astype(np.float32)
