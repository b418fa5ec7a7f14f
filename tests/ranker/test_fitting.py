import numpy as np
import pytest

from ra_ngcf.ranker import fitting
from ra_ngcf.ranker.examples import Examples
from ra_ngcf.ranker.network import Ranker, forward

PRIOR, RIGHT, SILENT = Ranker.prior(["graph", "item_item", "right", "silent", "noise"]), 2, 3


@pytest.mark.parametrize("candidates", [30, 300])
def test_the_ranker_learns_which_feature_is_right_and_keeps_the_prior_on_tiny_data(candidates):
    features = np.random.default_rng(0).normal(size=(600, candidates, 5)).astype(np.float32)
    features[..., SILENT] = 0
    relevant = np.arange(candidates) == features[..., RIGHT].argmax(axis=1)[:, None]
    examples = Examples(np.arange(600), features, np.ones_like(relevant), relevant, np.zeros(600))
    ranker = fitting.fit(PRIOR, examples[:500], 0)
    scores = forward(features[500:], ranker.weights)
    assert (scores.argmax(axis=1) == relevant[500:].argmax(axis=1)).mean() > 0.8
    assert np.argmax([forward(features[500:] + step, ranker.weights).mean() for step in np.eye(5)]) == RIGHT
    features[..., SILENT] = features[..., 0]  # it speaks in `full`, where it was never weighed
    assert np.array_equal(forward(features[500:], ranker.weights), scores)
    assert fitting.fit(PRIOR, examples[:9], 0) is PRIOR


def test_scores_are_log_odds_against_what_lies_elsewhere():
    """One visit in four goes to the one candidate."""
    features, returned = np.ones((8000, 1, 1), np.float32), np.arange(8000)[:, None] % 4 == 0
    examples = Examples(np.arange(8000), features, np.ones_like(returned), returned, 1 - returned[:, 0])
    weights = fitting.fit(Ranker.prior(["constant"]), examples, 0).weights
    assert np.exp(forward(features[0], weights)) == pytest.approx(1 / 3, rel=0.15)
