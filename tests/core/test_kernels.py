import numpy as np
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from ra_ngcf.core import earth, kernels, top_k
from ra_ngcf.core.sparse import of_parts, parts
from ra_ngcf.core.top_k import ItemFilter
from ra_ngcf.core.vector_index import VectorIndex, cells_of


def by_sorting(scores, offered, size):
    order = np.argsort(np.where(offered, -scores, np.inf), axis=1, kind="stable")
    lists = np.where(np.take_along_axis(offered, order, axis=1), order, -1)
    return np.pad(lists, ((0, 0), (0, size)), constant_values=-1)[:, :size]


@given(seed=st.integers(0, 1000), items=st.integers(1, 300), size=st.integers(1, 30))
def test_the_top_is_exact_with_ties_and_filters(seed, items, size):
    random = np.random.default_rng(seed)
    left, right = random.integers(0, 3, (5, 4)).astype(np.float32), random.integers(0, 3, (4, items)).astype(np.float32)
    barred, allowed, bias = random.random((5, items)) < 0.3, random.random(items) < 0.8, random.integers(-9, 2, items)
    item_filter, scores = ItemFilter.of(sparse.csr_array(barred), allowed), left @ right
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(top_k, "TILE_SCORES", 640)
        found, values = top_k.best_of_tiles(lambda part: left @ right[:, part], bias, item_filter, size)
    assert np.array_equal(found, by_sorting(scores + bias, ~barred & allowed, size))
    assert np.array_equal(values[found >= 0], np.take_along_axis(scores + bias, found, axis=1)[found >= 0])
    found, _ = top_k.best_of_product(sparse.csr_array(left), sparse.csr_array(right), item_filter, size)
    assert np.array_equal(found, by_sorting(scores, ~barred & allowed & (scores > 0), size))


@pytest.mark.parametrize("home", [(0, 20), (65, 20), (65, 179.999)])
def test_a_distance_limit_is_metres_on_the_ground(home):
    steps = [(bearing, metres) for metres in (900, 1100) for bearing in (0, 90, 180, 270)]
    points = [pyproj.Geod(ellps="WGS84").fwd(home[1], home[0], *step)[1::-1] for step in steps]
    positions, homes = (
        earth.positions(np.array([*points, (np.nan, np.nan)])),
        earth.positions(np.array([home, (np.nan, np.nan)])),
    )
    item_filter = ItemFilter.of(sparse.csr_array((2, 9)), within=(homes, positions, 1))
    expected = [[0, 1, 2, 3, -1, -1, -1, -1, -1], list(range(9))]  # a user with no home has no limit
    assert top_k.best_of_tiles(lambda part: np.ones((2, 9)), np.zeros(9), item_filter, 9)[0].tolist() == expected
    assert (
        top_k.best_of_product(sparse.csr_array(np.ones((2, 1))), sparse.csr_array(np.ones((1, 9))), item_filter, 9)[
            0
        ].tolist()
        == expected
    )


@given(seed=st.integers(0, 1000))
def test_signals_at_candidates_match_dense_versions(seed):
    random = np.random.default_rng(seed)
    left, right = (
        (random.random(shape) * (random.random(shape) < 0.4)).astype(np.float32) for shape in ((4, 12), (12, 12))
    )
    candidates = np.array([[-1, *random.permutation(12)[:5]] for _ in range(4)], np.int32)
    terms = np.take_along_axis(left[:, :, None] * right, candidates[:, None, 1:], axis=2)
    sums, largest, sources = (
        found[:, 1:] for found in kernels.product_at(sparse.csr_array(left), sparse.csr_array(right), candidates)
    )
    assert sums == pytest.approx(terms.sum(axis=1), abs=1e-6)
    assert largest == pytest.approx(terms.max(axis=1))
    assert np.array_equal(sources, np.where(terms.any(axis=1), terms.argmax(axis=1), -1))
    assert kernels.dots_at(left, right.T.copy(), candidates)[:, 1:] == pytest.approx(sums, abs=1e-6)

    scales_km = np.array([0.25, 2, 16], np.float32)
    positions = random.normal(0, 3, (12, 3)).astype(np.float32)
    squared = np.square(positions[:, None, None] - positions[candidates]).sum(axis=-1).transpose(1, 0, 2)
    (least, *densities), _ = kernels.nearness(parts(sparse.csr_array(left)), positions, candidates, scales_km)
    assert least == pytest.approx(np.where(left[:, :, None] > 0, squared, 1e9).min(axis=1), rel=1e-4)
    for km, density in zip(scales_km, densities, strict=True):
        assert density == pytest.approx((left[:, :, None] / (1 + squared / km**2)).sum(axis=1), rel=1e-3)


@given(seed=st.integers(0, 1000), size=st.integers(1, 30))
def test_walking_in_order_and_searching_every_cell_are_exact(seed, size):
    random = np.random.default_rng(seed)
    users, items = (random.integers(-2, 3, (count, 4)).astype(np.float32) for count in (5, 400))
    barred, allowed, bias = random.random((5, 400)) < 0.3, random.random(400) < 0.8, random.integers(9, size=400)
    item_filter, index = (
        ItemFilter.of(sparse.csr_array(barred), allowed),
        VectorIndex.of(items, bias.astype(np.float32), cells_of(items)),
    )
    assert np.array_equal(
        index.best(users, item_filter, size, 400)[0], by_sorting(users @ items.T + bias, ~barred & allowed, size)
    )
    found = top_k.best_in_order(np.argsort(-bias, kind="stable"), bias, item_filter, size)[0]
    assert np.array_equal(found, by_sorting(np.tile(bias, (5, 1)), ~barred & allowed, size))


def test_a_tenth_of_the_cells_hold_the_best_items_where_vectors_cluster():
    random = np.random.default_rng(0)
    towns = random.normal(size=(40, 16))
    users, items = (
        (towns[random.integers(40, size=count)] + random.normal(0, 0.3, (count, 16))).astype(np.float32)
        for count in (50, 20_000)
    )
    anything, bias = ItemFilter.of(sparse.csr_array((50, 20_000))), np.zeros(20_000, np.float32)
    found = VectorIndex.of(items, bias, cells_of(items)).best(users, anything, 20, 2000)[0]
    assert (found == by_sorting(users @ items.T, np.ones((50, 20_000), bool), 20)).mean() > 0.99


@given(st.integers(0, 1000), st.integers(0, 3))
def test_matrices_made_of_parts_are_sound_and_share_nothing(seed, rows):
    random = np.random.default_rng(seed)
    dense = random.integers(0, 2, (2, rows, 6)).astype(np.float32)
    in_order, backwards = (sparse.csr_array(each) for each in dense)
    first = of_parts(in_order.indptr.astype(np.int64), in_order.indices, in_order.data, 6)
    assert first.has_sorted_indices
    second = of_parts(backwards.indptr, 5 - backwards.indices, backwards.data, 6)
    assert second.has_sorted_indices == (dense[1].sum(axis=1) < 2).all()
    for matrix in (first, second):
        matrix.check_format()
    assert np.array_equal((first + second).toarray(), dense[0] + dense[1, :, ::-1])
