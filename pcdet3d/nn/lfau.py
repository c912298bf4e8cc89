"""MDNN's local feature aggregation unit."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcdet3d import ops
from pcdet3d.nn.pointwise import BatchNorm, Pointwise
from pcdet3d.nn.pyramid import OFFSET_SCALE, Level
from pcdet3d.nn.standard import Linear


class GraphAttention(nn.Module):
    """A graph convolution and its attention pooling (eq. 9 to 13), on `(B, N, C)`.

    The edge from i to j is `norm([feature(f_j - f_i), position([p_i, p_j, p_j - p_i, d_ij])])`.
    Both halves are linear, so they split into a term of j, a term of i and a multiple of d_ij,
    which is the form that `ops.edge_attention` takes.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.feature = Linear(channels, channels // 2, bias=False)
        self.position = nn.Linear(10, channels - channels // 2, bias=False)
        self.norm = BatchNorm(channels, negative_slope=0.2)
        self.score = nn.Parameter(torch.empty(channels).uniform_(-1, 1) / channels**0.5)

    def forward(self, features: Tensor, level: Level) -> Tensor:
        of_center, of_neighbor, of_offset, of_distance = self.position.weight.T.split(3)
        of_offset, of_distance = OFFSET_SCALE * of_offset, OFFSET_SCALE * of_distance
        of_points = torch.stack([of_neighbor + of_offset, of_center - of_offset])
        return ops.edge_attention(
            ops.edge_terms(self._project(features), level.points, of_points),
            ops.Neighbors(level.distances, level.neighbors.indices),
            F.pad(of_distance.squeeze(0), (self.feature.out_features, 0)),
            self.score,
            self.norm.state,
            inverse=level.neighbors.inverse,
        )

    def _project(self, features: Tensor) -> Tensor:
        """In full precision, since an edge is a small difference of two large results."""
        weight = self.feature.weight
        if features.is_cuda and torch.backends.cuda.matmul.fp32_precision == "tf32":
            return F.linear(features.double(), weight.double()).to(weight.dtype)
        with torch.autocast(features.device.type, enabled=False):
            return self.feature(features.to(weight.dtype))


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
