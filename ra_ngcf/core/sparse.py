"""Building and reshaping CSR matrices."""

import copy
import functools

import numpy as np
from scipy import sparse

from ra_ngcf.core.arrays import Array


def rows_of(offsets: Array) -> Array:
    """The row of each entry of a CSR matrix."""
    return np.arange(len(offsets) - 1, dtype=np.int32).repeat(offsets[1:] - offsets[:-1])


def parts(matrix: sparse.csr_array) -> tuple[Array, Array, Array]:
    """A CSR matrix's offsets, columns and values, as kernels take them: unsigned, indices need no check for −1."""
    offsets, columns = matrix.indptr.astype(np.int32, copy=False), matrix.indices.astype(np.int32, copy=False)
    return offsets, columns.view(np.uint32), matrix.data.astype(np.float32, copy=False)


def of_parts(offsets: Array, columns: Array, values: Array, width: int) -> sparse.csr_array:
    """With no copy, and without SciPy's checks, which would take a seventh of a live call."""
    matrix = copy.copy(_empty(len(offsets) - 1, width))
    matrix.indptr, matrix.indices = offsets.astype(np.int32, copy=False), columns.astype(np.int32, copy=False)
    matrix.data = values
    return matrix


@functools.lru_cache(maxsize=16)
def _empty(rows: int, width: int) -> sparse.csr_array:
    return sparse.csr_array((rows, width))


def ones(rows: Array, columns: Array, shape: tuple[int, int]) -> sparse.csr_array:
    """A matrix of ones at the given places, leaving out those at −1."""
    inside = (rows >= 0) & (columns >= 0)
    places = rows[inside].astype(np.int32), columns[inside].astype(np.int32)
    return sparse.csr_array((np.ones(inside.sum(), np.float32), places), shape)


def only(matrix: sparse.csr_array, kept: Array, columns: Array | None = None, width: int = 0) -> sparse.csr_array:
    """Some of its entries, even where they are 0; moved, where `columns` gives each a new one below `width`."""
    if columns is None and kept.all():
        return matrix
    columns, width = (matrix.indices, matrix.shape[1]) if columns is None else (columns, width)
    offsets = np.concatenate([[0], kept.cumsum()])[matrix.indptr]
    return of_parts(offsets, columns[kept], matrix.data[kept], width)


def thinned(matrix: sparse.csr_array, limit: int) -> sparse.csr_array:
    """Rows longer than the limit keep that many entries, evenly spread."""
    if matrix.nnz <= limit or (sizes := np.diff(matrix.indptr).astype(np.int64)).max() <= limit:
        return matrix
    rows = rows_of(matrix.indptr)
    return only(matrix, (np.arange(matrix.nnz) - matrix.indptr[rows]) * limit % sizes[rows] < limit)


def from_lists(columns: Array, values: Array, width: int) -> sparse.csr_array:
    """Rows of columns, padded with −1, and their values, as a matrix."""
    present = columns >= 0
    offsets = np.concatenate([[0], present.sum(axis=1).cumsum()])
    return of_parts(offsets, columns[present], values[present].astype(np.float32), width)


def long_form(rows: Array, columns: Array, values: Array) -> tuple[Array, Array, Array, Array]:
    """Lists padded with −1 as four columns: row, rank from 1, column and value."""
    at, rank = np.nonzero(columns >= 0)
    return rows[at], rank + 1, columns[at, rank], values[at, rank]


def padded(matrix: sparse.csr_array, rows: int, columns: int) -> sparse.csr_array:
    """The same entries in a larger shape."""
    offsets = np.pad(matrix.indptr, (0, rows - matrix.shape[0]), mode="edge")
    return sparse.csr_array((matrix.data, matrix.indices, offsets), (rows, columns))


def row_shares(matrix: sparse.csr_array) -> sparse.csr_array:
    """Each row divided by its sum."""
    rows = rows_of(matrix.indptr)
    sums = np.maximum(np.bincount(rows, matrix.data), 1e-9)[rows]
    return of_parts(matrix.indptr, matrix.indices, (matrix.data / sums).astype(np.float32), matrix.shape[1])
