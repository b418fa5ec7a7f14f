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
from ra_ngcf.models.recent_item_knn import RecentItemKnn
from ra_ngcf.ranker.ranking import Ranking

CANDIDATES = 300  # the nearest
# Chosen on consecutive visits of one day: `make bench ONLY=live` checks them.
NEARER_PLACES, EQUALLY_NEAR = 0.47, 3
PER_LOG_KM, EQUALLY_NEAR_KM = 0.52, 0.5
TASTE, POPULARITY, SAME_DAY = 0.58, 0.21, 2.0
COULD_BE_AT, BESIDE_KM = 8, 0.01  # of the nearest places


@dataclass(frozen=True)
class Surroundings:
    """Of one user, who stands where their row has its coordinates."""

    km: Array  # [items], inf where unknown
    nearest: Array  # those that the filter allows, nearest first

    @classmethod
    def of(cls, user: UserBatch, item_filter: ItemFilter, k: int) -> Surroundings:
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
        appeal = TASTE * ranking.scores + POPULARITY * models[ItemStatistics].popularity[ranking.items]
        if RecentItemKnn in models:
            appeal += SAME_DAY * np.sqrt(self._goes_with_here(models)[ranking.items])
        return Ranking(ranking.items, (appeal - distance).astype(np.float32), ranking.is_return)

    def _goes_with_here(self, models: Models) -> Array:
        """[items]: the same-day similarity to the places where the user may be, the nearest and busiest first."""
        here = np.argpartition(self.km, min(COULD_BE_AT, len(self.km) - 1))[:COULD_BE_AT]
        chances = np.exp(models[ItemStatistics].popularity[here]) / (BESIDE_KM + self.km[here]) ** 2
        return chances / (chances.sum() or 1) @ models[RecentItemKnn].same_day[here]
