"""Random subsets of a cloud, with the neighbour lists that lead within and between them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pcdet3d import ops

# Layers read offsets and distances in centimetres, and positions in metres. In one unit the
# positions drown out the local shape, and much of a run goes into learning to cancel them.
OFFSET_SCALE = 100.0


@dataclass(frozen=True)
class Neighborhoods:
    """Neighbour `indices` `(B, M, K)`, with their inverse if a backward pass will need it."""

    indices: Tensor
    inverse: ops.Inverse | None

    @classmethod
    def among(cls, num_points: int, indices: Tensor) -> "Neighborhoods":
        needed = torch.is_grad_enabled()
        return cls(indices, ops.invert_indices(indices, num_points) if needed else None)

    def max(self, features: Tensor) -> Tensor:
        """`(B, N, C)` to `(B, M, C)`."""
        return ops.neighbor_max(features, self.indices, inverse=self.inverse)


@dataclass(frozen=True)
class Level:
    """One resolution, of N points.

    Attributes:
        points: `(B, N, 3)`.
        neighbors: Each point's K nearest in this level, itself included.
        distances: `(B, N, K)`, to those neighbours.
        pooling: Each point's neighbours in the finer level, if there is one.
        parents: `(B, N)`, each point's nearest in the coarser level, if there is one.
    """

    points: Tensor
    neighbors: Neighborhoods
    distances: Tensor
    pooling: Neighborhoods | None
    parents: Tensor | None

    def down(self, finer: Tensor) -> Tensor:
        """Features of the finer level, max-pooled to `(B, N, C)`."""
        assert self.pooling is not None, "the first level has none finer"
        return self.pooling.max(finer)

    def up(self, coarser: Tensor) -> Tensor:
        """Features of the coarser level, copied to `(B, N, C)`."""
        assert self.parents is not None, "the last level has none coarser"
        return ops.group(coarser, self.parents)


@dataclass(frozen=True)
class Pyramid:
    """`levels`, finest first, which hold their points in spatial order for the caches' sake.

    Row n of the first level is input point `order[:, n]`; input point n is row `rows[:, n]`.
    """

    levels: list[Level]
    order: Tensor
    rows: Tensor


def build_pyramid(points: Tensor, shuffle: Tensor, ratios: Sequence[int], k: int) -> Pyramid:
    """Subsample `points` `(B, N, 3)` once for each of the `ratios`, rounding sizes up.

    A level of M points keeps those in `shuffle[:M]`, a permutation `(N,)`. One with fewer than k
    points uses them all as neighbours.
    """
    points = points.detach()
    order = ops.spatial_order(points)
    rows = _inverse_permutation(order)
    points, shuffled_rows = ops.group(points, order), rows[:, shuffle]
    levels: list[Level] = []
    pooling = None
    for ratio in (*ratios, None):
        size = points.shape[1]
        distances, indices = ops.knn(points, points, min(k, size))
        neighbors = Neighborhoods.among(size, indices)
        if ratio is None:
            levels.append(Level(points, neighbors, distances, pooling, None))
            break
        kept, places = shuffled_rows[:, : -(-size // ratio)].sort()
        coarser = ops.group(points, kept)
        parents = ops.knn(coarser, points, 1).indices.squeeze(-1)
        levels.append(Level(points, neighbors, distances, pooling, parents))
        pooling = Neighborhoods.among(size, ops.group(indices, kept))
        points, shuffled_rows = coarser, _inverse_permutation(places)
    return Pyramid(levels, order, rows)


def _inverse_permutation(order: Tensor) -> Tensor:
    positions = torch.arange(order.shape[1], device=order.device).expand_as(order)
    return torch.empty_like(order).scatter_(1, order, positions)
