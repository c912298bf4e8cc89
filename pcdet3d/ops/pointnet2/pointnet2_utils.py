"""The functions and groupers of `pointnet2_ops`.

Results are contiguous, as its kernels' are, because callers take `.view` of them. Where pcdet3d
marks an empty slot with -1, these give index 0.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcdet3d import ops


def _legacy_indices(indices: Tensor) -> Tensor:
    return indices.int().clamp_min_(0)


def _channels_first(features: Tensor) -> Tensor:
    return features.movedim(-1, 1).contiguous()


def furthest_point_sample(xyz: Tensor, npoint: int) -> Tensor:
    """Indices `(B, npoint)` into `xyz` `(B, N, 3)`, starting at 0; past N picks, all are 0."""
    picks = ops.furthest_point_sample(xyz, min(npoint, xyz.shape[1]))
    return _legacy_indices(F.pad(picks, (0, npoint - picks.shape[1])))


def gather_operation(features: Tensor, idx: Tensor) -> Tensor:
    """`features` `(B, C, N)` at `idx` `(B, M)`: `(B, C, M)`."""
    return grouping_operation(features, idx)


def grouping_operation(features: Tensor, idx: Tensor) -> Tensor:
    """`features` `(B, C, N)` at `idx` `(B, M, S)`: `(B, C, M, S)`."""
    return _channels_first(ops.group(features.mT, idx))


def ball_query(radius: float, nsample: int, xyz: Tensor, new_xyz: Tensor) -> Tensor:
    """The first points of `xyz` `(B, N, 3)` strictly within `radius` of `new_xyz` `(B, M, 3)`.

    Returns:
        `(B, M, nsample)`, padded with each ball's first index, or with 0 if it is empty.
    """
    return _legacy_indices(ops.ball_query(xyz, new_xyz, radius, nsample).indices)


def three_nn(unknown: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """The three of `known` `(B, m, 3)` that are nearest to each of `unknown` `(B, n, 3)`.

    Returns:
        Distances, without gradients, and indices, each `(B, n, 3)`. If m is below three, the rest
        are infinity and 0.
    """
    k = min(3, known.shape[1])
    distances, indices = ops.knn(known.detach(), unknown.detach(), k)
    if k < 3:
        distances = F.pad(distances, (0, 3 - k), value=torch.inf)
        indices = F.pad(indices, (0, 3 - k))
    return distances, _legacy_indices(indices)


def three_interpolate(features: Tensor, idx: Tensor, weight: Tensor) -> Tensor:
    """Sums of `features` `(B, C, m)` at `idx` `(B, n, 3)`, times `weight`: `(B, C, n)`."""
    return _channels_first(ops.three_interpolate(features.mT, idx, weight))


class QueryAndGroup(nn.Module):
    """Gathers the ball around each centre: the offsets from it, if `use_xyz`, then the features."""

    def __init__(self, radius: float, nsample: int, use_xyz: bool = True) -> None:
        super().__init__()
        self.radius, self.nsample, self.use_xyz = radius, nsample, use_xyz

    def forward(self, xyz: Tensor, new_xyz: Tensor, features: Tensor | None = None) -> Tensor:
        """`(B, N, 3)`, `(B, M, 3)` and `(B, C, N)` give `(B, 3 + C, M, nsample)`."""
        if features is None and not self.use_xyz:
            raise ValueError("nothing to group: there are no features, and use_xyz is False")
        idx = ball_query(self.radius, self.nsample, xyz, new_xyz)
        parts = [ops.group(xyz, idx) - new_xyz[:, :, None]] if self.use_xyz else []
        if features is not None:
            parts.append(ops.group(features.mT, idx))
        return _channels_first(torch.cat(parts, -1))


class GroupAll(nn.Module):
    """Makes one group of all points: their coordinates, if `use_xyz`, then the features."""

    def __init__(self, use_xyz: bool = True) -> None:
        super().__init__()
        self.use_xyz = use_xyz

    def forward(
        self, xyz: Tensor, new_xyz: Tensor | None, features: Tensor | None = None
    ) -> Tensor:
        """`(B, N, 3)` and `(B, C, N)` give `(B, 3 + C, 1, N)`; `new_xyz` is ignored."""
        parts = [xyz.mT] if self.use_xyz or features is None else []
        if features is not None:
            parts.append(features)
        return torch.cat(parts, 1).unsqueeze(2).contiguous()
