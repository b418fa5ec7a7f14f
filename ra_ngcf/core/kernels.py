"""Products and distances at each user's own candidates, which are [users, candidates] of items, padded with −1."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from scipy import sparse

from ra_ngcf.core.arrays import Array
from ra_ngcf.core.sparse import parts


class Product(NamedTuple):
    sums: Array
    largest: Array  # term of each sum
    sources: Array  # the column of `left` that the largest came from, or −1


def product_at(left: sparse.csr_array, right: sparse.csr_array, candidates: Array) -> Product:
    """`left @ right`."""
    sums, largest = np.zeros((2, *candidates.shape), np.float32)
    sources = np.full(candidates.shape, -1, np.int32)
    if left.nnz and right.nnz:
        _product_at(sums, largest, sources, parts(left), parts(right), candidates, right.shape[1])
    return Product(sums, largest, sources)


@njit(nogil=True, cache=True)
def _product_at(
    sums: Array, largest: Array, main: Array, left: tuple, right: tuple, candidates: Array, items: int
) -> None:
    (left_offsets, sources, weights), (right_offsets, targets, values) = left, right
    slots, hits = np.zeros(items + 1, np.uint16), np.empty(items + 1, np.uint32)  # a slot counts from 1; 0 is none
    for user in range(len(candidates)):
        for slot, item in enumerate(candidates[user]):
            slots[item] = slot + 1
        for at in range(left_offsets[user], left_offsets[user + 1]):
            source, found = sources[at], np.uint64(0)
            for entry in range(np.uint64(right_offsets[source]), np.uint64(right_offsets[source + 1])):
                hits[found] = entry  # gathered first, since a branch here would be mispredicted half the time
                found += np.uint64(slots[targets[entry]] != 0)
            for entry in hits[:found]:
                place, term = np.uint64(slots[targets[entry]] - 1), weights[at] * values[entry]
                sums[user, place] += term
                main[user, place] = np.int32(source) if term > largest[user, place] else main[user, place]
                largest[user, place] = max(largest[user, place], term)
        for item in candidates[user]:
            slots[item] = 0


def values_at(matrix: sparse.csr_array, candidates: Array) -> Array:
    """Each user's own entries."""
    values = np.zeros(candidates.shape, np.float32)
    _values_at(values, parts(matrix), candidates, matrix.shape[1])
    return values


@njit(nogil=True, cache=True)
def _values_at(found: Array, matrix: tuple, candidates: Array, items: int) -> None:
    (offsets, columns, values), own = matrix, np.zeros(items + 1, np.float32)
    for user in range(len(candidates)):
        for at in range(offsets[user], offsets[user + 1]):
            own[columns[at]] = values[at]
        for slot, item in enumerate(candidates[user]):
            found[user, slot] = own[item]
        for at in range(offsets[user], offsets[user + 1]):
            own[columns[at]] = 0


@njit(cache=True, forceinline=True)
def _share_a_column(matrix: tuple, first: Any, second: Any) -> bool:
    offsets, columns, _ = matrix
    for own in range(offsets[first], offsets[first + 1]):
        for other in range(offsets[second], offsets[second + 1]):
            if columns[own] == columns[other]:
                return True
    return False


@njit(nogil=True, cache=True)
def of_unlike_kinds(kinds: tuple, firsts: Array, seconds: Array) -> Array:
    """For [users, k] pairs of items: whether each has a column of `kinds`, and they share none."""
    offsets, found = kinds[0], np.zeros(firsts.shape, np.bool_)
    for at in np.ndindex(firsts.shape):
        first, second = firsts[at], seconds[at]
        if min(first, second) >= 0 and offsets[first] < offsets[first + 1] and offsets[second] < offsets[second + 1]:
            found[at] = not _share_a_column(kinds, first, second)
    return found


@njit(nogil=True, cache=True)
def closest_of_a_kind(users: tuple, kinds: tuple, names: Array, candidates: Array) -> Array:
    """For each candidate, the user's weightiest item that shares a column of `kinds` but not its name; or −1."""
    user_offsets, own, weights = users
    found = np.full(candidates.shape, -1, np.int32)
    for user in range(len(candidates)):
        for slot, item in enumerate(candidates[user]):
            best = np.float32(0)
            for at in range(user_offsets[user], user_offsets[user + 1] * (item >= 0)):
                other = np.int64(own[at])
                is_namesake = names[item] >= 0 and names[item] == names[other]
                if weights[at] > best and not is_namesake and _share_a_column(kinds, item, other):
                    found[user, slot], best = other, weights[at]
    return found


@njit(nogil=True, cache=True, fastmath=True)
def scale(features: Array, typical: Array, spread: Array, valid: Array) -> None:
    """[features, users, candidates] in place: by `typical` and `spread`, or where that is 0, over each user's own."""
    for user in range(len(valid)):
        weights = valid[user].astype(np.float32)
        weights /= max(weights.sum(), 1)
        for feature in range(len(features)):
            row, middle, width = features[feature, user], typical[feature], spread[feature]
            if width == 0:
                variance = np.float32(0)
                for slot in range(len(row)):
                    middle += row[slot] * weights[slot]
                for slot in range(len(row)):
                    variance += (row[slot] - middle) * (row[slot] - middle) * weights[slot]
                width = np.sqrt(variance) + np.float32(1e-3)
            for slot in range(len(row)):
                row[slot] = (row[slot] - middle) / width


@njit(nogil=True, cache=True)
def row_means_at(users: tuple, scales: Array, items: tuple, candidates: Array) -> tuple[Array, Array]:
    """The mean of `users @ items` over the columns that a candidate's row has: as it is, and times `scales`."""
    (user_offsets, user_columns, values), (item_offsets, item_columns, _) = users, items
    plain, scaled = np.zeros(candidates.shape, np.float32), np.zeros(candidates.shape, np.float32)
    own = np.zeros(len(scales), np.float32)
    for user in range(len(candidates)):
        entries = range(user_offsets[user], user_offsets[user + 1])
        for at in entries:
            for column in item_columns[item_offsets[user_columns[at]] : item_offsets[user_columns[at] + 1]]:
                own[column] += values[at]
        for slot, item in enumerate(candidates[user]):
            if item >= 0:
                start, stop = item_offsets[item], item_offsets[item + 1]
                for column in item_columns[start:stop]:
                    plain[user, slot] += own[column] / (stop - start)
                    scaled[user, slot] += own[column] * scales[column] / (stop - start)
        for at in entries:
            for column in item_columns[item_offsets[user_columns[at]] : item_offsets[user_columns[at] + 1]]:
                own[column] = 0
    return plain, scaled


@njit(nogil=True, cache=True, fastmath=True)
def dots_at(users: Array, items: Array, candidates: Array) -> Array:
    """The dot product of each user's vector with their candidates'."""
    dots = np.zeros(candidates.shape, np.float32)
    for user in range(len(candidates)):
        for slot, item in enumerate(candidates[user]):
            if item >= 0:
                total, first, second = np.float32(0), users[user], items[item]
                for at in range(len(first)):
                    total += first[at] * second[at]
                dots[user, slot] = total
    return dots


@njit(nogil=True, cache=True, fastmath={"reassoc", "contract", "arcp", "nsz", "nnan"}, error_model="numpy")
def nearness(places: tuple, positions: Array, candidates: Array, scales_km: Array) -> tuple[Array, Array]:
    """From candidates to the user's places, which are a CSR matrix of weights; positions have no NaN.

    Gives [1 + scales, users, candidates]: the squared km to the nearest place, then at each scale the sum of
    weight / (1 + (distance / scale)²). And [users, candidates] of that nearest place, or −1.
    """
    offsets, items, weights = places
    users, width = candidates.shape
    result = np.zeros((4, users, width), np.float32)
    nearest = np.full((users, width), -1, np.int32)
    x, y, z = np.empty((3, width), np.float32)
    one = np.float32(1)
    small, middle, large = scales_km ** np.float32(-2)
    for user in range(users):
        for slot, item in enumerate(candidates[user]):
            x[slot], y[slot], z[slot] = positions[item]
        least, first, second, third = result[0, user], result[1, user], result[2, user], result[3, user]
        which = nearest[user]
        least[:] = 1e9
        for at in range(offsets[user], offsets[user + 1]):
            place, weight = np.int32(items[at]), weights[at]
            px, py, pz = positions[place]
            for slot in range(width):
                squared = (
                    (x[slot] - px) * (x[slot] - px) + (y[slot] - py) * (y[slot] - py) + (z[slot] - pz) * (z[slot] - pz)
                )
                which[slot] = place if squared < least[slot] else which[slot]
                least[slot] = min(least[slot], squared)
                first[slot] += weight / (one + squared * small)
                second[slot] += weight / (one + squared * middle)
                third[slot] += weight / (one + squared * large)
    return result, nearest
