"""Scenes with boxes, and what a detector sees of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

_MEAN_COLOR = np.array([109.8, 97.2, 83.8], np.float32)  # ScanNet's, as in 3DETR
_FLOOR_PERCENTILE = 0.99  # not 99


class Scene(NamedTuple):
    """A scan with axis-aligned boxes, in metres, z up."""

    points: np.ndarray  # (N, 3) float32
    colors: np.ndarray  # (N, 3) uint8
    boxes: np.ndarray  # (G, 6) float32: the centre, then the full size
    labels: np.ndarray  # (G,) int64 class indices

    def subset(self, rows: np.ndarray) -> "Scene":
        """The points with the indices `rows`, and all boxes."""
        return self._replace(points=self.points.take(rows, 0), colors=self.colors.take(rows, 0))


class SceneSource(NamedTuple):
    """A scene that has been found but not read."""

    name: str
    files: Sequence[Path]  # all that `read` depends on
    read: Callable[[], Scene]


def bounding_box(points: np.ndarray) -> np.ndarray:
    """The box (6,) around `points` (N, 3)."""
    low, high = points.min(axis=0), points.max(axis=0)
    return np.concatenate([(low + high) / 2, high - low])


def floor_level(points: np.ndarray) -> float:
    return float(np.percentile(points[:, 2], _FLOOR_PERCENTILE))


@dataclass(frozen=True)
class DetectorInput:
    """How a scan becomes a network's input. The fields are those of the data modules."""

    num_points: int
    use_color: bool = False
    use_height: bool = False

    @property
    def channels(self) -> int:
        return 3 * self.use_color + self.use_height

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """`num_points` of `size` indices, in random order; with replacement if there are fewer."""
        return rng.choice(size, self.num_points, replace=size < self.num_points)

    def features(self, points: np.ndarray, colors: np.ndarray, floor: float) -> np.ndarray:
        """(n, channels) float32, from `points` and `colors` (n, 3), which run from 0 to 255."""
        parts = [np.empty((len(points), 0))]
        if self.use_color:
            parts.append((colors - _MEAN_COLOR) / 256)
        if self.use_height:
            parts.append(points[:, 2:] - floor)
        return np.concatenate(parts, axis=1, dtype=np.float32)
