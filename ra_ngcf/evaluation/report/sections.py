"""What the report's sections show: groups of users, example users, and what the ranker goes by."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ra_ngcf.config.settings import Scoring
from ra_ngcf.core import earth
from ra_ngcf.core.arrays import Array
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.evaluation.findings import place_label
from ra_ngcf.evaluation.judged import OURS, Judged
from ra_ngcf.evaluation.report.drawing import Map
from ra_ngcf.features.base import FeatureFamily
from ra_ngcf.models.location_clusters import LocationClusters
from ra_ngcf.ranker.lists import Bundle, Request
from ra_ngcf.ranker.recipe import Candidates
from ra_ngcf.retrieval import filters

HISTORY_BANDS = {
    0: "none",
    1: "1 to 4",
    5: "5 to 9",
    10: "10 to 19",
    20: "20 to 49",
    50: "50 to 99",
    100: "100 or more",
}
FEWEST_USERS = 5  # of an area that is shown
EXAMPLES, ITEMS_SHOWN, CITY_KM = 3, 8, 45


def by_history(judged: Judged) -> pd.DataFrame:
    sizes, labels = judged.held_out.users.column("size"), list(HISTORY_BANDS.values())
    return _grouped(judged, pd.cut(sizes, [*HISTORY_BANDS, np.inf], right=False, labels=labels))


def by_area(judged: Judged, bundle: Bundle) -> pd.DataFrame:
    """Locations of one name are one area. The most populous come first."""
    locations = bundle.models[LocationClusters]
    labels = [
        place_label(id, name) if name or id.isalnum() else None
        for id, name in zip(locations.ids.to_pylist(), locations.names.to_pylist(), strict=True)
    ]
    areas = _grouped(judged, np.array([*labels, None])[locations.locations(bundle.batch(judged.held_out.users))])
    return areas[areas.users >= FEWEST_USERS].sort_values("users", ascending=False, kind="stable")


def _grouped(judged: Judged, groups: Array | pd.Categorical) -> pd.DataFrame:
    """Each group's `users` and `visits`, those that `ours` and `theirs` found, and the `lead` for each user."""
    columns = {
        "users": 1,
        "visits": judged.truth.totals,
        "ours": judged.hits[OURS],
        "theirs": judged.hits[judged.baseline],
    }
    found = pd.DataFrame(columns).groupby(groups, observed=True).sum()
    return found.assign(lead=(found.ours - found.theirs) / found.users)


@dataclass(frozen=True)
class Shown:
    name: str
    pixels: Array | None  # on the example's map
    reason: str = ""
    is_hit: bool = False
    rank: int = 0


@dataclass(frozen=True)
class Example:
    user_id: str
    known: int  # visits
    before: list[Shown]
    listed: list[Shown]
    after: list[Shown]
    map: Map | None


def examples(judged: Judged, bundle: Bundle, verb: str) -> list[Example]:
    """The sample's first few users with some history: chance picks them, not their results."""
    known = judged.held_out.users.seen @ ~bundle.catalog.private
    return [_example(judged, bundle, user, verb) for user in np.flatnonzero(known >= 3)[:EXAMPLES]]


def _example(judged: Judged, bundle: Bundle, user: int, verb: str) -> Example:
    """Of what a user did, it leaves out the places that only a few people visit."""
    catalog, rows = bundle.catalog, judged.held_out[user : user + 1]
    batch, settings = bundle.batch(rows.users), judged.settings.model_copy(update={"verb": verb})
    found = bundle.recommend(batch, Request(settings, rows.known - rows.users.seen))
    listed, next_items = found["item_index"].to_numpy(), judged.truth.relevant[[user]].nonzero()[1]
    favourites = batch.emphasis.indices[np.argsort(-batch.emphasis.data, kind="stable")]
    is_shown = bundle.explainer.well_known.copy()
    is_shown[np.intersect1d(listed, next_items)] = True
    before, after = (items[is_shown[items]][:ITEMS_SHOWN] for items in (favourites, next_items))
    places = np.flatnonzero((np.arange(len(listed)) < ITEMS_SHOWN) | np.isin(listed, next_items))
    city = _city(np.concatenate([listed[places], before, after]), bundle)
    ground = catalog.coordinates[catalog.located & ~catalog.private]
    drawn = Map.around(catalog.coordinates[city], ground) if len(city) else None

    def shown(item: int, reason: str = "", rank: int = 0) -> Shown:
        pixels = drawn.pixels(catalog.coordinates[[item]])[0] if drawn and item in city else None
        name = catalog.names[item].as_py() or f"Item {catalog.ids[item]}"
        return Shown(name, pixels, reason, item in listed and item in next_items, rank)

    recommended = [shown(listed[place], found["reason"][place].as_py(), int(place) + 1) for place in places]
    user_id = rows.users.table["user_id"][0].as_py()
    return Example(user_id, rows.users.seen.nnz, list(map(shown, before)), recommended, list(map(shown, after)), drawn)


def _city(items: Array, bundle: Bundle) -> Array:
    """Those around the most central one, so that a far airport does not shrink the rest to a dot."""
    if not len(items := items[bundle.catalog.located[items]]):
        return items
    km = earth.distance_km(bundle.catalog.positions[items, None], bundle.catalog.positions[items])
    km = km[np.median(km, axis=1).argmin()]
    return items[km <= min(CITY_KM, max(1, 3 * np.median(km)))]


def influences(bundle: Bundle, users: UserBatch, settings: Scoring) -> list[tuple[FeatureFamily, float]]:
    """For each family with anything to say: the share of listed items that change when the ranker is not told it."""
    head, k = bundle.new_items, settings.k
    candidates = head.recipe.candidates(users, bundle.models, filters.unseen(users), k)
    listed, found = head.scored(users, candidates).top(k), []
    for family in head.recipe.families:
        own = np.isin(head.recipe.feature_names, [feature.name for feature in family.features])
        without = head.scored(users, Candidates(candidates.items, candidates.features * ~own[:, None, None])).top(k)
        kept = (listed[:, :, None] == without[:, None]).any(axis=2)[listed >= 0]
        found += [(family, 1 - kept.mean())] if not kept.all() else []
    return sorted(found, key=lambda pair: -pair[1])


def similar_places(locations: LocationClusters) -> list[tuple[str, int, list[tuple[str, float]]]]:
    """For the most populous locations: their name, their users, and the three most like them with the km to each."""
    positions, rows = earth.positions(locations.coordinates), []
    labels = list(map(place_label, locations.ids.to_pylist(), locations.names.to_pylist(), strict=True))
    for own in np.argsort(-locations.clusters[:, 1], kind="stable")[:ITEMS_SHOWN]:
        alike = locations.similar[[own]]
        others = [other for other in alike.indices[np.argsort(-alike.data)] if labels[other] != labels[own]]
        others = [other for other in others if locations.clusters[other, 1] >= FEWEST_USERS]
        named = {labels[other]: float(earth.distance_km(positions[own], positions[other])) for other in others}
        rows += [(labels[own], locations.clusters[own, 1], list(named.items())[:3])] if named else []
    return rows
