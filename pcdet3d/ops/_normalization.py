"""The batch-norm bookkeeping that the fused ops share."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class Normalization(NamedTuple):
    """A batch norm, as in `torch.nn.functional.batch_norm`, and the leaky ReLU after it.

    The tensors are `(C,)`. In training, the batch's own statistics are used and the running ones
    updated in place. A `negative_slope` of 0 is a ReLU, and 1 is no activation.
    """

    weight: Tensor
    bias: Tensor
    running_mean: Tensor
    running_var: Tensor
    training: bool = False
    momentum: float = 0.1
    eps: float = 1e-5
    negative_slope: float = 1.0


def kernel_arguments(
    norm: Normalization, batch_moments: Callable[[], Tensor]
) -> tuple[Tensor, Tensor, Tensor, Tensor, float, float, Tensor | None]:
    """Weight, bias, mean, variance, eps, slope and, in training, the size of the batch.

    `batch_moments` gives the count, mean, biased and unbiased variance `(4, C)`, detached.
    """
    count, mean, variance = None, norm.running_mean, norm.running_var
    if norm.training:
        count, mean, variance, unbiased = batch_moments().unbind()
        update_running(norm, count, mean, unbiased)
    return norm.weight, norm.bias, mean, variance, norm.eps, norm.negative_slope, count


def update_running(norm: Normalization, count: Tensor, mean: Tensor, unbiased: Tensor) -> None:
    """Blend a batch's detached mean and unbiased variance `(C,)` into the running statistics."""
    dtype = norm.running_mean.dtype
    step = (count.sign() * norm.momentum).to(dtype)  # none for an empty batch
    norm.running_mean.lerp_(mean.to(dtype), step)
    norm.running_var.lerp_(unbiased.to(dtype), step)


def gradient_averages(sums: Tensor, count: Tensor | None) -> Tensor:
    """What batch statistics take from each value's gradient, given the `sums` `(2, C)`."""
    return torch.zeros_like(sums) if count is None else sums / count.clamp_min(1)
