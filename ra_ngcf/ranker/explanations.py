"""Why an item is in a list: its `reason` and its `source`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ra_ngcf.core.arrays import Array
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.features.geography import DENSITIES
from ra_ngcf.models.base import Models
from ra_ngcf.models.item_statistics import ItemStatistics
from ra_ngcf.models.location_clusters import LocationClusters
from ra_ngcf.models.ra_ngcf.model import RaNgcf
from ra_ngcf.ranker.network import Ranker
from ra_ngcf.ranker.recipe import Candidates


@dataclass(frozen=True)
class Reason:
    opening: str
    features: tuple[str, ...]  # that speak for it
    subject: str | None = None  # which of the candidates' subjects follows the opening
    names_location: bool = False  # rather than an item


RETURN = "visited before"
FALLBACK = Reason("popular", ("popularity", "trend"))
SIMILAR_VISIT = Reason(
    "because you visited ",
    ("item_item", "item_item_emphasis", "item_item_level", "closest_item", "ease", "llr", "partition_llr"),
    subject="similar_visit",
)
REASONS = (
    FALLBACK,
    SIMILAR_VISIT,
    Reason("near ", ("nearest_place", *DENSITIES), subject="nearby_visit"),
    Reason("liked in a place like yours: ", ("similar_locations",), subject="similar_location", names_location=True),
    Reason("liked where you are", ("own_location",)),
    Reason("near you", ("home",)),
)


def reasons(users: UserBatch, models: Models, ranker: Ranker, found: Candidates, rows: Array, slots: Array) -> pa.Array:
    """For the candidates at [rows, slots]: of the reasons that have evidence, the one that raised the score most."""
    values = found.features[:, rows, slots]
    lifts = ranker.lifts(values, users.warm[rows])
    lifts[values <= 0] = np.minimum(lifts[values <= 0], 0)  # a reason must be true, not only helpful
    lift_of = dict(zip(ranker.features, lifts, strict=True))

    def subjects(reason: Reason) -> Array:
        return (
            found.subjects[reason.subject][rows, slots] if reason.subject in found.subjects else np.full(len(rows), -1)
        )

    def strength(reason: Reason) -> Array:
        lift = sum((lift_of[name] for name in reason.features if name in lift_of), np.zeros(len(rows)))
        if reason.subject:
            return np.where(subjects(reason) >= 0, lift, -np.inf)
        outdone = subjects(SIMILAR_VISIT) >= 0  # a reason that names something says more
        return np.where(~outdone & ((lift > 0) | (reason is FALLBACK)), lift, -np.inf)

    def named(reason: Reason, chosen: Array) -> pa.Array:
        owner = models[LocationClusters] if reason.names_location else users.catalog
        at = pa.array(subjects(reason), mask=~chosen)
        return compute.coalesce(owner.names.take(at), owner.ids.take(at))

    choice = np.argmax([strength(reason) for reason in REASONS], axis=0)
    endings = [named(reason, choice == number) for number, reason in enumerate(REASONS) if reason.subject]
    openings = pa.array([reason.opening for reason in REASONS]).take(choice)
    return compute.binary_join_element_wise(openings, compute.coalesce(*endings, ""), "")


def sources(users: UserBatch, models: Models, rows: Array, items: Array) -> pa.Array:
    """What there was to go by for each user and item: the first of these that holds."""
    holds = {
        "new_item": models[ItemStatistics].popularity[items] == 0,
        "model": (models[RaNgcf].knows(users) & users.warm)[rows],
        "visits": users.warm[rows],
        "location": models[LocationClusters].placed(users)[rows],
        "popular": np.ones(len(rows), bool),
    }
    return pa.array(list(holds)).take(np.argmax(list(holds.values()), axis=0))
