"""How each item's visits go over time, and what its category, its chain and its region lead one to expect of it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from ra_ngcf.core.arrays import Array
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.models.base import Model, TrainingData

HALF_LIVES = (7, 30, 120)  # in days
PRIORS = ("category", "chain", "region")
DAMPING = 3  # imagined users, or items, of average value


@dataclass(frozen=True)
class ItemTrends(Model):
    name = "item_trends"

    users: Array  # [items] who like it
    recent_users: Array  # [items, HALF_LIVES], each faded from their last visit
    newcomers: Array  # [items, HALF_LIVES], each faded from their first
    idle_days: Array  # [items] since anyone came; NaN where nobody has
    returners: Array  # [items] users who have come back
    # [items, PRIORS], of the other items of the same kind. They need no visit of its own, so a new item has them too.
    prior_popularity: Array
    prior_return_rate: Array

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        histories, size = data.histories, data.histories.item_count
        items, liked = histories.field("item_index"), histories.positive

        def total(values: Array) -> Array:
            return np.bincount(items, values * liked, size).astype(np.float32)

        def faded(days: Array) -> Array:
            return np.stack([total(histories.fade(days, each) * histories.strength) for each in HALF_LIVES], axis=1)

        idle_days = np.full(size, np.nan, np.float32)
        np.fmin.at(idle_days, items, histories.age(histories.field("day")))
        unknown = np.zeros((size, len(PRIORS)), np.float32)
        return cls(
            users=total(np.ones(len(items))),
            recent_users=faded(histories.field("day")),
            newcomers=faded(histories.first_days),
            idle_days=idle_days,
            returners=total(histories.occasions > 1),
            prior_popularity=unknown,
            prior_return_rate=unknown,
        )

    def for_catalog(self, catalog: ItemCatalog) -> Self:
        def grown(values: Array, missing: float = 0) -> Array:
            widths = [(0, len(catalog) - len(values)), *[(0, 0)] * (values.ndim - 1)]
            return np.pad(values, widths, constant_values=missing)

        users, newcomers, returners = grown(self.users), grown(self.newcomers), grown(self.returners)
        kinds = [catalog.regions if kind == "region" else catalog.attribute(kind) for kind in PRIORS]
        return replace(
            self,
            users=users,
            recent_users=grown(self.recent_users),
            newcomers=newcomers,
            idle_days=grown(self.idle_days, np.nan),
            returners=returners,
            prior_popularity=np.stack(
                [_lead_of_others(k, np.log1p(newcomers[:, -1]), users > 0) for k in kinds], axis=1
            ),
            prior_return_rate=np.stack([_lead_of_others(k, returners, users) for k in kinds], axis=1),
        )

    @property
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
