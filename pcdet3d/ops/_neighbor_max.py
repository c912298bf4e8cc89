from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pcdet3d.ops._autograd import differentiable
from pcdet3d.ops._invert_indices import Inverse, invert_indices
from pcdet3d.ops._library import native

_neighbor_max_backward = native.neighbor_max_backward.default


def neighbor_max(features: Tensor, indices: Tensor, *, inverse: Inverse | None = None) -> Tensor:
    """The maximum of each channel over each row's neighbours, without gathering them.

    Args:
        features: `(B, N, C)`.
        indices: `(B, M, K)`. Slots with -1 are skipped; a row of them gives zeros.
        inverse: `invert_indices(indices, N)`, if at hand: the backward pass needs it.

    Returns:
        `(B, M, C)`. Among equal maxima, the first slot gets the gradient.
    """
    return _neighbor_max(features, indices, *(inverse or (None, None)))[0]


@torch.library.register_fake(native.neighbor_max.default)
def _fake(features: Tensor, indices: Tensor, *inverse: Tensor | None) -> tuple[Tensor, Tensor]:
    maxima = features.new_empty(*indices.shape[:2], features.shape[2])
    return maxima, torch.empty_like(maxima, dtype=torch.int16)


@torch.library.register_fake(_neighbor_max_backward)
def _fake_backward(
    grad: Tensor, winners: Tensor, offsets: Tensor, slots: Tensor, num_points: int, k: int
) -> Tensor:
    return grad.new_empty(grad.shape[0], num_points, grad.shape[2])


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.set_materialize_grads(False)
    ctx.num_points = inputs[0].shape[1]
    ctx.save_for_backward(output[1], *inputs[1:])


@once_differentiable
def _backward(ctx: Any, grad: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    if grad is None:
        return (None,) * 4
    winners, indices, offsets, slots = ctx.saved_tensors
    if offsets is None:
        offsets, slots = invert_indices(indices, ctx.num_points)
    result = _neighbor_max_backward(grad, winners, offsets, slots, ctx.num_points, indices.shape[2])
    return result, None, None, None


_neighbor_max = differentiable(native.neighbor_max.default, _save, _backward)
