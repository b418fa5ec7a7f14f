"""Lists for where a user stands.

The chance of going somewhere next falls with the number of places that are nearer, much more evenly from one place to
another than it falls with kilometres. That count is a few streets in a city centre, and miles in the country.
"""

from dataclasses import dataclass

import numpy as np

from ra_ngcf.core.arrays import Array
from ra_ngcf.core.top_k import ItemFilter
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.models.base import Models
from ra_ngcf.models.item_statistics import ItemStatistics
from ra_ngcf.ranker.ranking import Ranking

CANDIDATES = 300  # the nearest
# Chosen on consecutive visits of one day: `make bench ONLY=live` checks them.
NEARER_PLACES, EQUALLY_NEAR = 0.55, 3
PER_LOG_KM, EQUALLY_NEAR_KM = 0.4, 0.5
TASTE, POPULARITY = 0.6, 0.35


@dataclass(frozen=True)
class Surroundings:
    """Of one user, who stands where their row has its coordinates."""

    km: Array  # [items], inf where unknown
    nearest: Array  # those that the filter allows, nearest first

    @classmethod
    def of(cls, user: UserBatch, item_filter: ItemFilter, k: int) -> "Surroundings":
        offsets = user.catalog.finite_positions - user.homes[0].astype(np.float32)
        km = np.where(user.catalog.located, np.sqrt(np.einsum("ij,ij->i", offsets, offsets)), np.inf)
        passes = item_filter.allowed & (km * km <= (item_filter.squared_chord or np.inf))
        passes[item_filter.barred] = False
        items, count = np.flatnonzero(passes), max(CANDIDATES, 2 * k)
        items = np.sort(items[np.argpartition(km[items], count)[:count]]) if len(items) > count else items
        return cls(km, items[np.argsort(km[items], kind="stable")].astype(np.int32))

    def weighed(self, ranking: Ranking, models: Models) -> Ranking:
        """An item with no coordinates comes after all the others."""
        km = np.minimum(self.km[ranking.items], 1e9)
        nearer = np.searchsorted(self.km[self.nearest], km)
        distance = NEARER_PLACES * np.log(EQUALLY_NEAR + nearer) + PER_LOG_KM * np.log(EQUALLY_NEAR_KM + km)
        scores = TASTE * ranking.scores + POPULARITY * models[ItemStatistics].popularity[ranking.items] - distance
        return Ranking(ranking.items, scores.astype(np.float32), ranking.is_return)
