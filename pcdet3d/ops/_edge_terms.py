from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pcdet3d.ops._autograd import differentiable
from pcdet3d.ops._dtypes import compute_dtype
from pcdet3d.ops._library import native

_edge_terms_backward = native.edge_terms_backward.default


def edge_terms(features: Tensor, points: Tensor, weight: Tensor) -> Tensor:
    """The terms of `edge_attention` for edges `[f_j - f_i, p_j @ weight[0] + p_i @ weight[1]]`.

    Args:
        features: `(B, N, F)`.
        points: `(B, N, 3)`. They are constants: they must not require a gradient.
        weight: `(2, 3, P)`.

    Returns:
        `(B, N, 2, F + P)`, in float32 unless the features are float64, and never through TF32.
    """
    if points.requires_grad:
        raise ValueError("edge_terms has no gradient for the points: detach them")
    terms = _edge_terms(features.flatten(0, 1), points.flatten(0, 1), weight)
    return terms.view(*features.shape[:2], *terms.shape[1:])


@torch.library.register_fake(native.edge_terms.default)
def _fake(features: Tensor, points: Tensor, weight: Tensor) -> Tensor:
    rows, channels = features.shape
    return features.new_empty(rows, 2, channels + weight.shape[2], dtype=compute_dtype(features))


@torch.library.register_fake(_edge_terms_backward)
def _fake_backward(grad: Tensor, points: Tensor, feature_channels: int) -> tuple[Tensor, ...]:
    shapes = (grad.shape[0], feature_channels), (2, 3, grad.shape[2] - feature_channels)
    return tuple(grad.new_empty(shape, dtype=compute_dtype(grad)) for shape in shapes)


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.feature_channels = inputs[0].shape[1]
    ctx.save_for_backward(inputs[1])


@once_differentiable
def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, Tensor]:
    of_features, of_weight = _edge_terms_backward(grad, *ctx.saved_tensors, ctx.feature_channels)
    return of_features, None, of_weight


_edge_terms = differentiable(native.edge_terms.default, _save, _backward)
