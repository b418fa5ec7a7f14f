"""What the visits say of each item on its own."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from ra_ngcf.core import earth
from ra_ngcf.core.arrays import Array
from ra_ngcf.data import dates
from ra_ngcf.data.histories import coordinates
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.models.base import Model, Totals, TrainingData
from ra_ngcf.models.blocks import Users

# Imagined users of average value, so that an item with few real ones stays near the average.
RATING_DAMPING, REPEATS_DAMPING, ACTIVITY_DAMPING = 5, 5, 2
TREND_SHARE = 0.1  # of the log's span, over which a visit fades to 1/e


@dataclass(frozen=True)
class ItemStatistics(Model):
    """Each field is [items], and 0 where the data has nothing to say."""

    name, version = "item_statistics", 2

    popularity: Array  # log(1 + users who like it)
    trend: Array  # the same, with old visits faded
    rating: Array  # the lead of its ratings, in standard deviations
    repeats: Array  # the mean log of a user's visits to it
    user_activity: Array  # the lead of its users' log lengths of history
    reach: Array  # the lead of the log distances from its users' homes

    @classmethod
    def totals(cls, data: TrainingData, users: Users) -> Totals:
        histories = users.histories
        items, liked, ratings = histories.field("item_index"), histories.positive, histories.field("rating")
        sizes, counts = np.diff(histories.seen.indptr), histories.field("count")
        first_day = dates.end_of(data.view.build.facts.sources["interactions"].first_day)
        horizon = max(TREND_SHARE * (histories.now - first_day), 1) if histories.now and first_day else np.nan
        homes = earth.positions(histories.coordinates).repeat(sizes, axis=0)
        trips = np.log1p(np.linalg.norm(homes - earth.positions(coordinates(data.view.items))[items], axis=1))
        of_visits = {
            "visitors": np.ones(len(items)),
            "visits": counts,
            "fans": liked,
            "recent_fans": liked * np.exp(-histories.age(histories.field("day")) / horizon),
            "raters": ~np.isnan(ratings),
            "ratings": ratings,
            "squared_ratings": ratings.astype(float) ** 2,
            "log_visits": np.log(np.maximum(counts, 1)),
            "log_lengths": np.log(sizes).repeat(sizes),
            "trips": ~np.isnan(trips),
            "log_km": trips,
        }
        totals = {name: np.bincount(items, np.nan_to_num(each), data.item_count) for name, each in of_visits.items()}
        return totals | {"users": len(sizes), "users_log_lengths": float(np.log(sizes).sum())}

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        return cls.of(data.totals)

    @classmethod
    def of(cls, totals: Totals) -> Self:
        def mean(sums: str, counts: str) -> float:
            return np.sum(totals[sums]) / max(np.sum(totals[counts]), 1)

        def lead(sums: str, counts: str, usual: float, damping: float) -> Array:
            return (totals[sums] - usual * totals[counts]) / (totals[counts] + damping)

        usual_rating = mean("ratings", "raters")
        spread = max(mean("squared_ratings", "raters") - usual_rating**2, 1e-6) ** 0.5
        values = (
            np.log1p(totals["fans"]),
            np.log1p(totals["recent_fans"]),
            lead("ratings", "raters", usual_rating, RATING_DAMPING) / spread,
            lead("log_visits", "visitors", 0, REPEATS_DAMPING),
            lead("log_lengths", "visitors", mean("users_log_lengths", "users"), ACTIVITY_DAMPING),
            lead("log_km", "trips", mean("log_km", "trips"), ACTIVITY_DAMPING),
        )
        return cls(*(each.astype(np.float32) for each in values))

    @cached_property
    def by_popularity(self) -> Array:
        return np.argsort(-self.popularity, kind="stable")

    @cached_property
    def squared_users(self) -> Array:
        """(1 + users who like it)²."""
        return np.exp(2 * self.popularity)

    @cached_property
    def has_emphasis(self) -> bool:
        """Whether any visit is recent or repeated."""
        return bool(self.trend.any() or self.repeats.any())

    def for_catalog(self, catalog: ItemCatalog) -> Self:
        new = (0, len(catalog) - len(self.popularity))
        return replace(self, **{field.name: np.pad(getattr(self, field.name), new) for field in fields(self)})
