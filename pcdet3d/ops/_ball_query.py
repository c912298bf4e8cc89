from typing import NamedTuple

import torch
from torch import Tensor

from pcdet3d.ops._library import native

_ball_query = native.ball_query.default


class Ball(NamedTuple):
    """`indices` `(B, M, k)`, and `counts` `(B, M)` of those that are not padding."""

    indices: Tensor
    counts: Tensor


def ball_query(
    points: Tensor,
    queries: Tensor,
    radius: float,
    k: int,
    *,
    lengths: Tensor | None = None,
    query_lengths: Tensor | None = None,
) -> Ball:
    """Find the k lowest indices strictly within `radius` of each query, in ascending order.

    A ball with fewer points is padded with its first; an empty one holds -1.

    Args:
        points: `(B, N, 3)`.
        queries: `(B, M, 3)`.
        radius: Rounded to the type of the search, then squared.
        k: Slots for each ball.
        lengths: `(B,)`, how many leading points of each cloud count.
        query_lengths: `(B,)`, the same for the queries.
    """
    return Ball(*_ball_query(points, queries, radius, k, lengths, query_lengths))


@torch.library.register_fake(_ball_query)
def _fake(
    points: Tensor, queries: Tensor, radius: float, k: int, *lengths: Tensor | None
) -> tuple[Tensor, Tensor]:
    counts = points.new_empty(queries.shape[:2], dtype=torch.int64)
    return counts.new_empty(*counts.shape, k), counts
