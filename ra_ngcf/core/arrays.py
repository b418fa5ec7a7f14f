"""Small operations on NumPy and Arrow arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

Array = NDArray[Any]


def unit(vectors: Array) -> Array:
    """Each row at length 1; a row of zeros stays so."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def row_means(values: Array, among: Array) -> Array:
    """[rows, 1] of each row's mean over the places where `among` is true."""
    return ((values * among).sum(axis=1) / np.maximum(among.sum(axis=1), 1).astype(np.float32))[:, None]


def perceptron(inputs: Any, weights: list[Any]) -> Any:
    """One number for each input, through ReLU layers given as [matrix, bias, ..., vector].

    Written with the operators that torch and NumPy share, so what is trained in one is scored in the other.
    """
    for matrix, bias in zip(weights[:-1:2], weights[1::2], strict=True):
        sums = inputs @ matrix
        sums += bias
        inputs = np.maximum(sums, 0, out=sums) if isinstance(sums, np.ndarray) else sums.relu()
    return inputs @ weights[-1]


def offsets_of(lists: pa.ListArray) -> Array:
    offsets = lists.offsets.to_numpy()
    return offsets - offsets[0]


def index_in(values: pa.Array | pa.ChunkedArray, known: pa.Array | pa.ChunkedArray) -> Array:
    """The position of each value among the known ones, or −1."""
    return compute.index_in(values, known, skip_nulls=True).fill_null(-1).to_numpy()


def take_or_null(table: pa.Table, rows: Array) -> pa.Table:
    """The table's rows, with nulls for each −1."""
    return table.take(pa.array(rows, mask=rows < 0))


def stacked(batches: Sequence[Array], padding: int) -> Array:
    """Batches of rows, padded to the same number of columns."""
    width = max(batch.shape[1] for batch in batches)
    result = np.full((sum(map(len, batches)), width), padding, batches[0].dtype)
    for batch, stop in zip(batches, np.cumsum([len(batch) for batch in batches]), strict=True):
        result[stop - len(batch) : stop, : batch.shape[1]] = batch
    return result
