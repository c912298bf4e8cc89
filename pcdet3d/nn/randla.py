"""RandLA-Net's residual block (Hu et al., CVPR 2020), which MDNN's ablation puts for the LFAU."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcdet3d import ops
from pcdet3d.nn.pointwise import Pointwise
from pcdet3d.nn.pyramid import OFFSET_SCALE, Level
from pcdet3d.nn.standard import Linear


class AttentivePooling(nn.Module):
    """Pools `(B, N, K, in_channels)` to `(B, N, out_channels)`, with scores for each channel."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.score = Linear(in_channels, in_channels, bias=False)
        self.project = Pointwise(in_channels, out_channels)

    def forward(self, edges: Tensor) -> Tensor:
        return self.project((self.score(edges).softmax(2) * edges).sum(2))


class RandLABlock(nn.Module):
    """`(B, N, C)` to `(B, N, C)`. Its edges are not linear in the points, so they are stored."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        quarter = max(channels // 4, 1)
        self.squeeze = Pointwise(channels, quarter)
        self.first_position = Pointwise(10, quarter)
        self.first_pooling = AttentivePooling(2 * quarter, quarter)
        self.second_position = Pointwise(quarter, quarter)
        self.second_pooling = AttentivePooling(2 * quarter, 2 * quarter)
        self.expand = Pointwise(2 * quarter, channels, negative_slope=1.0)
        self.shortcut = Pointwise(channels, channels, negative_slope=1.0)

    def forward(self, features: Tensor, level: Level) -> Tensor:
        indices = level.neighbors.indices
        neighbors = ops.group(level.points, indices)
        centers = level.points.unsqueeze(2).expand_as(neighbors)
        offsets = torch.cat([level.distances.unsqueeze(-1), centers - neighbors], dim=-1)
        geometry = [OFFSET_SCALE * offsets, centers, neighbors]
        position = self.first_position(torch.cat(geometry, dim=-1))
        pooled = self.squeeze(features)
        pooled = self.first_pooling(torch.cat([ops.group(pooled, indices), position], dim=-1))
        position = self.second_position(position)
        pooled = self.second_pooling(torch.cat([ops.group(pooled, indices), position], dim=-1))
        return F.leaky_relu(self.expand(pooled) + self.shortcut(features), 0.2)
