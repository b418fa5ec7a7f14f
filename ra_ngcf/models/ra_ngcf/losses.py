"""The two losses. Each is a sum over one worker's pairs; the trainer divides by the batch of all workers."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ra_ngcf.models.ra_ngcf.products import dense_product
from ra_ngcf.models.ra_ngcf.scores import scores_at_once


def bpr(positive: Tensor, negative: Tensor, vectors: Tensor, l2: float) -> Tensor:
    """Equation 15, from the pairs' scores and the vectors that they use."""
    return functional.softplus(negative.float() - positive.float()).sum() + l2 * vectors.square().sum()


def softmax(
    users: Tensor, positive_sums: Tensor, weights: Tensor, negatives: Tensor, groups: list[int], temperature: float
) -> Tensor:
    """Σ over pairs of −log(e^(u·i/τ) / Σj e^(u·j/τ)), with j over the negatives and every vector at length 1.

    The numerators are linear in the items, so each user needs only the sum of theirs, and its weight. The users come
    in `groups` of so many, and `negatives` is [groups, items, size].
    """
    users = users / temperature
    denominators = _LogSumExp.apply(users, negatives, weights, groups)
    return denominators - torch.linalg.vecdot(users, positive_sums).float().sum()


class _LogSumExp(torch.autograd.Function):
    """Σu weight·log Σj e^(u·j), with its gradient made in the same pass, a few users at a time."""

    @staticmethod
    def forward(ctx: Any, users: Tensor, negatives: Tensor, weights: Tensor, groups: list[int]) -> Tensor:
        total = weights.new_zeros(())
        to_users, to_negatives = torch.empty_like(users), torch.zeros_like(negatives, dtype=weights.dtype)
        size, stop = scores_at_once(users.device.type) // negatives.shape[1], 0
        for count, own, to_own in zip(groups, negatives, to_negatives, strict=True):
            start, stop = stop, stop + count
            for rows in (slice(first, min(first + size, stop)) for first in range(start, stop, size)):
                powers = dense_product(users[rows], own.T).exp_()  # cosines are bounded, so this cannot overflow
                sums = powers.sum(dim=1).to(weights)
                total += weights[rows] @ sums.log()
                scale = (weights[rows] / sums).to(users)[:, None]
                torch.mul(dense_product(powers, own), scale, out=to_users[rows])
                to_own += powers.T @ (users[rows] * scale)
        ctx.save_for_backward(to_users, to_negatives.to(negatives))
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        to_users, to_negatives = ctx.saved_tensors
        return to_users * gradient, to_negatives * gradient, None, None
