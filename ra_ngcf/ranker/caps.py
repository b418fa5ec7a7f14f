"""From a ranking to a list: at most so many items of one value, and places kept for new items."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import sparse

from ra_ngcf.config.settings import Scoring
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.sparse import ones, parts
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.ranker.ranking import Ranking

UNVISITED_OF_A_NAME = 2  # where `max_per` says nothing of names


@dataclass(frozen=True)
class Caps:
    values: sparse.csr_array  # [items, values] of all the capped columns
    most: Array  # [values]
    is_default: Array  # [values]: it counts only unvisited items, and gives way where a list could not be filled

    @classmethod
    def of(cls, catalog: ItemCatalog, settings: Scoring) -> Caps:
        caps = [(catalog.values(column), most, False) for column, most in settings.max_per.items() if most]
        if "name" not in settings.max_per:
            caps.append((catalog.values("name"), UNVISITED_OF_A_NAME, True))
        matrices, most, is_default = zip(*caps, (sparse.csr_array((len(catalog), 0)), 0, False), strict=True)
        widths = [matrix.shape[1] for matrix in matrices]
        return cls(sparse.hstack(matrices, format="csr"), np.repeat(most, widths), np.repeat(is_default, widths))

    def choose(self, ranking: Ranking, k: int, kept_for: Array, slots: int, strict: bool) -> Array:
        """[users, k] of places in the ranking, best first, padded with −1.

        Up to `slots` go first to the candidates that they are `kept_for`. Unless `strict`, the default cap gives way.
        """
        candidates = ranking.order(), ranking.items, ranking.is_return, kept_for
        return _choose(candidates, parts(self.values)[:2], self.most, self.is_default, k, slots, strict)

    def closed(self, chosen: Ranking) -> sparse.csr_array:
        """[users, items] that have a value of which the user's list holds all that it may."""
        rows, places = np.nonzero(chosen.items >= 0)
        held = ones(rows, chosen.items[rows, places], (len(chosen.items), self.values.shape[0])) @ self.values
        held.data = (held.data >= self.most[held.indices]).astype(np.float32)
        held.eliminate_zeros()
        return held @ self.values.T


@njit(nogil=True, cache=True)
def _choose(
    candidates: tuple, values: tuple, most: Array, is_default: Array, k: int, slots: int, strict: bool
) -> Array:
    (order, items, is_return, kept_for), (offsets, columns) = candidates, values
    places, counts = np.full((len(items), k), -1), np.zeros(len(most), np.int32)
    for user in range(len(items)):
        taken, size = np.zeros(items.shape[1], np.bool_), 0
        for turn in range(2 if strict else 3):  # the kept places, all the others, and those beyond the default cap
            for place in order[user]:
                item = items[user, place]
                if item < 0 or size >= (slots if turn == 0 else k):
                    break
                fits = not taken[place] and (turn > 0 or kept_for[user, place])
                for value in columns[offsets[item] : offsets[item + 1]]:
                    fits &= counts[value] < most[value] or (is_default[value] and (is_return[user, place] or turn == 2))
                if fits:
                    taken[place], size = True, size + 1
                    for value in columns[offsets[item] : offsets[item + 1]]:
                        counts[value] += not (is_default[value] and is_return[user, place])
        size = 0
        for place in order[user]:
            if taken[place]:
                places[user, size], size = place, size + 1
                for value in columns[offsets[items[user, place]] : offsets[items[user, place] + 1]]:
                    counts[value] = 0
    return places
