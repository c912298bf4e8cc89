from typing import Any

import torch
from torch import Tensor

from pcdet3d.ops._autograd import differentiable
from pcdet3d.ops._library import native


def group(features: Tensor, indices: Tensor) -> Tensor:
    """Gather rows of `features` `(B, N, C)`, of any dtype, at `indices` `(B, ...)`.

    Returns:
        `(B, ..., C)`, with zeros where the index is -1.
    """
    return _group(features, indices)


@torch.library.register_fake(native.group.default)
def _fake(features: Tensor, indices: Tensor) -> Tensor:
    return features.new_empty(*indices.shape, features.shape[2])


@torch.library.register_fake(native.group_backward.default)
def _fake_backward(grad: Tensor, indices: Tensor, num_points: int) -> Tensor:
    return grad.new_empty(grad.shape[0], num_points, grad.shape[-1])


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.num_points = inputs[0].shape[1]
    ctx.save_for_backward(inputs[1])


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
    return group_backward(grad, *ctx.saved_tensors, ctx.num_points), None


def _double_backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
    return _group(grad, *ctx.saved_tensors), None, None


_group = differentiable(native.group.default, _save, _backward)
group_backward = differentiable(native.group_backward.default, _save, _double_backward)
