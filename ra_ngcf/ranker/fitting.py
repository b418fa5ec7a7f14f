"""Fits a ranker on held-out visits, by softmax over each user's candidates."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ra_ngcf.core.adam import Adam
from ra_ngcf.core.hashing import choose
from ra_ngcf.ranker.examples import Examples
from ra_ngcf.ranker.network import Ranker, forward

HIDDEN = 64
LEARNING_RATE = 0.015
ROWS_A_STEP, CANDIDATES_A_STEP = 128, 56
PASSES, FEWEST_STEPS = 12, 200
# Weight decay is this over the users, within the limits: the fewer there are, the more a fit needs holding back.
DECAY_TIMES_USERS, DECAY_LIMITS = 2000, (0.05, 2.5)
FEWEST_ROWS = 50  # with fewer, the prior stands
CHECKED_BELOW, KEPT_BACK_ONE_IN = 500, 5  # with fewer rows, some users are kept back, to choose the fit or the prior
PADDING = -1e9
SAMPLED_ROWS = 500


class _Objective:
    """The cross-entropy of where users went. A busy user counts by the root of their visits."""

    def __init__(self, examples: Examples, generator: torch.Generator) -> None:
        self.generator, self.features = generator, torch.from_numpy(examples.features)
        self.valid, self.relevant = torch.from_numpy(examples.valid), torch.from_numpy(examples.relevant)
        self.elsewhere = torch.from_numpy(examples.elsewhere).float()[:, None]
        self.elsewhere_score = 0.0 if examples.elsewhere.any() else PADDING

    def __call__(self, weights: list[Tensor], rows: Tensor, width: int) -> Tensor:
        """On at most `width` candidates a row: the relevant ones, and a sample that stands for all the others."""
        valid, relevant = self.valid[rows], self.relevant[rows]
        priority = torch.rand(valid.shape, generator=self.generator) + 2 * valid + 2 * relevant
        slots = priority.topk(min(width, valid.shape[1]), sorted=False).indices
        features = self.features.flatten(0, 1).index_select(0, (rows[:, None] * valid.shape[1] + slots).ravel())
        is_relevant, is_other = relevant.gather(1, slots), (valid & ~relevant).gather(1, slots)
        stands_for = (valid & ~relevant).sum(1, keepdim=True).clamp(min=1) / is_other.sum(1, keepdim=True).clamp(min=1)
        offsets = torch.where(is_other, stands_for.log(), torch.where(is_relevant, 0, PADDING))
        scores = forward(features.float(), weights).view(slots.shape) + offsets
        scores = torch.nn.functional.pad(scores, (0, 1), value=self.elsewhere_score)
        visits = torch.cat([is_relevant, self.elsewhere[rows]], dim=1)
        return -(scores.log_softmax(dim=1) * visits / visits.sum(1, keepdim=True).sqrt()).sum() / len(rows)


def fit(prior: Ranker, examples: Examples, seed: int) -> Ranker:
    """The fit is added to the prior's weights, so that weight decay pulls toward those."""
    if len(examples) < FEWEST_ROWS:
        return prior
    generator = torch.Generator().manual_seed(seed)
    loss, start = _Objective(examples, generator), torch.tensor(prior.weights[0])
    is_kept_back = (choose(KEPT_BACK_ONE_IN, seed, examples.user_keys) == 0) & (len(examples) < CHECKED_BELOW)
    kept_back, fitted = (torch.from_numpy(np.flatnonzero(rows)) for rows in (is_kept_back, ~is_kept_back))

    some = slice(None, None, 1 + len(examples) // SAMPLED_ROWS)
    # A feature that is silent here must stay so.
    live = torch.from_numpy(examples.features[some][examples.valid[some]].any(axis=0))
    matrix = torch.randn(len(live), HIDDEN, generator=generator) * live[:, None] / live.sum() ** 0.5
    learnt = [
        each.requires_grad_() for each in (torch.zeros_like(start), matrix, torch.zeros(HIDDEN), torch.zeros(HIDDEN))
    ]
    decay = float(np.clip(DECAY_TIMES_USERS / len(np.unique(examples.user_keys)), *DECAY_LIMITS))
    optimizer = Adam(learnt, decay)
    steps = max(FEWEST_STEPS, PASSES * len(fitted) // ROWS_A_STEP)
    for step in range(steps):
        rows = fitted[torch.randint(len(fitted), [ROWS_A_STEP], generator=generator)]
        value = loss([start + learnt[0], *learnt[1:]], rows, CANDIDATES_A_STEP)
        optimizer.step(torch.autograd.grad(value, learnt), LEARNING_RATE * (1 - step / steps))

    weights, everyone = [each.detach() for each in (start + learnt[0], *learnt[1:])], examples.valid.shape[1]
    if len(kept_back) and loss(weights, kept_back, everyone) > loss([start], kept_back, everyone):
        return prior
    return replace(prior, weights=[each.numpy() for each in weights])
