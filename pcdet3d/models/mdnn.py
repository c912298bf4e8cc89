"""MDNN, a dense nested network for semantic segmentation. docs/mdnn.md has the reading built."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from pcdet3d import ops
from pcdet3d.nn import (
    LFAU,
    MFFM,
    Dropout,
    Level,
    Linear,
    Pointwise,
    Pyramid,
    RandLABlock,
    build_pyramid,
)

BLOCKS = {"lfau": LFAU, "randla": RandLABlock}
RATIOS = (4, 4, 4, 4, 2)
STEM_WIDTH = 8
FIRST_LONG_SKIP = 4


class EncoderNode(nn.Module):
    """A projection to a level's width, then its local aggregation."""

    def __init__(self, in_channels: int, channels: int, block: nn.Module) -> None:
        super().__init__()
        self.project = Pointwise(in_channels, channels)
        self.block = block

    def forward(self, features: Tensor, level: Level) -> Tensor:
        return self.block(self.project(features), level)


class MDNN(nn.Module):
    """Labels each point of clouds of any size and order.

    Node (row, column) works at the resolution of its row. Column 0 is the encoder, and each later
    column fuses the one before it, one row shorter, until the last has only full resolution.

    Args:
        in_channels: Features of each point.
        num_classes: Logits of each point.
        widths: Channels of each row, for 2 to 6 rows.
        neighbors: The K of each neighbourhood.
        nested: If false, only the encoder and the deepest decoder remain: a U-shape.
        block: The local aggregation in each node.
        multi_loss: Whether the end of each decoder has an auxiliary head.
        dropout: In front of the main head's last layer.
    """

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        widths: Sequence[int] = (16, 32, 64, 128, 256, 512),
        neighbors: int = 16,
        nested: bool = True,
        block: Literal["lfau", "randla"] = "lfau",
        multi_loss: bool = True,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        if not 2 <= len(widths) <= len(RATIOS) + 1 or min(widths) < 2:
            raise ValueError(f"widths must be 2 to 6 numbers of at least 2, but are {widths}")
        if neighbors < 1:
            raise ValueError(f"neighbors must be at least 1, but is {neighbors}")
        if block not in BLOCKS:
            raise ValueError(f"block must be one of {list(BLOCKS)}, but is {block!r}")
        self.in_channels, self.neighbors, self.nested = in_channels, neighbors, nested
        self.depth = len(widths) - 1
        self.stem = Pointwise(in_channels, STEM_WIDTH)
        self.encoder = nn.ModuleList(
            EncoderNode(finer, width, BLOCKS[block](width))
            for finer, width in zip((STEM_WIDTH, *widths), widths, strict=False)
        )
        self.fusion = nn.ModuleDict()
        for row, column in self.fusing_nodes():
            self.fusion[f"{row}_{column}"] = MFFM(
                widths[row],
                widths[row - 1] if nested and row > 0 else None,
                widths[row + 1],
                BLOCKS[block](widths[row]),
                self.has_long_skip(column),
            )
        self.head = nn.Sequential(
            Pointwise(widths[0], 2 * widths[0]),
            Dropout(dropout),
            Linear(2 * widths[0], num_classes),
        )
        decoders = sum(row == 0 for row, _ in self.fusing_nodes())
        self.auxiliary_heads = nn.ModuleList(
            Linear(widths[0], num_classes) for _ in range(decoders if multi_loss else 0)
        )

    def fusing_nodes(self) -> list[tuple[int, int]]:
        """(row, column) of each MFFM, in an order that has each after its inputs."""
        return [
            (row, column)
            for column in range(1, self.depth + 1)
            for row in range(self.depth - column + 1)
            if self.nested or row + column == self.depth
        ]

    def has_long_skip(self, column: int) -> bool:
        return self.nested and column >= FIRST_LONG_SKIP

    def pyramid(self, points: Tensor) -> Pyramid:
        """Random levels for `points` `(B, N, 3)`: new in training, always the same in eval mode."""
        size = points.shape[1]
        if self.training:
            shuffle = torch.randperm(size, device=points.device)
        else:
            shuffle = torch.randperm(size, generator=torch.Generator().manual_seed(0))
        shuffle = shuffle.to(points.device, non_blocking=True)
        return build_pyramid(points, shuffle, RATIOS[: self.depth], self.neighbors)

    def forward(self, points: Tensor, features: Tensor) -> Tensor:
        """Logits `(B, N, classes)` for `points` `(B, N, 3)` with `features` `(B, N, C)`."""
        pyramid, outputs = self._decode(points, features)
        return ops.group(self.head(outputs[-1]), pyramid.rows)

    def all_logits(self, points: Tensor, features: Tensor) -> list[Tensor]:
        """What `forward` returns, then the auxiliary heads' logits, shallowest decoder first."""
        pyramid, outputs = self._decode(points, features)
        logits = [self.head(outputs[-1])]
        logits += [head(end) for head, end in zip(self.auxiliary_heads, outputs, strict=False)]
        return [ops.group(values, pyramid.rows) for values in logits]

    def _decode(self, points: Tensor, features: Tensor) -> tuple[Pyramid, list[Tensor]]:
        """The pyramid, and the features at the end of each decoder, in the pyramid's order."""
        if features.shape != (*points.shape[:2], self.in_channels) or points.numel() == 0:
            raise ValueError(
                f"MDNN takes points (B, N, 3) and features (B, N, {self.in_channels}), not empty, "
                f"but got {tuple(points.shape)} and {tuple(features.shape)}"
            )
        pyramid = self.pyramid(points)
        levels = pyramid.levels
        current = self.stem(ops.group(features, pyramid.order))
        encoded = []
        for row, (node, level) in enumerate(zip(self.encoder, levels, strict=True)):
            current = node(level.down(current) if row > 0 else current, level)
            encoded.append(current)

        latest, outputs = list(encoded), []  # each row's last node so far
        for row, column in self.fusing_nodes():
            latest[row] = self.fusion[f"{row}_{column}"](
                levels[row],
                latest[row - 1] if self.nested and row > 0 else None,
                latest[row],
                latest[row + 1],
                encoded[row] if self.has_long_skip(column) else None,
            )
            if row == 0:
                outputs.append(latest[0])
        return pyramid, outputs
