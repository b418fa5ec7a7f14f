"""What is known of the candidate whoever the user is, and of the user whatever the candidate."""

from dataclasses import dataclass

import numpy as np

from ra_ngcf.core.arrays import Array
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.features.base import Columns, Feature, FeatureFamily
from ra_ngcf.models.base import Models
from ra_ngcf.models.item_statistics import ItemStatistics


@dataclass(frozen=True)
class StatisticFeatures(FeatureFamily):
    name, version, label = "statistics", 2, "Popularity and ratings"
    features = (
        Feature("popularity", "how many like it"),
        Feature("users_of_item", "how many like it, unscaled", typical=3, spread=2),
        Feature("trend", "how many have liked it lately"),
        Feature("rating", "its mean rating"),
        Feature("repeats", "how often people go back to it"),
        Feature("user_activity", "how active its users are"),
        Feature("user_activity_level", "how active its users are, unscaled", typical=0),
        Feature("history_length", "the length of the user's history", typical=3),
    )

    def __call__(self, users: UserBatch, items: Array, models: Models) -> Columns:
        statistics = models[ItemStatistics]
        popularity, activity = statistics.popularity[items], statistics.user_activity[items]
        return Columns(
            {
                "popularity": popularity,
                "users_of_item": popularity,
                "trend": statistics.trend[items],
                "rating": statistics.rating[items],
                "repeats": statistics.repeats[items],
                "user_activity": activity,
                "user_activity_level": activity,
                "history_length": np.log1p(np.diff(users.liked.indptr))[:, None],
            }
        )
