"""Users in, lists out. Evaluation, the nightly job and on-the-spot lists all come through here."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import compute
from scipy import sparse

from ra_ngcf.arrays import Array
from ra_ngcf.config import Scoring
from ra_ngcf.histories import Histories
from ra_ngcf.ranking import signals
from ra_ngcf.ranking.audience import Audience
from ra_ngcf.ranking.blend import COLD, Blend, blended
from ra_ngcf.ranking.reorders import with_reorders
from ra_ngcf.ranking.retrieval import Limits
from ra_ngcf.ranking.shelf import Shelf
from ra_ngcf.ranking.signals import SIGNALS, Candidates

USERS_A_BLOCK = 512
# A reason's opening words → the signals that speak for it.
REASONS = {
    "popular": ("popularity", "trend"),
    "because you visited ": (
        "item_item",
        "item_item_emphasis",
        "item_item_level",
        "closest_item",
        "ease",
        "llr",
        "partition_llr",
    ),
    "near ": tuple(name for name in SIGNALS if name.startswith(("nearest_place", "places_within"))),
    "liked in a place like yours: ": ("similar_locations",),
    "liked where you are": ("own_location",),
    "near you": ("home",),
}


@dataclass(frozen=True)
class Lists:
    candidates: Candidates
    slots: Array  # [users, k] places among the candidates, best first
    scores: Array  # [users, candidates]

    def at(self, values: Array) -> Array:
        """[..., users, candidates] → [..., users, k]."""
        return values[..., np.arange(len(self.slots))[:, None], self.slots]

    @property
    def items(self) -> Array:
        """[users, k], padded with −1 where the filters leave fewer."""
        return self.at(self.candidates.items)


def blocks(shelf: Shelf, histories: Histories) -> Iterator[Audience]:
    """Memory is bounded by the block, whatever the number of users."""
    for start in range(0, len(histories), USERS_A_BLOCK):
        yield Audience(shelf, histories.take(slice(start, start + USERS_A_BLOCK)))


def limits(users: Audience, settings: Scoring) -> Limits:
    seen, shelf = users.histories.seen, users.shelf
    within = (users.homes, shelf.positions, settings.max_distance_km) if settings.max_distance_km else None
    if settings.exclude_seen:
        return Limits.of(seen, shelf.public, within)
    return Limits.of(sparse.csr_array(seen.shape), shelf.allowed, within)


def rank(users: Audience, blend: Blend, allowed: Limits, k: int) -> Lists:
    candidates = signals.gather(users, allowed, k)
    by_candidate = candidates.signals.reshape(len(SIGNALS), -1).T
    scores = blended(by_candidate, blend.weights).reshape(candidates.items.shape)
    scores[~users.warm] = np.tensordot(COLD, candidates.signals[:, ~users.warm], 1)
    scores[candidates.items < 0] = -np.inf
    slots = np.argsort(-scores, axis=1, kind="stable")[:, :k]  # candidates are in item order, so ties are too
    return Lists(candidates, slots, scores)


def recommend(users: Audience, blend: Blend, settings: Scoring) -> pa.Table:
    """`user_id, rank, item_id, score, source, reason`."""
    unseen = limits(users, settings.model_copy(update={"exclude_seen": True}))
    shelf, lists = users.shelf, rank(users, blend, unseen, settings.k)
    listed = np.nonzero(lists.items >= 0)
    scores, reasons = lists.at(lists.scores)[listed].astype(np.float64), _reasons(users, blend, lists, listed)
    found = pa.table({"row": listed[0], "item": lists.items[listed], "score": scores, "reason": reasons})
    if not settings.exclude_seen:
        found = with_reorders(found, lists.scores, users, limits(users, settings), settings.k)
    rows, items = found["row"].to_numpy(), found["item"].to_numpy()
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    conditions = [
        shelf.popularity[items] == 0,
        (users.trained & users.warm)[rows],
        users.warm[rows],
        users.placed[rows],
    ]
    sources = pa.array(["new_item", "model", "visits", "location", "popular"]).take(np.select(conditions, range(4), 4))
    return pa.table(
        {
            "user_id": users.histories.table["user_id"].take(rows),
            "rank": (ranks + 1).astype(np.int32),
            "item_id": shelf.item_ids.take(items),
            "score": found["score"],
            "source": sources,
            "reason": found["reason"],
        }
    ).filter(ranks < settings.k)


def _reasons(users: Audience, blend: Blend, lists: Lists, listed: tuple[Array, ...]) -> pa.Array:
    """Of the reasons that have evidence, the one whose signals raised the score most."""
    shelf, found = users.shelf, lists.candidates
    values = lists.at(found.signals)[:, listed[0], listed[1]]
    lifts = values * np.where(users.warm[listed[0]], blend.slopes[:, None], COLD[:, None])
    lifts[values <= 0] = np.minimum(lifts[values <= 0], 0)  # a reason must be true, not only helpful
    strengths = np.stack([lifts[[SIGNALS.index(name) for name in names]].sum(axis=0) for names in REASONS.values()])
    item, place, location = (
        lists.at(x)[listed] for x in (found.because_of_item, found.nearest_place, found.similar_location)
    )
    near = lists.at(found.signals[SIGNALS.index("km_to_nearest_place")])[listed] < np.log(5) / 2
    strengths[1:4][np.stack([item < 0, (place < 0) | ~near, location < 0])] = -np.inf
    strengths[4:][strengths[4:] <= 0] = -np.inf
    strengths[0, item >= 0] = strengths[4:, item >= 0] = -np.inf  # a reason that names something says more
    choice = strengths.argmax(axis=0)

    named_item = pa.array(np.where(choice == 1, item, place), mask=~np.isin(choice, (1, 2)))
    named_location = pa.array(location, mask=choice != 3)
    subject = compute.coalesce(
        shelf.item_names.take(named_item),
        shelf.item_ids.take(named_item),
        shelf.location_names.take(named_location),
        shelf.location_ids.take(named_location),
        "",
    )
    return compute.binary_join_element_wise(pa.array(list(REASONS)).take(choice), subject, "")
