"""The array types that the rooms without Spark share, and randomness that follows ids rather than order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def scramble(*parts: Array | int) -> Array:
    """SplitMix64 over the parts, which broadcast: the same parts give the same 64 random bits on any worker."""
    state = np.zeros(1, np.uint64)
    for part in parts:
        state = state + np.asarray(part).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
        state ^= state >> 31
    return state


def choose(among: int, *parts: Array | int) -> Array:
    """A whole number below `among`, fixed by the parts."""
    return (scramble(*parts) % np.uint64(among)).astype(np.int64)


def rows_of(offsets: Array) -> Array:
    """The row of each entry of a CSR matrix."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def parts(matrix: Any) -> tuple[Array, Array, Array]:
    """A CSR matrix's offsets, columns and values, as kernels take them: unsigned, indices need no check for −1."""
    offsets, columns = matrix.indptr.astype(np.int32, copy=False), matrix.indices.astype(np.int32, copy=False)
    return offsets, columns.view(np.uint32), matrix.data.astype(np.float32, copy=False)


def unit(vectors: Array) -> Array:
    """Each row at length 1; a row of zeros stays so."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def perceptron(inputs: Any, weights: list[Any]) -> Any:
    """One number for each input, through ReLU layers given as [matrix, bias, ..., vector].

    Written with the operators that torch and NumPy share, so what is trained in one is scored in the other.
    """
    for matrix, bias in zip(weights[:-1:2], weights[1::2], strict=True):
        inputs = (inputs @ matrix + bias).clip(min=0)
    return inputs @ weights[-1]


def neumf_scores(users: Any, items: Any, tower: list[Any]) -> Any:
    """NeuMF's score of pairs, which broadcast: a dot product, plus a tower over the vectors' last columns."""
    width = len(tower[0])
    hidden = (users[..., -width:] + items[..., -width:]).clip(min=0)
    return (users[..., None, :-width] @ items[..., :-width, None])[..., 0, 0] + perceptron(hidden, tower)


def all_scores(users: Any, items: Any, tower: list[Any]) -> Any:
    """[users, items] scores: equation 14, or NeuMF's where there is a tower."""
    if not tower:
        return users @ items.T
    width = len(tower[0])
    scores = users[:, :-width] @ items[:, :-width].T
    for row, user in enumerate(users):
        scores[row] += perceptron((user[-width:] + items[:, -width:]).clip(min=0), tower)
    return scores
