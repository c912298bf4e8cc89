from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pcdet3d.ops._autograd import differentiable
from pcdet3d.ops._dtypes import compute_dtype
from pcdet3d.ops._invert_indices import Inverse, invert_indices
from pcdet3d.ops._knn import Neighbors
from pcdet3d.ops._library import native
from pcdet3d.ops._normalization import Normalization, gradient_averages, kernel_arguments

_edge_moments = native.edge_moments.default
_edge_attention_sums = native.edge_attention_sums.default
_edge_attention_backward = native.edge_attention_backward.default


def edge_attention(
    terms: Tensor,
    neighbors: Neighbors,
    distance_weight: Tensor,
    score_weight: Tensor,
    norm: Normalization,
    *,
    inverse: Inverse | None = None,
) -> Tensor:
    """Attention pooling over the edges from each point i to its neighbours j, none of them stored.

        h_ij = norm(s_j + t_i + distance_weight * d_ij)
        result_i = sum_j softmax_j(score_weight . h_ij) * h_ij

    Args:
        terms: `(B, N, 2, C)`: each point's s, then its t.
        neighbors: `(B, N, K)`, among the same points. Empty slots are no edges. The distances are
            constants: they must not require a gradient.
        distance_weight: `(C,)`.
        score_weight: `(C,)`.
        norm: Its batch statistics are taken over all edges.
        inverse: `invert_indices(neighbors.indices, N)`, if at hand: the backward pass needs it.

    Returns:
        `(B, N, C)`, in float32 unless the terms are float64.
    """
    distances, indices = neighbors
    if distances.requires_grad:
        raise ValueError("edge_attention has no gradient for the distances: detach them")
    edges = (terms, distance_weight, indices, distances)
    arguments = kernel_arguments(norm, lambda: _edge_moments(*(edge.detach() for edge in edges)))
    return _edge_attention(*edges, score_weight, *arguments, *(inverse or (None, None)))[0]


def _empty(terms: Tensor, *shape: int) -> Tensor:
    return terms.new_empty(shape, dtype=compute_dtype(terms))


@torch.library.register_fake(_edge_moments)
def _fake_moments(terms: Tensor, *rest: Tensor) -> Tensor:
    return _empty(terms, 4, terms.shape[3])


@torch.library.register_fake(native.edge_attention.default)
def _fake(terms: Tensor, weight: Tensor, indices: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    return _empty(terms, *terms.shape[:2], terms.shape[3]), _empty(terms, *indices.shape)


@torch.library.register_fake(_edge_attention_sums)
def _fake_sums(grad: Tensor, attention: Tensor, terms: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    shapes = (3, grad.shape[2]), attention.shape, grad.shape
    return tuple(_empty(terms, *shape) for shape in shapes)


@torch.library.register_fake(_edge_attention_backward)
def _fake_backward(*inputs: Any) -> tuple[Tensor, ...]:
    terms = inputs[7]
    return _empty(terms, *terms.shape), _empty(terms, terms.shape[3])


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *tensors, ctx.eps, ctx.slope, count, offsets, slots = inputs
    attention = output[1]
    ctx.mark_non_differentiable(attention)
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(attention, *tensors, count, offsets, slots)


@once_differentiable
def _backward(ctx: Any, grad: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    if grad is None:
        return (None,) * 14
    attention, *tensors, count, offsets, slots = ctx.saved_tensors
    if offsets is None:
        offsets, slots = invert_indices(tensors[2], grad.shape[1])
    inputs = (grad.contiguous(), attention, *tensors, ctx.eps, ctx.slope)
    sums, *per_center = _edge_attention_sums(*inputs)
    averages = gradient_averages(sums[:2], count)
    grad_edges = _edge_attention_backward(averages, *per_center, offsets, slots, *inputs)
    grad_bias, grad_weight, grad_score_weight = sums.unbind()
    return *grad_edges, None, None, grad_score_weight, grad_weight, grad_bias, *(None,) * 7


_edge_attention = differentiable(native.edge_attention.default, _save, _backward)
