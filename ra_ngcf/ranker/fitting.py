"""Fits the ranker on held-out rows, by softmax over each user's candidates."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ra_ngcf.core.arrays import Array
from ra_ngcf.ranker.network import Ranker, forward

HIDDEN = 32
LEARNING_RATE = 0.02
USERS_A_STEP = 128
STEPS_A_ROUND = 50
PASSES, FEWEST_ROUNDS = 7, 8
FEWEST_USERS = 50  # with a validation item among their candidates; with fewer, the prior stands


def fit(prior: Ranker, features: Array, valid: Array, relevant: Array, seed: int) -> Ranker:
    """From [users, candidates, features] and two [users, candidates] masks.

    A tenth of the users is kept back, and chooses among the prior and each round's weights.
    """
    if len(features) < FEWEST_USERS:
        return prior
    inputs, padding = torch.from_numpy(features), torch.from_numpy(np.where(valid, 0, -1e9).astype(np.float32))
    targets = torch.from_numpy(relevant / relevant.sum(axis=1, keepdims=True) ** 0.5).float()
    generator = torch.Generator().manual_seed(seed)
    kept_back, fitted = torch.randperm(len(inputs), generator=generator).tensor_split([len(inputs) // 10])

    live = torch.from_numpy(np.ptp(features[:1000], axis=(0, 1)) > 0)  # a feature that is silent here must stay so
    matrix = torch.randn(len(prior.features), HIDDEN, generator=generator) * live[:, None] / live.sum() ** 0.5
    weights = [torch.tensor(prior.weights[0]), matrix, torch.zeros(HIDDEN), torch.zeros(HIDDEN)]
    optimizer = torch.optim.Adam([weight.requires_grad_() for weight in weights], fused=True)

    def loss(users: Tensor) -> Tensor:
        scores = forward(inputs[users].float(), weights) + padding[users]
        return -(scores.log_softmax(dim=1) * targets[users]).sum() / len(users)

    def checked() -> tuple[float, list[Tensor]]:
        with torch.no_grad():
            return float(loss(kept_back)), [weight.clone() for weight in weights]

    rounds = [checked()]
    steps = STEPS_A_ROUND * max(FEWEST_ROUNDS, PASSES * len(fitted) // USERS_A_STEP // STEPS_A_ROUND)
    for step in range(1, steps + 1):
        batch = fitted[torch.randint(len(fitted), [USERS_A_STEP], generator=generator)]
        optimizer.zero_grad()
        loss(batch).backward()
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / steps)
        optimizer.step()
        if step % STEPS_A_ROUND == 0:
            rounds.append(checked())
    chosen = min(rounds, key=lambda round: round[0])[1]
    slopes = _slopes(inputs[kept_back].float(), padding[kept_back], chosen)
    return replace(prior, weights=[weight.numpy() for weight in chosen], slopes=slopes)


def _slopes(inputs: Tensor, padding: Tensor, weights: list[Tensor]) -> Array:
    """The score's gradient in each feature, averaged over candidates by how likely they are to be listed."""
    scores = forward(inputs.requires_grad_(), weights) + padding
    (scores * scores.softmax(dim=1).detach()).sum().backward()
    assert inputs.grad is not None
    return (inputs.grad.sum(dim=(0, 1)) / len(inputs) * inputs.detach().any(dim=1).any(dim=0)).numpy()
