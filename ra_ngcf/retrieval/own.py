"""The user's own items, for return visits."""

from dataclasses import dataclass

from ra_ngcf.core.arrays import Array
from ra_ngcf.core.top_k import Found, ItemFilter, best_of_rows
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.models.base import Models
from ra_ngcf.retrieval.base import CandidateSource


@dataclass(frozen=True)
class OwnFavourites(CandidateSource):
    """By the user's visits, faded with age. What they disliked or returned is never offered again."""

    name, label = "own_favourites", "Own favourites"

    half_life_days: float = 120

    def top(self, users: UserBatch, models: Models, item_filter: ItemFilter, size: int) -> Found:
        weights = users.histories.matrix(users.faded_visits(self.half_life_days), users.histories.positive)
        return best_of_rows(weights, size, item_filter)

    def candidates(self, users: UserBatch, models: Models, item_filter: ItemFilter, k: int) -> Array:
        return self.top(users, models, item_filter, max(self.count, k))[0]
