"""PointNet++'s set abstraction, channels last."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcdet3d import ops
from pcdet3d.nn._ragged import skip_padding, zero_padding
from pcdet3d.nn.pointwise import BatchNorm, Pointwise


class Abstraction(NamedTuple):
    """Centres `points` `(B, M, 3)`, their `features` `(B, M, C)`, and `lengths` if ragged."""

    points: Tensor
    features: Tensor
    lengths: Tensor | None


class SetAbstraction(nn.Module):
    """Describes the ball around each centre: an MLP on its points, then each channel's maximum.

    The MLP sees a point's offset from the centre, divided by the radius, and then its features.

    Args:
        in_channels: Features per point, not counting the offsets. May be 0.
        channels: The widths of the MLP. Each layer is linear, batch norm and ReLU.
        radius: Of the balls.
        k: Points per ball, chosen and padded as by `ops.ball_query`.
        num_centers: How many centres to pick by furthest point sampling, unless a call gives them.
    """

    def __init__(
        self,
        in_channels: int,
        channels: Sequence[int],
        radius: float,
        k: int,
        num_centers: int | None = None,
    ) -> None:
        super().__init__()
        if not channels or not radius > 0:
            raise ValueError(f"need a layer and a positive radius, got {channels} and {radius}")
        self.in_channels, self.radius, self.k = in_channels, radius, k
        self.num_centers = num_centers
        self.linear = nn.Linear(3 + in_channels, channels[0], bias=False)
        self.norm = BatchNorm(channels[0], negative_slope=0.0)
        self.mlp = nn.Sequential(*(Pointwise(*pair, 0.0) for pair in pairwise(channels)))

    def forward(
        self,
        points: Tensor,
        features: Tensor | None = None,
        *,
        lengths: Tensor | None = None,
        centers: Tensor | None = None,
        center_lengths: Tensor | None = None,
    ) -> Abstraction:
        """Padding gets zeros and stays out of the batch statistics, and an empty ball gets zeros.

        Args:
            points: `(B, N, 3)`.
            features: `(B, N, in_channels)`.
            lengths: `(B,)`, how many leading points of each cloud count.
            centers: `(B, M, 3)`, in place of sampled ones.
            center_lengths: `(B,)`, how many of the given centres count.
        """
        given = 0 if features is None else features.shape[-1]
        if given != self.in_channels:
            raise ValueError(f"expected {self.in_channels} features per point, got {given}")
        if centers is None:
            if center_lengths is not None:
                raise ValueError("center_lengths needs centers")
            centers, center_lengths = self._sample_centers(points, lengths)
        indices, counts = ops.ball_query(
            points, centers, self.radius, self.k, lengths=lengths, query_lengths=center_lengths
        )
        filled = (counts > 0).unsqueeze(2)
        offsets = ops.group(points, indices) - centers.unsqueeze(2)
        offsets = (offsets.where(filled.unsqueeze(3), 0) / self.radius).to(self.linear.weight.dtype)
        if features is None:
            edges = self.linear(offsets)
        else:
            edges = self._project(offsets, zero_padding(features, lengths), indices)
        pooled = skip_padding(self._pool, edges, center_lengths)
        return Abstraction(centers, pooled.where(filled, 0), center_lengths)

    def _sample_centers(
        self, points: Tensor, lengths: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        if self.num_centers is None:
            raise ValueError("give the layer num_centers, or the call centers")
        picks = ops.furthest_point_sample(points, self.num_centers, lengths=lengths)
        return ops.group(points, picks), None if lengths is None else (picks >= 0).sum(1)

    def _project(self, offsets: Tensor, features: Tensor, indices: Tensor) -> Tensor:
        """The first linear layer, `(B, M, k, C)`.

        Many features are projected once per point and gathered afterwards. Offsets never are: they
        would become small differences of large terms.
        """
        if 4 * self.in_channels < self.linear.out_features:
            return self.linear(torch.cat([offsets, ops.group(features, indices)], 3))
        offset_weight, feature_weight = self.linear.weight.split([3, self.in_channels], 1)
        projected = ops.group(F.linear(features, feature_weight), indices)
        return F.linear(offsets, offset_weight).add_(projected)

    def _pool(self, edges: Tensor) -> Tensor:
        """`(balls, k, C)` to `(balls, C_out)`."""
        edges = self.mlp(self.norm(edges))
        slots = torch.arange(self.k, device=edges.device).expand(len(edges), 1, -1)
        return ops.neighbor_max(edges, slots).squeeze(1)

    def extra_repr(self) -> str:
        return f"radius={self.radius}, k={self.k}, num_centers={self.num_centers}"
