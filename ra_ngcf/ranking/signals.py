"""A few hundred candidates for each user, and what every signal says of each."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ra_ngcf.arrays import Array, neumf_scores, parts
from ra_ngcf.ranking import kernels, scorers
from ra_ngcf.ranking.audience import Audience
from ra_ngcf.ranking.retrieval import Limits
from ra_ngcf.ranking.shelf import TRAITS, from_lists

FROM_GRAPH, FROM_ITEMS, FROM_LOCATION = 170, 100, 20
LEADERS = 25  # a user's best candidates, whose own neighbours are a second hop from the history
# Standardised over each user's candidates, so that weights carry from `holdout` to `full`.
RELATIVE = (
    "graph",
    "item_item",
    "item_item_emphasis",
    "closest_item",
    "supporting_items",
    "graph_second_hop",
    "item_item_second_hop",
    "ease",
    "like_minded_users",
    "closest_user",
    "llr",
    "partition_llr",
    "disliked",
    "own_location",
    "similar_locations",
    "nearest_place",
    *(f"places_within_{km:g}_km" for km in kernels.SCALES_KM),
    "home",
    *TRAITS,
)
# These say how much there is to go by, which standardising takes away.
ABSOLUTE = (
    "graph_level",
    "item_item_level",
    "history_length",
    "km_to_nearest_place",
    "users_of_item",
    "like_minded_level",
    "user_activity_level",
)
SIGNALS = tuple(sorted(RELATIVE + ABSOLUTE))  # so that a fit does not depend on the order that they are listed in


@dataclass(frozen=True)
class Candidates:
    items: Array  # [users, candidates], padded with −1
    signals: Array  # [SIGNALS, users, candidates]; zero where the data has nothing to say
    # [users, candidates] of what a reason can name, or −1
    because_of_item: Array
    nearest_place: Array
    similar_location: Array


def gather(users: Audience, limits: Limits, k: int) -> Candidates:
    items = _retrieve(users, limits, k)
    shelf, valid = users.shelf, items >= 0
    signals = np.zeros((len(SIGNALS), *items.shape), np.float32)
    of = dict(zip(SIGNALS, signals, strict=True))

    if shelf.tower:
        of["graph"][:] = neumf_scores(users.vectors[:, None], shelf.vectors[items], shelf.tower)
    elif shelf.vectors.size:
        of["graph"][:] = kernels.dots_at(users.vectors, shelf.vectors, items) + shelf.bias[items]

    sums, largest, because_of_item = kernels.product_at(users.liked, shelf.normalised, items)
    of["item_item"][:], of["closest_item"][:] = np.sqrt(sums), np.sqrt(largest)
    of["supporting_items"][:] = np.sqrt(sums / (largest + 1e-9))
    of["graph_level"][:], of["item_item_level"][:] = 5 * np.tanh(of["graph"] - 0.6), np.log(sums + 0.01) + 2
    products = {
        "graph_second_hop": (_leaders(items, of["graph"], np.ones_like(sums), len(shelf)), shelf.normalised),
        "item_item_second_hop": (_leaders(items, sums, sums, len(shelf)), shelf.normalised),
        "llr": (users.liked, shelf.llr),
        "partition_llr": (users.liked_in_partition, shelf.partition_llr),
        "disliked": (users.disliked, shelf.normalised),
        "own_location": (users.own_location, shelf.favourites),
    }
    if shelf.traits[:, [TRAITS.index("trend"), TRAITS.index("repeats")]].any():
        products["item_item_emphasis"] = (users.emphasis, shelf.normalised)
    for name, (left, right) in products.items():
        if left.nnz and right.nnz:
            np.sqrt(kernels.product_at(left, right, items)[0], out=of[name])
    of["ease"][:] = kernels.product_at(users.seen, shelf.regression, items)[0]
    each = sparse.eye_array(len(users), format="csr")
    for name, column in (("like_minded_users", "peer_votes"), ("closest_user", "peer_largest_votes")):
        np.sqrt(kernels.product_at(each, users.peer_votes(column), items)[0], out=of[name])
    of["like_minded_level"][:] = np.log(of["like_minded_users"] + 0.02) + 2.5
    sums, _, similar_location = kernels.product_at(users.similar_locations, shelf.favourites, items)
    np.sqrt(sums, out=of["similar_locations"])

    nearest_place = _geography(users, items, of) if shelf.located.any() else np.full_like(items, -1)
    for name, trait in zip(TRAITS, shelf.traits.T, strict=False):  # format 1 lacks the last
        of[name][:] = trait[items]
    of["history_length"][:] = (np.log1p(np.diff(users.liked.indptr)) - 3)[:, None]
    of["users_of_item"][:], of["user_activity_level"][:] = of["popularity"] / 2 - 1.5, of["user_activity"]
    for name in RELATIVE:
        _standardise(of[name], valid)
    return Candidates(items, signals, because_of_item, nearest_place, similar_location)


def _retrieve(users: Audience, limits: Limits, k: int) -> Array:
    """The union of several signals' best, which holds k items whenever the filters leave that many."""
    dense = scorers.graph if users.shelf.vectors.size else scorers.popularity
    size = max(FROM_GRAPH, 2 * k)  # the same for most k, so that a short list is the start of a longer one
    found = dense(users, limits, size)[0]
    if len(cold := np.flatnonzero(~users.warm & users.placed)):
        few = Audience(users.shelf, users.histories.take(cold))
        found[cold] = scorers.nearby(few, limits.among(cold), size)[0]
    others = [scorers.item_item(users, limits, FROM_ITEMS)[0], scorers.location(users, limits, FROM_LOCATION)[0]]
    items = np.sort(np.concatenate([found, *others], axis=1), axis=1)
    items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
    items.sort(axis=1)
    return np.ascontiguousarray(items[:, -max(1, (items >= 0).sum(axis=1).max()) :])


def _leaders(items: Array, scores: Array, weights: Array, size: int) -> sparse.csr_array:
    """[users, items] of the weights of each user's best candidates."""
    keys = np.where(items >= 0, -scores, np.inf)
    bar = np.sort(keys, axis=1)[:, LEADERS, None] if items.shape[1] > LEADERS else np.inf
    return from_lists(np.where(keys < bar, items, -1), weights, size)


def _geography(users: Audience, items: Array, of: dict[str, Array]) -> Array:
    shelf = users.shelf
    (squared_km, *densities), nearest = kernels.nearness(parts(users.places), shelf.finite_positions, items)
    from_home = shelf.finite_positions[items] - users.homes.astype(np.float32)[:, None]
    logs = {
        "nearest_place": -0.5 * np.log(0.01 + squared_km.clip(max=1e4)),
        **{f"places_within_{km:g}_km": np.log(1e-5 + d) for km, d in zip(kernels.SCALES_KM, densities, strict=True)},
        "home": -0.5 * np.log(1 + np.nan_to_num(np.einsum("uck,uck->uc", from_home, from_home)).clip(max=1e6)),
    }
    # An item with no coordinates is taken to be as near as the user's average candidate.
    known = shelf.located[items] & (items >= 0)
    for name, values in logs.items():
        of[name][:] = values if shelf.located.all() else np.where(known, values, _mean(values, known))
    of["km_to_nearest_place"][:] = -of["nearest_place"] / 2
    return np.where(known, nearest, -1)


def _standardise(signal: Array, valid: Array) -> None:
    if signal.any():
        signal -= _mean(signal, valid)
        signal /= np.sqrt(_mean(signal * signal, valid)) + 1e-3


def _mean(values: Array, among: Array) -> Array:
    return ((values * among).sum(axis=1) / np.maximum(among.sum(axis=1), 1).astype(np.float32))[:, None]
