"""The user's own past with a candidate, their habit of going back, and whether a visit is due."""

from dataclasses import dataclass

import numpy as np

from ra_ngcf.core.arrays import Array
from ra_ngcf.core.kernels import values_at
from ra_ngcf.core.sparse import rows_of
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.features.base import Columns, Feature, FeatureFamily
from ra_ngcf.models.base import Models
from ra_ngcf.models.item_trends import HALF_LIVES, ItemTrends

LEAST_SHARE = 1e-4  # added before a logarithm
USUAL_GAP_DAYS = 30  # between a user's visits to one item, until their own visits say otherwise


@dataclass(frozen=True)
class HabitFeatures(FeatureFamily):
    """Of the user, whatever the candidate."""

    name, label = "habits", "The user's habit of going back"
    features = (
        Feature("return_odds", "the odds that a visit of theirs is a return", typical=0),
        Feature("recent_return_odds", "the same odds, lately", typical=0),
        Feature("user_idle", "the days since their last visit", typical=2.5, spread=1.5),
        Feature("user_recent_visits", "their visits of about the last month", typical=1.5, spread=1.5),
    )

    half_life_days: float = 30

    def __call__(self, users: UserBatch, items: Array, models: Models) -> Columns:
        histories = users.histories
        owner, events = rows_of(histories.seen.indptr), histories.events

        def total(values: Array) -> Array:
            return np.bincount(owner, values * histories.positive, len(users))[:, None]

        def log_odds(visits: Array, firsts: Array) -> Array:
            return np.log((total(visits - firsts) + 1) / (total(firsts) + 1))

        lately = histories.fade(events.day, self.half_life_days) * events.weight
        lately = np.bincount(events.visit, lately, len(owner))
        first_lately = np.minimum(histories.fade(histories.first_days, self.half_life_days), lately)
        values = {"return_odds": log_odds(histories.occasions, np.ones(len(owner)))}
        if histories.now is not None:
            values["recent_return_odds"] = log_odds(lately, first_lately)
            values["user_idle"] = np.log1p(np.nan_to_num(histories.age(users.last_days)))[:, None]
            values["user_recent_visits"] = np.log1p(total(lately))
        return Columns(values)


@dataclass(frozen=True)
class ReturnFeatures(FeatureFamily):
    name, label = "returns", "Their own past with the item"
    features = (
        *(
            Feature(f"share_{days}", f"its share of their visits of about {days} days", typical=0)
            for days in HALF_LIVES
        ),
        Feature("occasions", "how often they have been", typical=1),
        Feature("amount", "their count on each visit", typical=0),
        Feature("days_since", "the days since they last went", typical=3.5, spread=1.5),
        Feature("days_since_first", "the days since they first went", typical=4.5, spread=1.5),
        Feature("missed_days", "how long they have been active without it", typical=3, spread=1.5),
        Feature("due", "the time since they last went against their usual gap", typical=0, spread=1.5),
        Feature("return_rate", "the share of its users who come back", typical=0.35, spread=0.2),
    )

    def __call__(self, users: UserBatch, items: Array, models: Models) -> Columns:
        histories = users.histories
        owner, last = rows_of(histories.seen.indptr), histories.field("day")
        since, since_first = (np.nan_to_num(histories.age(days)) for days in (last, histories.first_days))
        occasions = np.maximum(histories.occasions, 1)
        usual_gap = (since_first - since + USUAL_GAP_DAYS) / occasions
        of_visits = {
            "occasions": np.log(occasions),
            "amount": np.log(np.maximum(histories.field("count") / occasions, 1)),
            "days_since": np.log1p(since),
            "days_since_first": np.log1p(since_first),
            "missed_days": np.log1p(np.nan_to_num(users.last_days[owner] - last)),
            "due": np.log((since + 1) / usual_gap),
        }
        for days in HALF_LIVES:
            faded = users.faded_visits(days)
            of_visits[f"share_{days}"] = np.log(LEAST_SHARE + faded / np.bincount(owner, faded + 1e-9)[owner])
        at = values_at(histories.matrix(np.arange(len(owner))), items).astype(int)  # each candidate's visit
        values = {name: each[at] for name, each in of_visits.items()} if len(owner) else {}
        return Columns(values | {"return_rate": models[ItemTrends].return_rate[items]})
