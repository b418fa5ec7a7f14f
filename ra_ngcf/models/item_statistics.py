"""What the visits say of each item on its own."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from ra_ngcf.core.arrays import Array
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.models.base import Model, TrainingData

# Imagined users of average value, so that an item with few real ones stays near the average.
RATING_DAMPING, REPEATS_DAMPING, ACTIVITY_DAMPING = 5, 5, 2


@dataclass(frozen=True)
class ItemStatistics(Model):
    """Each field is [items], and 0 where the data has nothing to say."""

    name = "item_statistics"

    popularity: Array  # log(1 + users who like it)
    trend: Array  # the same, with old visits faded
    rating: Array  # the lead of its ratings, in standard deviations
    repeats: Array  # the mean log of a user's visits to it
    user_activity: Array  # the lead of its users' log lengths of history

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        histories = data.histories
        items, liked = histories.field("item_index"), histories.positive
        ratings, days = histories.field("rating"), histories.field("day")

        def total(values: Array) -> Array:
            return np.bincount(items, np.nan_to_num(values), histories.item_count)

        users = total(np.ones(len(items)))
        trend = rating = np.zeros(histories.item_count)
        if len(dated := days[~np.isnan(days)]):
            recent, now = np.quantile(dated, [0.9, 0.999], method="lower")  # not the last visit, which may be a stray
            horizon = max(now - recent, 1)  # the age of the newest tenth of the visits
            trend = np.log1p(total(liked * np.exp(np.minimum(days - now, 0) / horizon)))
        if len(given := ratings[~np.isnan(ratings)]):
            leads = (ratings - given.mean()) / max(given.std(), 1e-6)
            rating = total(leads) / (total(~np.isnan(ratings)) + RATING_DAMPING)
        repeats = total(np.log(np.maximum(histories.field("count"), 1))) / (users + REPEATS_DAMPING)
        sizes = np.diff(histories.seen.indptr)
        lengths = np.log(sizes)
        activity = total((lengths - lengths.mean()).repeat(sizes)) / (users + ACTIVITY_DAMPING)
        return cls(
            *(values.astype(np.float32) for values in (np.log1p(total(liked)), trend, rating, repeats, activity))
        )

    def for_catalog(self, catalog: ItemCatalog) -> Self:
        new = (0, len(catalog) - len(self.popularity))
        return replace(self, **{field.name: np.pad(getattr(self, field.name), new) for field in fields(self)})
