import numpy as np

from ra_ngcf.ranker import fitting
from ra_ngcf.ranker.network import Ranker, forward


def test_the_ranker_learns_which_feature_is_right_and_keeps_the_prior_on_tiny_data():
    prior, right, silent = Ranker.prior(["graph", "item_item", "right", "silent", "noise"]), 2, 3
    features = np.random.default_rng(0).normal(size=(600, 30, 5)).astype(np.float32)
    features[..., silent] = 0
    relevant, valid = np.arange(30) == features[..., right].argmax(axis=1)[:, None], np.ones((600, 30), bool)
    ranker = fitting.fit(prior, features[:500], valid[:500], relevant[:500], 0)
    scores = forward(features[500:], ranker.weights)
    assert (scores.argmax(axis=1) == relevant[500:].argmax(axis=1)).mean() > 0.8
    assert ranker.slopes.argmax() == right
    features[..., silent] = features[..., 0]  # it speaks in `full`, where it was never weighed
    assert np.array_equal(forward(features[500:], ranker.weights), scores)
    assert fitting.fit(prior, features[:9], valid[:9], relevant[:9], 0) is prior
