"""Labelled rooms, as scanned and as the network sees them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from pcdet3d import ops
from pcdet3d.errors import InputError
from pcdet3d.io import byte_colors

UNLABELLED = -1  # a label that counts neither in the loss nor in the scores


class Room(NamedTuple):
    """A room at full resolution."""

    points: np.ndarray  # (N, 3) floating, metres, z up
    colors: np.ndarray  # (N, 3) from 0 to 255
    labels: np.ndarray  # (N,) class indices

    def checked(self, source: object, num_classes: int) -> "Room":
        """With flat labels. An error names the room as `source`."""
        points, colors, labels = self
        if not labels.size or not points.shape == colors.shape == (labels.size, 3):
            raise InputError(
                f"{source}: expected N points, colours and labels, with N above 0, found shapes "
                f"{points.shape}, {colors.shape} and {labels.shape}"
            )
        if not np.isfinite(points).all():
            raise InputError(f"{source}: some coordinates are not finite")
        low, high = colors.min(), colors.max()
        if not 0 <= low <= high <= 255:
            raise InputError(f"{source}: colours run from {low:g} to {high:g}, not within 0 to 255")
        return Room(points, colors, checked_labels(source, labels, num_classes))

    def with_byte_colors(self) -> "Room":
        """Floating colours that stay below 1 in a whole room are fractions of 255."""
        return self._replace(colors=byte_colors(self.colors))


class GridRoom(NamedTuple):
    """A room with one point per grid cell, and what is needed to score it at full resolution."""

    points: np.ndarray  # (M, 3) float32, with the floor at z = 0
    colors: np.ndarray  # (M, 3) uint8
    labels: np.ndarray  # (M,) int16
    nearest: np.ndarray  # (N,) int32: the grid point nearest to each point of the scan
    full_labels: np.ndarray  # (N,) int16

    @classmethod
    def pack(cls, grid: Room, nearest: np.ndarray, full_labels: np.ndarray) -> "GridRoom":
        """Bring an already subsampled room into the frame and the types listed above."""
        origin = grid.points.min(axis=0)
        origin[2] = floor_height(grid.points[:, 2])
        return cls(
            (grid.points - origin).astype(np.float32),
            grid.colors.round().astype(np.uint8),
            grid.labels.astype(np.int16),
            nearest.astype(np.int32),
            full_labels.astype(np.int16),
        )


class RoomSource(NamedTuple):
    """A room that has been found but not read."""

    name: str
    files: Sequence[Path]  # all that `read` depends on
    read: Callable[[], Room | GridRoom]


def floor_height(heights: np.ndarray) -> float:
    """A room's floor, among its points' `heights` (N,): a few strays lie below most floors."""
    return float(np.percentile(heights, 1))


def checked_labels(source: object, labels: np.ndarray, num_classes: int) -> np.ndarray:
    """`labels` as (N,), each a class index or `UNLABELLED`."""
    unknown = labels[~np.isin(labels, range(UNLABELLED, num_classes))]
    if unknown.size:
        raise InputError(
            f"{source}: label {unknown[0]:g} is none of the classes 0 to {num_classes - 1}"
        )
    return labels.ravel()


def subsample(room: Room, cell_size: float) -> GridRoom:
    """Keep each cell's mean position, mean colour and majority label."""
    # Shifted before it is rounded to float32, so that far-off coordinates lose nothing.
    points = torch.from_numpy((room.points - room.points.min(axis=0)).astype(np.float32))
    colors = torch.from_numpy(room.colors.astype(np.float32))
    labels = torch.from_numpy(room.labels.astype(np.int64))
    grid = ops.grid_subsample(points, cell_size, colors, labels)
    assert grid.features is not None
    assert grid.labels is not None
    nearest = ops.knn(grid.points[None], points[None], 1).indices.flatten()
    cells = Room(grid.points.numpy(), grid.features.numpy(), grid.labels.numpy())
    return GridRoom.pack(cells, nearest.numpy(), room.labels)
