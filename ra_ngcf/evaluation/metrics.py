"""Measures beside accuracy. Lists are [users, k] of items, padded with −1."""

import numpy as np
from scipy import sparse

from ra_ngcf.core.arrays import Array


def mean_over(lists: Array, values: Array) -> Array:
    """Each list's mean of [users, k] values; NaN where it has none."""
    known = (lists >= 0) & ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.where(known, values, 0).sum(axis=1) / known.sum(axis=1)


def diversity(lists: Array, directions: Array) -> Array:
    """1 − the mean cosine between two items of a list. `directions` are unit vectors."""
    sizes = (lists >= 0).sum(axis=1)
    members = sparse.csr_array(
        (np.ones(sizes.sum(), np.float32), lists[lists >= 0], np.append(0, sizes.cumsum())),
        (len(lists), len(directions)),
    )
    with_itself = members @ np.einsum("id,id->i", directions, directions)
    between = np.square(members @ directions).sum(axis=1) - with_itself
    return np.where(sizes > 1, 1 - between / np.maximum(sizes * (sizes - 1), 1), np.nan)


def rmse(errors: Array) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))
