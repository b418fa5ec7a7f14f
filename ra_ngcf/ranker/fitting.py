"""Fits a ranker on held-out visits, by softmax over each user's candidates."""

from dataclasses import replace

import numpy as np

from ra_ngcf.core.arrays import Array
from ra_ngcf.core.hashing import choose
from ra_ngcf.ranker.examples import Examples
from ra_ngcf.ranker.network import Ranker

HIDDEN = 64
LEARNING_RATE = 0.015
CANDIDATES_A_STEP = 56
PASSES, STEP_LIMITS, ROWS_A_STEP_LIMITS = 12, (200, 800), (32, 128)
# Weight decay is this over the users, within the limits: the fewer there are, the more a fit needs holding back.
DECAY_TIMES_USERS, DECAY_LIMITS = 2000, (0.05, 2.5)
FEWEST_ROWS = 50  # with fewer, the prior stands
CHECKED_BELOW, KEPT_BACK_ONE_IN = 500, 5  # with fewer rows, some users are kept back, to choose the fit or the prior
SAMPLED_ROWS = 500


def fit(prior: Ranker, examples: Examples, seed: int) -> Ranker:
    """The fit is added to the prior's weights, so that weight decay pulls toward those."""
    if len(examples) < FEWEST_ROWS:
        return prior
    random, start = np.random.default_rng(seed), prior.weights[0]
    is_kept_back = (choose(KEPT_BACK_ONE_IN, seed, examples.user_keys) == 0) & (len(examples) < CHECKED_BELOW)
    kept_back, fitted = np.flatnonzero(is_kept_back), np.flatnonzero(~is_kept_back)

    some = examples.sample(np.arange(0, len(examples), 1 + len(examples) // SAMPLED_ROWS), CANDIDATES_A_STEP, random)
    live = np.count_nonzero(some.features, axis=0) > 0  # a feature that is silent here must stay so
    matrix = random.standard_normal((len(live), HIDDEN)) * live[:, None] / max(live.sum(), 1) ** 0.5
    added, *layer = (each.astype(np.float32) for each in (0 * start, matrix, np.zeros(HIDDEN), np.zeros(HIDDEN)))
    decay = float(np.clip(DECAY_TIMES_USERS / len(np.unique(examples.user_keys)), *DECAY_LIMITS))
    moments = [np.zeros((2, *each.shape), np.float32) for each in (added, *layer)]
    rows_a_step = int(np.clip(PASSES * len(fitted) // STEP_LIMITS[0], *ROWS_A_STEP_LIMITS))
    steps = int(np.clip(PASSES * len(fitted) // rows_a_step, *STEP_LIMITS))
    for step in range(steps):
        sample = examples.sample(np.sort(random.choice(fitted, rows_a_step)), CANDIDATES_A_STEP, random)
        for each in zip((added, *layer), sample.gradients([start + added, *layer]), moments, strict=True):
            _adam(*each, step + 1, LEARNING_RATE * (1 - step / steps), decay)

    weights = [start + added, *layer]
    if len(kept_back):
        whole = examples.sample(kept_back, examples.width, random)
        if whole.loss(weights) > whole.loss([start]):
            return prior
    return replace(prior, weights=weights)


def _adam(weight: Array, gradient: Array, moments: Array, step: int, rate: float, decay: float) -> None:
    """In place. On so few numbers, torch's spends longer waking its threads than the gradients take."""
    mean, square = moments
    mean += 0.1 * (gradient - mean)
    square += 0.001 * (gradient**2 - square)
    weight -= rate * (decay * weight + mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8))
