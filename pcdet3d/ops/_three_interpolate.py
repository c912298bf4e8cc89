from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pcdet3d.ops._autograd import differentiable
from pcdet3d.ops._dtypes import compute_dtype
from pcdet3d.ops._library import native

_grad_features = native.three_interpolate_grad_features.default
_grad_weights = native.three_interpolate_grad_weights.default


def three_interpolate(features: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """Weighted sums of any number of neighbours. The weights are not normalised.

    Args:
        features: `(B, N, C)`.
        indices: `(B, M, K)`; a slot with -1 counts for nothing.
        weights: `(B, M, K)`.

    Returns:
        `(B, M, C)`, of the features' dtype.
    """
    return _three_interpolate(features, indices, weights)


@torch.library.register_fake(native.three_interpolate.default)
def _fake(features: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    return features.new_empty(*indices.shape[:2], features.shape[2])


@torch.library.register_fake(_grad_features)
def _fake_grad_features(grad: Tensor, indices: Tensor, weights: Tensor, num_points: int) -> Tensor:
    return grad.new_empty(grad.shape[0], num_points, grad.shape[2])


@torch.library.register_fake(_grad_weights)
def _fake_grad_weights(grad: Tensor, features: Tensor, indices: Tensor) -> Tensor:
    return grad.new_empty(indices.shape, dtype=compute_dtype(grad))


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


@once_differentiable
def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    features, indices, weights = ctx.saved_tensors
    for_features, _, for_weights = ctx.needs_input_grad
    return (
        _grad_features(grad, indices, weights, features.shape[1]) if for_features else None,
        None,
        _grad_weights(grad, features, indices) if for_weights else None,
    )


_three_interpolate = differentiable(native.three_interpolate.default, _save, _backward)
