"""Like-minded locations: cosine similarity between their rows of Bayesian averages, and its spectral clusters."""

import warnings

import numpy as np
from scipy import sparse
from scipy.cluster.vq import kmeans2

from ra_ngcf.core.arrays import Array, unit
from ra_ngcf.core.top_k import ItemFilter, best_of_product

MOST_CLUSTERS = 50
USERS_A_CLUSTER = 100  # on average, at the least, where the number of clusters is left to the data
DENSE_LOCATIONS = 500  # up to here the affinity is small enough to hold


def directions(matrix: sparse.csr_array) -> sparse.csr_array:
    """Rows at length 1, so that their products are cosines."""
    lengths = np.sqrt(matrix.power(2).sum(axis=1))
    return (sparse.diags_array(1 / np.maximum(lengths, 1e-12)) @ matrix).astype(np.float32).tocsr()


def spectral_clusters(matrix: sparse.csr_array, users: int, count: int | None, seed: int) -> Array:
    """Each location's cluster, numbered from the one with most locations. No `count` takes the largest eigengap."""
    size = matrix.shape[0]
    most = min(count, size) if count else min(MOST_CLUSTERS, users // USERS_A_CLUSTER, size - 1)
    if most < 2:
        return np.zeros(size, np.int32)
    values, vectors = _spectrum(directions(matrix), min(most + 1, size), seed)
    count = most if count else 2 + int(np.argmax(values[1:-1] - values[2:]))
    points, random = unit(vectors[:, :count]), np.random.default_rng(seed)
    with warnings.catch_warnings(action="ignore"):  # identical locations may make fewer clusters than asked for
        tries = [kmeans2(points, count, iter=20, minit="++", rng=random) for _ in range(4)]
    _, labels = min(tries, key=lambda found: np.square(points - found[0][found[1]]).sum())
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable")).astype(np.int32)[labels]


def most_similar(matrix: sparse.csr_array, rows: Array, top: int) -> tuple[Array, Array]:
    """[rows, top] of other locations and their cosines, best first, padded with −1."""
    unit_rows = directions(matrix)
    size = matrix.shape[0]
    itself = sparse.eye_array(size, format="csr")[rows]
    return best_of_product(unit_rows[rows], unit_rows.T.tocsr(), ItemFilter.of(itself), top)


def _spectrum(rows: sparse.csr_array, count: int, seed: int) -> tuple[Array, Array]:
    """The leading eigenpairs of D^-½·(X·Xᵀ)·D^-½, largest first, without forming it where it is large."""
    degrees = abs(rows) @ abs(rows).sum(axis=0)
    scaled = (sparse.diags_array(np.maximum(degrees, 1e-12) ** -0.5) @ rows).tocsr()
    if rows.shape[0] > max(DENSE_LOCATIONS, 2 * count + 1):
        from sklearn.utils.extmath import randomized_svd  # a second to import

        # Not Lanczos, which misses the repeats of an eigenvalue: each separate city repeats 1.
        vectors, singular_values, _ = randomized_svd(scaled, count, n_oversamples=20, n_iter=12, random_state=seed)
        return np.pad(singular_values**2, (0, count - len(singular_values))), vectors  # fewer, with few items
    values, vectors = np.linalg.eigh((scaled @ scaled.T).toarray())
    return values[::-1][:count], vectors[:, ::-1][:, :count]
