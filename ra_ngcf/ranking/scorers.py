"""Single signals, each ranking all items. They retrieve the blend's candidates, and are measured beside it."""

from collections.abc import Callable

import numpy as np

from ra_ngcf.arrays import Array, all_scores
from ra_ngcf.ranking.audience import Audience
from ra_ngcf.ranking.retrieval import Found, Limits, best_of_product, best_of_tiles
from ra_ngcf.ranking.shelf import Shelf

Scorer = Callable[[Audience, Limits, int], Found]


def graph(users: Audience, limits: Limits, size: int) -> Found:
    shelf = users.shelf
    return best_of_tiles(
        lambda part: all_scores(users.vectors, shelf.vectors[part], shelf.tower), shelf.bias, limits, size
    )


def item_item(users: Audience, limits: Limits, size: int) -> Found:
    return best_of_product(users.emphasis, users.shelf.normalised, limits, size)


def partition_item_item(users: Audience, limits: Limits, size: int) -> Found:
    return best_of_product(users.liked_in_partition, users.shelf.partition_llr, limits, size)


def location(users: Audience, limits: Limits, size: int) -> Found:
    """What the user's location and those most like it like."""
    return best_of_product(users.own_location + users.similar_locations, users.shelf.favourites, limits, size)


def nearby(users: Audience, limits: Limits, size: int) -> Found:
    """Popular near home: by (1 + users)² / (1 + km² / 25). With no home, popular.

    Minus its reciprocal has the same order, and is one matrix product, as km² is 2·(radius² − home·place).
    """
    homes, shelf = np.nan_to_num(users.homes), users.shelf
    left = np.column_stack([2 * homes, -25 - 2 * np.square(homes).sum(axis=1)])
    right = np.column_stack([np.nan_to_num(shelf.positions), np.ones(len(shelf))])
    right *= np.exp(-2 * shelf.popularity)[:, None]
    return best_of_tiles(lambda part: left @ right[part].T, np.zeros(len(shelf)), limits, size)


def popularity(users: Audience, limits: Limits, size: int) -> Found:
    def tile(part: slice) -> Array:
        return np.zeros((len(users), len(users.shelf.popularity[part])), np.float32)

    return best_of_tiles(tile, users.shelf.popularity, limits, size)


def available(shelf: Shelf) -> dict[str, Scorer]:
    """The scorers that this model's data allows, by their names in `metrics`."""
    scorers: dict[str, tuple[Scorer, object]] = {
        shelf.graph_kind: (graph, shelf.vectors.size),
        "item_item": (item_item, shelf.normalised.nnz),
        "partition_item_item": (partition_item_item, shelf.partition_llr.nnz),
        "location": (location, shelf.favourites.nnz),
        "nearby": (nearby, shelf.located.any()),
        "popularity": (popularity, True),
    }
    return {name: scorer for name, (scorer, possible) in scorers.items() if possible}
