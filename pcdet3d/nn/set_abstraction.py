"""PointNet++'s set abstraction, channels last."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from pcdet3d import ops
from pcdet3d.nn._pooled_mlp import pooled_mlp
from pcdet3d.nn.pointwise import Pointwise


class Abstraction(NamedTuple):
    """Centres `points` `(B, M, 3)`, their `features` `(B, M, C)`, and `lengths` if ragged."""

    points: Tensor
    features: Tensor
    lengths: Tensor | None


class SetAbstraction(nn.Module):
    """Describes the ball around each centre: an MLP on its points, then each channel's maximum.

    The MLP sees a point's offset from the centre, divided by the radius, and then its features. It
    runs in chunks, so memory does not grow with its activations, while values, gradients and batch
    statistics stay those of the plain form.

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
        if k < 1:
            raise ValueError(f"a ball needs at least 1 neighbour, got {k}")
        self.in_channels, self.radius, self.k = in_channels, radius, k
        self.num_centers = num_centers
        widths = pairwise([3 + in_channels, *channels])
        self.mlp = nn.Sequential(*(Pointwise(*pair, 0.0) for pair in widths))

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
        ball = ops.ball_query(
            points, centers, self.radius, self.k, lengths=lengths, query_lengths=center_lengths
        )
        inputs = points if features is None else torch.cat([points, features], dim=2)
        # Not as a decorator, which would have every program import the compiler.
        pool = torch.compiler.disable(pooled_mlp) if torch.compiler.is_compiling() else pooled_mlp
        pooled = pool(cast(list[Pointwise], list(self.mlp)), inputs, centers, ball, self.radius)
        return Abstraction(centers, pooled, center_lengths)

    def _sample_centers(
        self, points: Tensor, lengths: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        if self.num_centers is None:
            raise ValueError("give the layer num_centers, or the call centers")
        picks = ops.furthest_point_sample(points, self.num_centers, lengths=lengths)
        return ops.group(points, picks), None if lengths is None else (picks >= 0).sum(1)

    def extra_repr(self) -> str:
        return f"radius={self.radius}, k={self.k}, num_centers={self.num_centers}"
