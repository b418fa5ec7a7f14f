import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.spatial import distance

from ra_ngcf.core.accuracy import Truth, accuracy
from ra_ngcf.core.arrays import unit
from ra_ngcf.evaluation import metrics, significance


def test_the_ideal_list_holds_the_items_that_were_missed():
    assert accuracy(np.array([[True, False, False]]), np.array([2]), 3)["ndcg"] == pytest.approx(0.6131, abs=1e-4)


@given(seed=st.integers(0, 1000), k=st.integers(1, 15), length=st.integers(1, 12))
def test_accuracy_matches_trec_eval(seed, k, length):
    random = np.random.default_rng(seed)
    relevant = (random.random((6, 20)) < 0.25) | (np.arange(20) == 0)
    lists = np.array([[*random.permutation(20)[:length], -1] for _ in range(6)])
    truth = Truth(sparse.csr_array(relevant), relevant.sum(axis=1))
    found = accuracy(truth.hits(lists), truth.totals, k)
    found["map"] *= np.minimum(truth.totals, k) / truth.totals  # trec_eval divides by every relevant item

    names = {"recall": "recall", "ndcg": "ndcg_cut", "hit_rate": "success", "precision": "P", "map": "map_cut"}
    judged = {f"{user}": {f"{item}": 1 for item in np.flatnonzero(row)} for user, row in enumerate(relevant)}
    run = {f"{user}": {f"{item}": -float(rank) for rank, item in enumerate(row[:-1])} for user, row in enumerate(lists)}
    expected = pytrec_eval.RelevanceEvaluator(judged, {f"{name}.{k}" for name in names.values()}).evaluate(run)
    for ours, theirs in names.items():
        assert found[ours] == pytest.approx([expected[f"{user}"][f"{theirs}_{k}"] for user in range(6)])


def test_diversity_is_the_mean_cosine_distance():
    vectors = np.random.default_rng(0).normal(size=(9, 4))
    found = metrics.diversity(np.array([[1, 4, 7, -1], [2, -1, -1, -1]]), unit(vectors))
    assert found[0] == pytest.approx(distance.pdist(vectors[[1, 4, 7]], "cosine").mean())
    assert np.isnan(found[1])


def test_intervals_and_tests():
    values = np.random.default_rng(0).random(40)
    found = significance.estimate(np.append(values, np.nan))
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert significance.wilcoxon(values + 0.1, values) < 1e-6
    assert significance.wilcoxon(values, values) == 1
