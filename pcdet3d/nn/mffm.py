"""MDNN's multi-scale feature fusion module."""

import torch
from torch import Tensor, nn

from pcdet3d.nn.pointwise import Pointwise
from pcdet3d.nn.pyramid import Level


class MFFM(nn.Module):
    """Fuses a level's features with gated ones from the levels beside it (eq. 2 to 8).

    Args:
        channels: The width of this level, and of the result.
        finer_channels: The width of the finer level, or None for no such input.
        coarser_channels: The width of the coarser level.
        block: The local aggregation, called with `(features, level)`.
        long_skip: Whether the level's encoder features are fused too.
    """

    def __init__(
        self,
        channels: int,
        finer_channels: int | None,
        coarser_channels: int,
        block: nn.Module,
        long_skip: bool = False,
    ) -> None:
        super().__init__()
        self.finer = Pointwise(finer_channels, channels) if finer_channels else None
        self.same = Pointwise(channels, channels)
        self.coarser = Pointwise(coarser_channels, channels)
        self.block = block
        self.merge = Pointwise((2 + bool(finer_channels) + long_skip) * channels, channels)

    def forward(
        self,
        level: Level,
        finer: Tensor | None,
        same: Tensor,
        coarser: Tensor,
        skip: Tensor | None = None,
    ) -> Tensor:
        """Each input is `(B, points of its level, its width)`; the result is shaped like `same`."""
        local_max = level.neighbors.max
        same = self.same(same)
        same_max = local_max(same)
        branches = []
        if self.finer is not None and finer is not None:
            finer = self.finer(level.down(finer))
            branches.append(finer * torch.sigmoid(local_max(finer) + same_max))
        branches.append(self.block(same, level))
        coarser = level.up(self.coarser(coarser))
        branches.append(coarser * torch.sigmoid(local_max(coarser) * same_max))
        if skip is not None:
            branches.append(skip)
        return self.merge(torch.cat(branches, dim=-1))
