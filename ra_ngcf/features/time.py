"""Whether a candidate is rising or fading, and how it goes with what the user has done lately."""

from dataclasses import dataclass

import numpy as np

from ra_ngcf.core.arrays import Array
from ra_ngcf.core.kernels import product_at
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.features.base import Columns, Feature, FeatureFamily
from ra_ngcf.models.base import Models
from ra_ngcf.models.item_trends import HALF_LIVES, ItemTrends
from ra_ngcf.models.recent_item_knn import RecentItemKnn


@dataclass(frozen=True)
class TrendFeatures(FeatureFamily):
    """All are standardised: their levels rise and fall with the whole log, and mislead at another time."""

    name, label = "trends", "What is rising or fading"
    features = (
        *(Feature(f"users_{days}", f"its users of about the last {days} days") for days in HALF_LIVES),
        *(Feature(f"newcomers_{days}", f"its first-time users of about the last {days} days") for days in HALF_LIVES),
        Feature("week_against_month", "its users this week against this month"),
        Feature("month_against_season", "its users this month against this season"),
        Feature("newcomers_rising", "its first-time users this month against this season"),
        Feature("days_idle", "the days since anyone came"),
    )

    def __call__(self, users: UserBatch, items: Array, models: Models) -> Columns:
        if users.histories.now is None:
            return Columns({})
        trends = models[ItemTrends]
        recent, newcomers = trends.log_users.take(items, axis=2)
        values = {f"users_{days}": each for days, each in zip(HALF_LIVES, recent, strict=True)}
        values |= {f"newcomers_{days}": each for days, each in zip(HALF_LIVES, newcomers, strict=True)}
        values |= {
            "week_against_month": recent[0] - recent[1],
            "month_against_season": recent[1] - recent[2],
            "newcomers_rising": newcomers[1] - newcomers[2],
            "days_idle": np.log1p(np.fmax(trends.idle_days[items], 0)),
        }
        return Columns(values)


@dataclass(frozen=True)
class RecentNeighbourFeatures(FeatureFamily):
    name, version, label = "recent_neighbours", 2, "What goes with their items lately"
    features = (
        Feature("discovered", "what the users of their items have just discovered"),
        Feature("same_day", "goes with their items on one day"),
    )

    half_life_days: float = 120

    def __call__(self, users: UserBatch, items: Array, models: Models) -> Columns:
        if users.histories.now is None:
            return Columns({})
        knn, interests = models[RecentItemKnn], users.interests(self.half_life_days)
        similar = {"discovered": knn.discovered, "same_day": knn.same_day}
        return Columns({name: np.sqrt(product_at(interests, each, items).sums) for name, each in similar.items()})
