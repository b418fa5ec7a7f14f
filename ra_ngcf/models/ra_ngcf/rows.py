"""Two operations on rows that torch has, with gradients that pass over memory fewer times than its own."""

from typing import Any

import torch
from torch import Tensor


def normalize(vectors: Tensor) -> Tensor:
    """Each row at length 1."""
    return _Normalize.apply(vectors)


def pick(vectors: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The vectors, to be used in their place from here on, and some of their rows."""
    return _Pick.apply(vectors, rows)


class _Normalize(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor) -> Tensor:
        scale = torch.linalg.vector_norm(vectors, dim=1, keepdim=True).clamp_(min=1e-12).reciprocal_()
        result = vectors * scale
        ctx.save_for_backward(result, scale)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        result, scale = ctx.saved_tensors
        along = torch.linalg.vecdot(gradient, result)[:, None]
        return torch.addcmul(gradient, result, along, value=-1).mul_(scale)


class _Pick(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        ctx.rows = rows
        return vectors.view_as(vectors), vectors.index_select(0, rows)

    @staticmethod
    def backward(ctx: Any, whole: Tensor, picked: Tensor) -> tuple[Tensor, None]:
        # In place, which is safe as `whole` always includes the sparse product's gradient, which nothing else holds.
        return whole.index_add_(0, ctx.rows, picked), None
