"""How alike two locations are, against how far apart (the paper's Figure 2)."""

import numpy as np
import pyarrow as pa
from scipy import sparse

from ra_ngcf.core import earth
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.sparse import rows_of
from ra_ngcf.data import histories
from ra_ngcf.lake.builds import View
from ra_ngcf.models.spectral import directions

LAG_KM = 100
POPULAR_SHARE = 0.2
MOST_LOCATIONS = 2000  # every pair is compared, so there is a limit


def of_locations(view: View, places: pa.Table, most: int = MOST_LOCATIONS, least_km: float = 0) -> pa.Table | None:
    """Of the most populous locations that have coordinates, if they reach across so many km."""
    placed = places.filter(places["latitude"].is_valid()).sort_by([("users", "descending")])[:most]
    if len(placed) < 2 or np.linalg.norm(np.ptp(earth.positions(histories.coordinates(placed)), axis=0)) < least_km:
        return None
    averages, counts = (view.location_items(placed["location_id"], c) for c in ("bayesian_average", "rating_count"))
    return correlogram(averages, counts, histories.coordinates(placed))


def correlogram(averages: sparse.csr_array, counts: sparse.csr_array, coordinates: Array) -> pa.Table:
    """`items` (all, unpopular), `measure`, `lag_km`, mean `similarity` and `pairs`.

    The matrices are [locations, items] with the same cells: Bayesian averages, and the ratings behind each.
    """
    places = earth.positions(coordinates)
    first, second = np.triu_indices(len(places), 1)
    lags = (earth.distance_km(places[first], places[second]) // LAG_KM).astype(int)
    pairs = np.bincount(lags)
    filled = np.flatnonzero(pairs)
    popularity = counts.sum(axis=0)
    items = np.argsort(-popularity, kind="stable")[: np.count_nonzero(popularity)]
    tables = []
    for name, kept in (("all", items), ("unpopular", items[int(POPULAR_SHARE * len(items)) :])):
        for measure, matrix in similarities(averages[:, kept], counts[:, kept]).items():
            means = np.bincount(lags, matrix[first, second])[filled] / pairs[filled]
            labels = {"items": [name] * len(filled), "measure": [measure] * len(filled)}
            tables.append(pa.table({**labels, "lag_km": filled * LAG_KM, "similarity": means, "pairs": pairs[filled]}))
    return pa.concat_tables(tables)


def similarities(averages: sparse.csr_array, counts: sparse.csr_array) -> dict[str, Array]:
    """[locations, locations] by each of the four measures. For Spearman, unrated items tie below every rated one."""
    present = (counts > 0).astype(np.float32)
    both, sizes = _products(present), present.sum(axis=1)
    return {
        "cosine": _products(directions(averages)),
        "spearman": _correlations(_ranks(averages)),
        "jaccard": both / np.maximum(sizes[:, None] + sizes - both, 1),
        "popularity cosine": _products(directions(counts)),
    }


def _products(rows: sparse.csr_array) -> Array:
    if rows.shape[0] * rows.shape[1] > 50 * rows.nnz:
        return (rows @ rows.T).toarray()
    dense = rows.toarray()
    return dense @ dense.T


def _ranks(matrix: sparse.csr_array) -> sparse.csr_array:
    """Each cell's rank in its row, less the rank that the empty cells share, so that the matrix stays sparse."""
    rows = rows_of(matrix.indptr)
    _, tie, sizes = np.unique(np.rec.fromarrays([rows, matrix.data]), return_inverse=True, return_counts=True)
    within = (sizes.cumsum() - (sizes - 1) / 2)[tie] - matrix.indptr[rows]
    empty = matrix.shape[1] - np.diff(matrix.indptr)[rows]
    return sparse.csr_array((within + (empty - 1) / 2, matrix.indices, matrix.indptr), matrix.shape)


def _correlations(rows: sparse.csr_array) -> Array:
    sums = rows.sum(axis=1)
    covariance = _products(rows) - np.outer(sums, sums) / max(rows.shape[1], 1)
    spread = np.sqrt(np.maximum(np.diag(covariance), 1e-12))
    return covariance / np.outer(spread, spread)
