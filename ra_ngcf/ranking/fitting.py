"""Fits the blend on held-out rows, by softmax over each user's candidates."""

import numpy as np
import torch
from torch import Tensor

from ra_ngcf.arrays import Array
from ra_ngcf.model.adam import adam
from ra_ngcf.ranking.blend import PRIOR, Blend, blended

HIDDEN = 32
LEARNING_RATE = 0.02
USERS_A_STEP = 128
STEPS_A_ROUND = 50
PASSES, FEWEST_ROUNDS = 7, 8
FEWEST_USERS = 50  # with a validation item among their candidates; with fewer, the prior stands


def fit(signals: Array, valid: Array, relevant: Array, seed: int) -> Blend:
    """From [users, candidates, SIGNALS] and two [users, candidates] masks.

    A tenth of the users is kept back, and chooses among the prior and each round's weights.
    """
    if len(signals) < FEWEST_USERS:
        return Blend.prior()
    inputs, padding = torch.from_numpy(signals), torch.from_numpy(np.where(valid, 0, -1e9).astype(np.float32))
    targets = torch.from_numpy(relevant / relevant.sum(axis=1, keepdims=True) ** 0.5).float()
    generator = torch.Generator().manual_seed(seed)
    kept_back, fitted = torch.randperm(len(inputs), generator=generator).tensor_split([len(inputs) // 10])

    live = torch.from_numpy(np.ptp(signals[:1000], axis=(0, 1)) > 0)  # a signal that is silent here must stay so
    matrix = torch.randn(len(PRIOR), HIDDEN, generator=generator) * live[:, None] / live.sum() ** 0.5
    weights = [torch.tensor(PRIOR), matrix, torch.zeros(HIDDEN), torch.zeros(HIDDEN)]
    moments = [[torch.zeros_like(weight.requires_grad_()) for weight in weights] for _ in range(2)]

    def loss(users: Tensor) -> Tensor:
        scores = blended(inputs[users].float(), weights) + padding[users]
        return -(scores.log_softmax(dim=1) * targets[users]).sum() / len(users)

    def checked() -> tuple[float, list[Tensor]]:
        with torch.no_grad():
            return float(loss(kept_back)), [weight.clone() for weight in weights]

    rounds, steps = (
        [checked()],
        STEPS_A_ROUND * max(FEWEST_ROUNDS, PASSES * len(fitted) // USERS_A_STEP // STEPS_A_ROUND),
    )
    for step in range(1, steps + 1):
        batch = fitted[torch.randint(len(fitted), [USERS_A_STEP], generator=generator)]
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss(batch), weights)]
        adam(weights, gradients, moments, LEARNING_RATE * (1 - step / steps), step)
        if step % STEPS_A_ROUND == 0:
            rounds.append(checked())
    chosen = min(rounds, key=lambda round: round[0])[1]
    return Blend([weight.numpy() for weight in chosen], _slopes(inputs[kept_back].float(), padding[kept_back], chosen))


def _slopes(inputs: Tensor, padding: Tensor, weights: list[Tensor]) -> Array:
    """The score's gradient in each signal, averaged over candidates by how likely they are to be listed."""
    scores = blended(inputs.requires_grad_(), weights) + padding
    (scores * scores.softmax(dim=1).detach()).sum().backward()
    assert inputs.grad is not None
    return (inputs.grad.sum(dim=(0, 1)) / len(inputs) * inputs.detach().any(dim=1).any(dim=0)).numpy()
