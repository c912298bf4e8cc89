"""A class for every point of a scan."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from pcdet3d import ops
from pcdet3d.data.crops import INPUT_CHANNELS, NO_COLOR
from pcdet3d.data.rooms import UNLABELLED
from pcdet3d.inference.blocks import Block, blocks
from pcdet3d.inference.checkpoint import ModelCard
from pcdet3d.inference.voting import CONTEXT, Network, vote
from pcdet3d.models import MDNN


@dataclass(frozen=True)
class Segmenter:
    """A `network` in eval mode on `device`, with the grid and the crops that it was trained on."""

    network: Network
    cell_size: float
    num_points: int
    device: torch.device | str = "cpu"

    @classmethod
    def from_card(
        cls, card: ModelCard, weights: Mapping[str, torch.Tensor], device: torch.device | str
    ) -> Self:
        network = MDNN(INPUT_CHANNELS, len(card.classes), **card.network)
        network.load_state_dict(weights)
        return cls(network.to(device).eval(), device=device, **card.preprocessing)

    def __call__(
        self,
        points: np.ndarray,
        colors: np.ndarray | None = None,
        advance: Callable[[float], object] = lambda count: None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give each point the class that won the vote at its nearest grid point.

        Args:
            points: `(N, 3)` float64, in metres with z up, anywhere in space.
            colors: `(N, 3)` uint8. Without them, the scan counts as grey.
            advance: Is told about how many more of the points are done.

        Returns:
            Class indices `(N,)` and their probabilities; -1 and 0 for a point that is not finite.
        """
        labels = np.full(len(points), UNLABELLED, np.int32)
        confidence = np.zeros(len(points), np.float32)
        for block in blocks(points, colors, self.cell_size, CONTEXT):
            labels[block.rows], confidence[block.rows] = self._label(block, advance)
        return labels, confidence

    def _label(
        self, block: Block, advance: Callable[[float], object]
    ) -> tuple[np.ndarray, np.ndarray]:
        points, colors = block.points, block.colors
        if colors is None:
            colors = np.full_like(points, 255 * NO_COLOR)
        core = block.core.widened(2 * self.cell_size)  # to hold each row's nearest grid point
        rows_per_cell = len(block.rows) / core.holds(points).sum()
        votes = vote(
            self.network,
            points,
            colors,
            self.num_points,
            self.device,
            core=core,
            advance=lambda cells: advance(cells * rows_per_cell),
        )
        cells, rows = (
            torch.from_numpy(part).to(self.device) for part in (points, block.row_points)
        )
        nearest = ops.knn(cells[None], rows[None], 1).indices.flatten()
        confidence, labels = votes.max(dim=1)
        return labels[nearest].cpu().numpy(), confidence[nearest].cpu().numpy()
