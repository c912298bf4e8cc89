"""MDNN's local feature aggregation unit."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcdet3d import ops
from pcdet3d.nn.pointwise import BatchNorm, Pointwise
from pcdet3d.nn.pyramid import Level


class GraphAttention(nn.Module):
    """A graph convolution and its attention pooling (eq. 9 to 13), on `(B, N, C)`.

    The edge from i to j is `norm([feature(f_j - f_i), position([p_i, p_j, p_j - p_i, d_ij])])`.
    Both halves are linear, so they split into a term of j, a term of i and a multiple of d_ij,
    which is the form that `ops.edge_attention` takes.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.feature = nn.Linear(channels, channels // 2, bias=False)
        self.position = nn.Linear(10, channels - channels // 2, bias=False)
        self.norm = BatchNorm(channels, negative_slope=0.2)
        self.score = nn.Parameter(torch.empty(channels).uniform_(-1, 1) / channels**0.5)

    def forward(self, features: Tensor, level: Level) -> Tensor:
        of_center, of_neighbor, of_offset, of_distance = self.position.weight.split(3, dim=1)
        with torch.autocast(features.device.type, enabled=False):
            u = self.feature(features.to(self.feature.weight.dtype))
            s = F.linear(level.points, of_neighbor + of_offset)
            t = F.linear(level.points, of_center - of_offset)
        return ops.edge_attention(
            torch.cat([u, s, -u, t], dim=-1).unflatten(-1, (2, -1)),
            ops.Neighbors(level.distances, level.neighbors.indices),
            F.pad(of_distance.squeeze(1), (u.shape[-1], 0)),
            self.score,
            self.norm.state,
            inverse=level.neighbors.inverse,
        )


class LFAU(nn.Module):
    """Two rounds of graph attention on `(B, N, C)`, densely connected, with a residual."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = GraphAttention(channels)
        self.second = GraphAttention(channels)
        self.merge = Pointwise(3 * channels, channels)

    def forward(self, features: Tensor, level: Level) -> Tensor:
        first = self.first(features, level)
        second = self.second(first, level)
        return features + self.merge(torch.cat([features, first, second], dim=-1))
