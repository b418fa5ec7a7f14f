import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn.linear_model import Ridge

from ra_ngcf.core.sparse import thinned
from ra_ngcf.models import cooccurrence, ratings
from ra_ngcf.models.ease import regression_weights
from ra_ngcf.models.partitions import Partitioning

TWO_TOWNS = Partitioning("distant", np.array([[0, 8], [1, 5]]), np.zeros((2, 3)), 0)
PARTITIONS = np.repeat([0, 1, -1], [8, 5, 1])  # the last user has no location, and so takes the full model


def g_test(first, second):
    table = np.array([[np.sum((first == a) & (second == b)) for a in (1, 0)] for b in (1, 0)])
    if 0 in table.sum(0) or 0 in table.sum(1):
        return 0
    return stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ((1, 0, 0, 1), 2.772589),
        ((10, 0, 0, 10), 27.72589),
        ((5, 1995, 0, 100000), 39.33052),
        ((1000, 1995, 1000, 100000), 4730.737),
        ((1000, 1000, 1000, 100000), 5734.343),
    ],
)
def test_the_ratio_matches_mahouts_reference_values(cells, expected):
    k11, k12, k21, _ = cells
    assert cooccurrence.log_likelihood_ratio(
        k11, k11 + k12, k11 + k21, cooccurrence.x_log_x(sum(cells))
    ) == pytest.approx(expected, rel=1e-6)


@given(seed=st.integers(0, 1000), top=st.integers(1, 8), measure=st.sampled_from(cooccurrence.MEASURES))
def test_neighbours_are_the_best_of_a_dense_version(seed, top, measure):
    visits = np.random.default_rng(seed).random((25, 7)) < 0.3
    visits = visits[visits.any(axis=1)].astype(np.float32)
    users, items = visits.sum(axis=0), visits.sum(axis=1)
    if measure == "llr":
        dense = np.array([[g_test(a, b) for a in visits.T] for b in visits.T])
        dense *= visits.T @ visits * len(visits) > np.outer(users, users)
    else:
        dense = (visits.T / items**0.6) @ visits / np.maximum(np.outer(users, users), 1) ** 0.35
    np.fill_diagonal(dense, 0)
    others, values = cooccurrence.Cooccurrence(sparse.csr_array(visits)).neighbors(np.arange(7), measure, top)
    for item in range(7):
        found = others[item] >= 0
        assert values[item, found] == pytest.approx(np.sort(dense[item][dense[item] > 0])[::-1][:top], rel=1e-4)
        assert values[item, found] == pytest.approx(dense[item, others[item, found]], rel=1e-4)


def test_items_are_related_by_more_than_their_popularity_and_their_users_activity():
    """Busy users go everywhere, and everyone to item 0. Only those who have item 1 are drawn to item 2."""
    random = np.random.default_rng(0)
    visits = random.random((3000, 60)) < np.where(np.arange(3000) < 300, 0.4, 0.02)[:, None]
    visits[:, 0], visits[:, 2] = random.random(3000) < 0.7, visits[:, 1] & (random.random(3000) < 0.9)
    sizes, counts = visits.sum(axis=1), cooccurrence.Cooccurrence(sparse.csr_array(visits.astype(np.float32)))
    (by_llr, _), _, (related, _) = counts.all_neighbors(
        np.arange(60), (9, 0, 9), sizes @ (sizes - 1) / sizes.sum() ** 2
    )
    assert (by_llr[3:] >= 0).all()
    assert {(item, int(related[item, at])) for item, at in np.argwhere(related >= 0).tolist()} == {(1, 2), (2, 1)}


@given(st.lists(st.integers(0, 40), min_size=1, max_size=6), st.integers(1, 12))
def test_thinning_keeps_a_subset_of_exactly_the_limit(sizes, limit):
    matrix = sparse.csr_array(np.arange(40) < np.array(sizes)[:, None])
    thin = thinned(matrix, limit)
    assert thin.sum(axis=1).tolist() == [min(size, limit) for size in sizes]
    assert (thin > matrix).nnz == 0


def rated(seed, density):
    random = np.random.default_rng(seed)
    dense = np.where(random.random((14, 8)) < density, random.integers(0, 6, (14, 8)), np.nan)
    dense[:, 0], dense[:, 7] = random.integers(0, 6, 14), np.nan
    return dense, sparse.csr_array(
        (dense[~np.isnan(dense)].astype(np.float32), np.nonzero(~np.isnan(dense))), dense.shape
    )


def as_mahout(dense, user, item):
    has = ~np.isnan(dense)
    others = [j for j in np.flatnonzero(has[user]) if j != item and (has[:, j] & has[:, item]).any()]
    weights = np.array([1 - 1 / (1 + g_test(has[:, item], has[:, j])) for j in others])
    if len(others) >= 2 and weights.sum() > 1e-9:
        return weights @ dense[user, others] / weights.sum(), True
    return np.nanmean(dense[:, item] if has[:, item].any() else dense), False


@pytest.mark.parametrize("seed", range(4))
def test_the_papers_predictions_match_a_naive_version_in_each_partition(seed):
    dense, matrix = rated(seed, 0.35)
    users, items = np.indices(dense.shape).reshape(2, -1)
    found = ratings.predict("paper", matrix, TWO_TOWNS, PARTITIONS, users, items)
    expected = [
        as_mahout(*((dense[:8], user) if user < 8 else (dense[8:13], user - 8) if user < 13 else (dense, user)), item)
        for user, item in zip(users, items, strict=True)
    ]
    assert found.covered.tolist() == [covered for _, covered in expected]
    assert found.values == pytest.approx([value for value, _ in expected], abs=1e-4)
    assert 0 < found.covered.mean() < 1


def test_residual_predictions_match_a_naive_version():
    dense, matrix = rated(0, 0.7)
    has, mean, user_bias = ~np.isnan(dense), np.nanmean(dense), np.zeros((14, 1))
    for _ in range(6):
        item_bias = np.nansum(dense - mean - user_bias, axis=0) / (has.sum(axis=0) + ratings.ITEM_DAMPING)
        user_bias = (np.nansum(dense - mean - item_bias, axis=1) / (has.sum(axis=1) + ratings.USER_DAMPING))[:, None]
    residuals = np.nan_to_num(dense - mean - user_bias - item_bias)
    both, squares = has.T.astype(float) @ has, (residuals**2).T @ has
    weights = (
        residuals.T @ residuals / np.sqrt(squares * squares.T + 1e-30) * (both - 1) / (both - 1 + ratings.SHRINKAGE)
    )
    weights = weights.clip(min=0) ** 2 * (1 - np.eye(8))
    expected = mean + user_bias + item_bias + residuals @ weights / (has @ weights + ratings.PULL_TO_BIASES)
    found = ratings.predict("residual", matrix, TWO_TOWNS, PARTITIONS, *np.indices(dense.shape).reshape(2, -1))
    assert found.values == pytest.approx(expected.clip(0, 5).ravel(), abs=1e-4)
    unknown = ratings.predict("residual", matrix, TWO_TOWNS, PARTITIONS, np.array([-1, 0, -1]), np.array([0, -1, -1]))
    assert unknown.values == pytest.approx([mean + item_bias[0], mean + user_bias[0, 0], mean], abs=1e-5)


def test_regression_weights_are_each_items_ridge_regression_on_the_others():
    visits = (np.random.default_rng(0).random((300, 6)) < 0.4).astype(np.float32)
    visits[:, 1] = np.maximum(visits[:, 0], visits[:, 1])
    found = regression_weights(sparse.csr_array(visits)).toarray()
    for item in range(6):
        ridge = Ridge(50 + 4 * visits.sum(axis=0).mean(), fit_intercept=False).fit(
            np.delete(visits, item, 1), visits[:, item]
        )
        assert found[:, item] == pytest.approx(np.insert(ridge.coef_, item, 0), abs=1e-5)
