import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ra_ngcf.ranker import fitting
from ra_ngcf.ranker.examples import Batch, Examples
from ra_ngcf.ranker.network import Ranker, forward
from ra_ngcf.ranker.objective import Sample

PRIOR, RIGHT, SILENT = Ranker.prior(["graph", "item_item", "right", "silent", "noise"]), 2, 3


def examples_of(features, valid, relevant, elsewhere):
    """In two batches, from [rows, candidates, features]."""
    by_feature, rows = np.moveaxis(features, -1, 0), np.arange(len(features))
    return Examples(
        [
            Batch.of(some, by_feature[:, some].copy(), valid[some], relevant[some], elsewhere[some])
            for some in np.split(rows, [len(rows) // 3])
        ]
    )


@pytest.mark.parametrize("candidates", [30, 300])
def test_the_ranker_learns_which_feature_is_right_and_keeps_the_prior_on_tiny_data(candidates):
    features = np.random.default_rng(0).normal(size=(600, candidates, 5)).astype(np.float32)
    features[..., SILENT] = 0
    relevant = np.arange(candidates) == features[..., RIGHT].argmax(axis=1)[:, None]
    many, few = (examples_of(features[:rows], np.ones_like(relevant), relevant, np.zeros(600)) for rows in (500, 9))
    ranker = fitting.fit(PRIOR, many, 0)
    scores = forward(features[500:], ranker.weights)
    assert (scores.argmax(axis=1) == relevant[500:].argmax(axis=1)).mean() > 0.8
    assert np.argmax([forward(features[500:] + step, ranker.weights).mean() for step in np.eye(5)]) == RIGHT
    features[..., SILENT] = features[..., 0]  # it speaks in `full`, where it was never weighed
    assert np.array_equal(forward(features[500:], ranker.weights), scores)
    assert fitting.fit(PRIOR, few, 0) is PRIOR


def test_scores_are_log_odds_against_what_lies_elsewhere():
    """One visit in four goes to the one candidate."""
    features, returned = np.ones((8000, 1, 1), np.float32), np.arange(8000)[:, None] % 4 == 0
    examples = examples_of(features, np.ones_like(returned), returned, 1 - returned[:, 0])
    weights = fitting.fit(Ranker.prior(["constant"]), examples, 0).weights
    assert np.exp(forward(features[0], weights)) == pytest.approx(1 / 3, rel=0.15)


def random_rows(random):
    valid = (random.random((6, 12)) < 0.7) | (np.arange(12) == 0)
    relevant = valid & (random.random(valid.shape) < 0.1) | (np.arange(12) == 0)
    features = random.integers(-255, 256, (6, 12, 3)) * 2.0 ** random.integers(-20, -6, (6, 12, 3))  # in 8 bits
    return features.astype(np.float32), valid, relevant, random.integers(0, 3, 6)


@given(st.integers(0, 1000), st.integers(7, 14))
def test_a_sample_has_the_relevant_candidates_and_stands_for_the_others(seed, width):
    random = np.random.default_rng(seed)
    given_features, valid, relevant, elsewhere = random_rows(random)
    sample = examples_of(given_features, valid, relevant, elsewhere).sample(np.arange(6), width, random)
    for row, features in enumerate(sample.features.reshape(6, width, 3)):
        drawn, is_relevant = np.isfinite(sample.offsets[row, :-1]), sample.targets[row, :-1] > 0
        own = given_features[row]
        assert set(map(tuple, features[is_relevant])) == set(map(tuple, own[relevant[row]]))
        assert set(map(tuple, features[drawn])) <= set(map(tuple, own[valid[row]]))
        assert len(set(map(tuple, features[drawn]))) == min(width, valid[row].sum())
        assert np.exp(sample.offsets[row, :-1]).sum() == pytest.approx(valid[row].sum())


@given(st.integers(0, 1000))
def test_the_gradients_are_the_slopes_of_the_loss(seed):
    random = np.random.default_rng(seed)
    sample = examples_of(*random_rows(random)).sample(np.arange(6), 8, random)
    sample = Sample(*(each.astype(float) for each in vars(sample).values()))
    weights = [random.normal(size=shape) for shape in (3, (3, 4), 4, 4)]
    for at, gradient in enumerate(sample.gradients(weights)):
        step = 1e-8 * random.normal(size=gradient.shape)
        moved = sample.loss([*weights[:at], weights[at] + step, *weights[at + 1 :]])
        assert moved - sample.loss(weights) == pytest.approx((gradient * step).sum(), rel=1e-3, abs=1e-13)
