"""One layer of RA-NGCF: the item, user and region aggregators, which differ only in the operator's rows."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ra_ngcf.models.ra_ngcf.products import add_product, dense_product


def aggregate(nodes: Tensor, messages: Tensor, weights: Tensor, slope: float, dropout: Tensor | None) -> Tensor:
    """Equations 4 to 9: LeakyReLU(S·W1 + (S ⊙ E)·W2 + E·W3), where E is `nodes` and S = A·E is `messages`."""
    return _Aggregate.apply(nodes, messages, weights, slope, dropout)


class _Aggregate(torch.autograd.Function):
    """The step is bound by memory, so the gradient is written out to work in place."""

    @staticmethod
    def forward(
        ctx: Any, nodes: Tensor, messages: Tensor, weights: Tensor, slope: float, dropout: Tensor | None
    ) -> Tensor:
        (w1, w2, w3), interaction = weights, messages * nodes
        result = add_product(add_product(dense_product(messages, w1), interaction, w2), nodes, w3)
        if slope != 1:
            functional.leaky_relu_(result, slope)
        if dropout is not None:
            result.mul_(dropout)
        ctx.slope = slope
        ctx.save_for_backward(nodes, messages, interaction, weights, dropout, result)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        nodes, messages, interaction, (w1, w2, w3), dropout, result = ctx.saved_tensors
        gradient = gradient.contiguous() if dropout is None else gradient * dropout
        if ctx.slope != 1:
            gradient = torch.ops.aten.leaky_relu_backward(gradient, result, ctx.slope, True)
        to_interaction = dense_product(gradient, w2.T)
        return (
            dense_product(gradient, w3.T).addcmul_(to_interaction, messages),
            dense_product(gradient, w1.T).addcmul_(to_interaction, nodes),
            torch.stack([term.T @ gradient for term in (messages, interaction, nodes)]),
            None,
            None,
        )
