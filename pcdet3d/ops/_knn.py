from typing import Any, NamedTuple

import torch
from torch import Tensor

from pcdet3d.ops._autograd import differentiable
from pcdet3d.ops._dtypes import compute_dtype
from pcdet3d.ops._group import group, group_backward
from pcdet3d.ops._library import native


class Neighbors(NamedTuple):
    """Euclidean `distances` and `indices`, each `(B, M, k)`; infinity and -1 in an empty slot."""

    distances: Tensor
    indices: Tensor


def knn(
    points: Tensor,
    queries: Tensor,
    k: int,
    *,
    lengths: Tensor | None = None,
    query_lengths: Tensor | None = None,
) -> Neighbors:
    """Find the k points nearest to each query: nearest first, the lowest index among equals.

    Args:
        points: `(B, N, 3)`.
        queries: `(B, M, 3)`.
        k: At most N.
        lengths: `(B,)`, how many leading points of each cloud count.
        query_lengths: `(B,)`, the same for the queries.
    """
    return Neighbors(*_knn(points, queries, k, lengths, query_lengths))


def three_nn(
    points: Tensor,
    queries: Tensor,
    *,
    lengths: Tensor | None = None,
    query_lengths: Tensor | None = None,
) -> Neighbors:
    """`knn` with k = 3."""
    return knn(points, queries, 3, lengths=lengths, query_lengths=query_lengths)


@torch.library.register_fake(native.knn.default)
def _fake(points: Tensor, queries: Tensor, k: int, *lengths: Tensor | None) -> tuple[Tensor, ...]:
    distances = points.new_empty(*queries.shape[:2], k, dtype=compute_dtype(points, queries))
    return distances, torch.empty_like(distances, dtype=torch.int64)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:2], *output)


def _backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    points, queries, distances, indices = ctx.saved_tensors
    moves = ((distances > 0) & distances.isfinite()).unsqueeze(-1)
    offsets = group(points.to(grad.dtype), indices) - queries.unsqueeze(2)
    directions = offsets.where(moves, 0) / distances.unsqueeze(-1).where(moves, 1)
    pulls = directions * grad.unsqueeze(-1).where(moves, 0)
    grad_points = group_backward(pulls, indices, points.shape[1])
    return grad_points, -pulls.sum(2), None, None, None


_knn = differentiable(native.knn.default, _save, _backward)
