import numpy as np
import pytest
from scipy import sparse, stats
from scipy.spatial import distance
from sklearn.metrics import adjusted_rand_score

from ra_ngcf.core import earth
from ra_ngcf.evaluation import correlogram
from ra_ngcf.models import spectral
from ra_ngcf.models.partitions import Partitioning


@pytest.mark.parametrize("locations", [60, 900])
def test_clusters_and_their_number_are_found(locations):
    random, taste = np.random.default_rng(0), np.arange(locations) % 5
    matrix = random.random((locations, 200)) < np.where(np.arange(200) % 5 == taste[:, None], 0.5, 0.03)
    found = spectral.spectral_clusters(sparse.csr_array(matrix.astype(np.float32)), 10_000, None, 0)
    assert adjusted_rand_score(taste, found) == 1


def test_few_users_make_one_cluster():
    assert not spectral.spectral_clusters(sparse.csr_array(np.eye(9)), 150, None, 0).any()


def test_most_similar_locations():
    dense = np.random.default_rng(0).random((8, 20)).astype(np.float32)
    cosines = 1 - distance.squareform(distance.pdist(dense, "cosine")) - 9 * np.eye(8)
    others, values = spectral.most_similar(sparse.csr_array(dense), np.array([2, 5]), 3)
    assert others.tolist() == np.argsort(-cosines[[2, 5]])[:, :3].tolist()
    assert values == pytest.approx(np.sort(cosines[[2, 5]])[:, :-4:-1], abs=1e-6)


def test_the_three_partitionings():
    """Six locations along a line, with 100 users each. Every third is in the small cluster."""
    locations, sizes = np.append(np.arange(600) // 100, -1), np.array([[1, 100], [0, 100], [0, 100]] * 2)
    places = earth.positions(np.array([(0, longitude) for longitude in (0, 1, 3, 6, 10, 15)], float))
    distant, local, random = (Partitioning(kind, sizes, places, 0) for kind in ("distant", "local", "random"))

    def served(partitioning):
        return [partitioning.of(np.arange(601), locations) == number for number in range(partitioning.count)]

    def members(partitioning):
        own = partitioning.of(np.arange(601), locations)
        return [partitioning.members(number)[own] for number in range(partitioning.count)]

    assert [set(locations[each]) for each in members(distant)] == [{1, 2, 4, 5}, {0, 3}]
    assert [set(locations[each]) for each in served(local)] == [{n} for n in range(6)]
    assert [set(locations[members(local)[n]]) for n in (0, 3, 4)] == [{0, 1}, {2, 3}, {2, 3, 4, 5}]
    assert [each.sum() for each in members(random)] == pytest.approx([400, 200], abs=30)
    assert set(locations[members(random)[1]]) == set(range(6))
    assert members(Partitioning("distant", sizes * [0, 1], places, 0)) == []


def test_the_correlogram_matches_scipy():
    random = np.random.default_rng(0)
    counts = random.integers(0, 4, (3, 20)) * (random.random((3, 20)) < 0.7) + 9 * (np.arange(20) < 4)
    counts[0, counts.sum(axis=0) == 0] = 1
    averages = random.integers(2, 6, counts.shape) * (counts > 0.0)
    coordinates = np.array([(0, 0), (0, 0.5), (0, 2.0)])  # 56, 167 and 222 km apart
    found = correlogram.correlogram(
        sparse.csr_array(averages * 1.0), sparse.csr_array(counts * 1.0), coordinates
    ).to_pandas()
    for items, kept in (("all", slice(None)), ("unpopular", slice(4, None))):
        for lag, pair in ((0, [0, 1]), (100, [1, 2]), (200, [0, 2])):
            a, c = averages[pair][:, kept], counts[pair][:, kept]
            rows = found[(found["items"] == items) & (found.lag_km == lag)]
            assert dict(zip(rows.measure, rows.similarity, strict=True)) == pytest.approx(
                {
                    "cosine": 1 - distance.cosine(*a),
                    "spearman": stats.spearmanr(*a).statistic,
                    "jaccard": 1 - distance.jaccard(*(c > 0)),
                    "popularity cosine": 1 - distance.cosine(*c),
                },
                abs=1e-5,
            )
