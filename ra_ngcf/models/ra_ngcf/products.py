"""The two matrix products that training spends its time in, each by the fastest kernel for the device."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

# Called on a product, and on its gradient before that is sent back, to sum partial rows across workers.
# It works in place: the gradient comes fresh from the layer, and nothing else holds it.
Exchange = Callable[[Tensor, str], None]


class SparseMatrix:
    """A constant sparse matrix that multiplies dense ones, with its transpose kept for the gradient."""

    def __init__(self, matrix: sparse.sparray, like: Tensor) -> None:
        self.forward = _kernel(matrix.tocsr(), like)
        self.backward = _kernel(matrix.T.tocsr(), like)

    def __call__(self, dense: Tensor, exchange: Exchange | None = None) -> Tensor:
        return _SparseProduct.apply(dense, self, exchange)


def _kernel(matrix: sparse.csr_array, like: Tensor) -> Callable[[Tensor], Tensor]:
    offsets = torch.from_numpy(matrix.indptr.astype(np.int32, copy=False)).to(like.device)
    columns = torch.from_numpy(matrix.indices.astype(np.int32, copy=False)).to(like.device)
    values = torch.from_numpy(matrix.data).to(like)
    if like.is_cuda:
        # cuSPARSE balances long rows over the card; embedding_bag would give an item's 2 million users to one warp.
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # that torch calls this layout beta
            csr = torch.sparse_csr_tensor(offsets, columns, values.float(), matrix.shape, check_invariants=False)
        return lambda dense: (csr @ dense.float()).to(dense.dtype)
    return lambda dense: functional.embedding_bag(
        columns, dense.contiguous(), offsets, mode="sum", per_sample_weights=values, include_last_offset=True
    )


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dense: Tensor, matrix: SparseMatrix, exchange: Exchange | None) -> Tensor:
        ctx.matrix, ctx.exchange = matrix, exchange
        product = matrix.forward(dense.detach())
        if exchange:
            exchange(product, "forward")
        return product

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        if ctx.exchange:
            ctx.exchange(gradient, "backward")
        return ctx.matrix.backward(gradient), None, None


def dense_product(rows: Tensor, matrix: Tensor) -> Tensor:
    """`rows @ matrix`. In float32 on a CPU it goes as a 1×1 convolution, to oneDNN: MKL is slow on AMD."""
    if not _by_convolution(rows):
        return rows @ matrix
    image = rows[None, :, None, :].permute(0, 3, 1, 2)  # channels last, so nothing is copied
    return functional.conv2d(image, matrix.T[:, :, None, None]).permute(0, 2, 3, 1).reshape(len(rows), -1)


def add_product(total: Tensor, rows: Tensor, matrix: Tensor) -> Tensor:
    """`total += rows @ matrix`."""
    return total.add_(dense_product(rows, matrix)) if _by_convolution(rows) else total.addmm_(rows, matrix)


def _by_convolution(rows: Tensor) -> bool:
    return rows.is_cpu and rows.dtype == torch.float32 and len(rows) > 0
