"""RandLA-Net's crops: the points nearest to wherever the crops so far have covered least."""

from typing import NamedTuple

import numpy as np

INPUT_CHANNELS = 6
NO_COLOR = 0.5  # the grey that stands in for missing colours


class Crop(NamedTuple):
    indices: np.ndarray  # (n,) into the room's points
    closeness: np.ndarray  # (n,) falling from 1 at the centre to 0 at the rim


def crop_around(
    points: np.ndarray, centre: np.ndarray, size: int, including: np.ndarray | None = None
) -> Crop:
    """The `size` points of (M, 3) nearest to `centre`, or all where there are no more.

    The indices `including` are among them however far they lie.
    """
    # Axis by axis, since NumPy is slow along a last dimension of 3.
    squared = sum((points[:, axis] - centre[axis]) ** 2 for axis in range(3))
    assert isinstance(squared, np.ndarray)
    ranks = squared
    if including is not None and size < len(points):
        ranks = squared.copy()
        ranks[including] = -1
    indices = (
        np.argpartition(ranks, size - 1)[:size] if size < len(points) else np.arange(len(points))
    )
    rim = max(ranks[indices].max(), 1e-12)
    return Crop(indices, (1 - np.minimum(squared[indices], rim) / rim) ** 2)


class Coverage:
    """How much of the crops' attention each point of a room has had: its "possibility"."""

    def __init__(self, points: np.ndarray, rng: np.random.Generator) -> None:
        self.points = points
        self.values = rng.random(len(points), dtype=np.float32) * 1e-3  # breaks ties at random

    def least_covered(self) -> int:
        """The point that the next crop should be around."""
        return int(self.values.argmin())

    def add(self, crop: Crop) -> None:
        self.values[crop.indices] += crop.closeness


def cut_out(
    points: np.ndarray, colors: np.ndarray, indices: np.ndarray, centre: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A crop's positions and colours from 0 to 1, both float32 (n, 3).

    x and y are measured from the centre, while z remains the height above the floor.
    """
    positions = points.take(indices, axis=0)
    positions[:, 0] -= centre[0]
    positions[:, 1] -= centre[1]
    return positions, colors.take(indices, axis=0) / np.float32(255)


def input_features(positions: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """The network's input, (..., INPUT_CHANNELS). Its first three channels are the positions."""
    # Colours are spread about as widely as the positions, which would otherwise drown them out.
    return np.concatenate([positions, (colors - NO_COLOR) * 4], axis=-1)
