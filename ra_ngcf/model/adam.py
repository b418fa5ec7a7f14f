"""Adam's step, on moments that the caller holds."""

import torch
from torch import Tensor


@torch.no_grad()
def adam(
    parameters: list[Tensor], gradients: list[Tensor], moments: list[list[Tensor]], rate: float, step: int
) -> None:
    """torch's fused kernel, called directly: `torch.optim` would import the compiler, which takes over a second."""
    if parameters:
        steps = [parameter.new_tensor(step, dtype=torch.float32) for parameter in parameters]
        torch._fused_adam_(
            parameters, gradients, moments[0], moments[1], [], steps,
            lr=rate, beta1=0.9, beta2=0.999, weight_decay=0, eps=1e-8, amsgrad=False, maximize=False,
        )  # fmt: skip
