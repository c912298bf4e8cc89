from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pcdet3d.ops._autograd import differentiable
from pcdet3d.ops._dtypes import compute_dtype
from pcdet3d.ops._library import native
from pcdet3d.ops._normalization import Normalization, gradient_averages, kernel_arguments

_batch_moments = native.batch_moments.default
_batch_norm_sums = native.batch_norm_sums.default
_batch_norm_backward = native.batch_norm_backward.default


def batch_norm(features: Tensor, norm: Normalization) -> Tensor:
    """Batch norm and leaky ReLU in one pass, on channels-last `features` `(..., C)`.

    Half-precision features give float32.
    """
    values = features.reshape(-1, features.shape[-1])
    arguments = kernel_arguments(norm, lambda: _batch_moments(values.detach()))
    return _batch_norm(values, *arguments).view(features.shape)


@torch.library.register_fake(_batch_moments)
def _fake_moments(values: Tensor) -> Tensor:
    return values.new_empty(4, values.shape[1], dtype=compute_dtype(values))


@torch.library.register_fake(native.batch_norm.default)
def _fake(values: Tensor, *norm: Any) -> Tensor:
    return values.new_empty(values.shape, dtype=compute_dtype(values))


@torch.library.register_fake(_batch_norm_sums)
def _fake_sums(grad: Tensor, values: Tensor, *norm: Any) -> Tensor:
    return values.new_empty(2, values.shape[1], dtype=compute_dtype(values))


@torch.library.register_fake(_batch_norm_backward)
def _fake_backward(grad: Tensor, averages: Tensor, values: Tensor, *norm: Any) -> Tensor:
    return _fake(values)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.eps, ctx.slope, count = inputs
    ctx.save_for_backward(*tensors, count)


@once_differentiable
def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    *tensors, count = ctx.saved_tensors
    inputs = (*tensors, ctx.eps, ctx.slope)
    grad = grad.contiguous()
    sums = _batch_norm_sums(grad, *inputs)
    grad_values = _batch_norm_backward(grad, gradient_averages(sums, count), *inputs)
    grad_bias, grad_weight = sums.unbind()
    return grad_values, grad_weight, grad_bias, *(None,) * 5


_batch_norm = differentiable(native.batch_norm.default, _save, _backward)
