"""PointNet++'s feature propagation, channels last."""

from collections.abc import Sequence
from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn

from pcdet3d import ops
from pcdet3d.nn._ragged import skip_padding, zero_padding
from pcdet3d.nn.pointwise import BatchNorm, Pointwise
from pcdet3d.nn.standard import linear

_COINCIDENT = 1e-8  # added to distances, so that a source at the point itself gets all the weight


def inverse_distance_weights(distances: Tensor, indices: Tensor, power: float) -> Tensor:
    """Weights `(B, N, k)` in proportion to 1 / distance ** power, for the result of `ops.knn`."""
    # Relative to the nearest source, so that no power overflows.
    distances = distances + _COINCIDENT
    closeness = (distances[..., :1] / distances).where(indices >= 0, 0) ** power
    return F.normalize(closeness, p=1, dim=2)


class FeaturePropagation(nn.Module):
    """Interpolates coarse features from each point's three nearest sources, then applies an MLP.

    The MLP sees the interpolated features, and then the point's own.

    Args:
        coarse_channels: Features per source.
        in_channels: Features that the points bring along. May be 0.
        channels: The widths of the MLP. Each layer is linear, batch norm and ReLU.
        power: Sources count by 1 / distance ** power: 2 in the paper, 1 in `pointnet2_ops`.
    """

    def __init__(
        self, coarse_channels: int, in_channels: int, channels: Sequence[int], power: float = 2.0
    ) -> None:
        super().__init__()
        if not channels or not power > 0:
            raise ValueError(f"need a layer and a positive power, got {channels} and {power}")
        self.widths, self.power = (coarse_channels, in_channels), power
        self.linear = nn.Linear(coarse_channels + in_channels, channels[0], bias=False)
        self.norm = BatchNorm(channels[0], negative_slope=0.0)
        self.mlp = nn.Sequential(*(Pointwise(*pair, 0.0) for pair in pairwise(channels)))

    def forward(
        self,
        coarse_points: Tensor,
        coarse_features: Tensor,
        points: Tensor,
        features: Tensor | None = None,
        *,
        coarse_lengths: Tensor | None = None,
        lengths: Tensor | None = None,
    ) -> Tensor:
        """Padding gets zeros and stays out of the batch statistics. Coordinates get no gradient.

        Args:
            coarse_points: `(B, M, 3)`; there may be fewer than three.
            coarse_features: `(B, M, coarse_channels)`.
            points: `(B, N, 3)`.
            features: `(B, N, in_channels)`.
            coarse_lengths: `(B,)`, how many leading sources of each cloud count.
            lengths: `(B,)`, the same for the points.

        Returns:
            `(B, N, channels[-1])`.
        """
        given = coarse_features.shape[-1], 0 if features is None else features.shape[-1]
        if given != self.widths:
            raise ValueError(f"expected {self.widths} features per source and point, got {given}")
        distances, indices = ops.knn(
            coarse_points.detach(),
            points.detach(),
            min(3, coarse_points.shape[1]),
            lengths=coarse_lengths,
            query_lengths=lengths,
        )
        weights = inverse_distance_weights(distances, indices, self.power)

        # Interpolation is linear, so the first layer can run on the few sources instead.
        coarse_weight, own_weight = self.linear.weight.split(self.widths, 1)
        projected = linear(zero_padding(coarse_features, coarse_lengths), coarse_weight)
        mixed = ops.three_interpolate(projected, indices, weights)
        if features is not None:
            mixed = mixed + linear(zero_padding(features, lengths), own_weight)
        return skip_padding(lambda rows: self.mlp(self.norm(rows)), mixed, lengths)

    def extra_repr(self) -> str:
        return f"power={self.power}"
