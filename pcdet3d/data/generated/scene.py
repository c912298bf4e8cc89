"""A room as a set of simple solids that do not run into each other."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

Span = tuple[float, float]
SOLID = np.dtype(
    [
        ("center", "f4", 3),
        ("axes", "f4", (3, 3)),  # columns; they map the cube [-1, 1]³ onto the solid
        ("color", "f4", 3),
        ("roundness", "f4"),
        ("void", "?"),
        ("label", "u1"),
        ("instance", "i4"),
    ]
)
_TOUCH = 0.002  # solids that overlap by less merely touch


class Label(IntEnum):
    """The classes of S3DIS, in its order."""

    CEILING, FLOOR, WALL, BEAM, COLUMN, WINDOW, DOOR = range(7)
    TABLE, CHAIR, SOFA, BOOKCASE, BOARD, CLUTTER = range(7, 13)


class Part(NamedTuple):
    """A box in its object's frame: x runs along the object's back, y towards its front, z up."""

    x: Span
    y: Span
    z: Span
    color: np.ndarray | None  # None makes a void, which cuts wall and floor and stays free
    roundness: float = 0.0  # of the outline seen from above: 1 makes a cylinder
    lean: float = 0.0  # shift in y per metre of height


class Pose(NamedTuple):
    """Where an object's frame lies in the room."""

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    yaw: float = 0.0

    def moved(self, x: float, y: float, z: float = 0.0, yaw: float = 0.0) -> "Pose":
        """The pose at an offset that is given in this pose's frame."""
        cos, sin = np.cos(self.yaw), np.sin(self.yaw)
        x, y = cos * x - sin * y, sin * x + cos * y
        return Pose(self.x + x, self.y + y, self.z + z, self.yaw + yaw)


def bounds(solids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper corners `(S, 3)` of the solids' axis-aligned boxes."""
    reach = np.abs(solids["axes"]).sum(axis=2)
    return solids["center"] - reach, solids["center"] + reach


class Scene:
    """The solids in a room that spans from the origin to `size`."""

    def __init__(self, size: tuple[float, float, float]) -> None:
        self.size = size
        self._objects: list[np.ndarray] = []
        self._low = self._high = np.empty((0, 3), np.float32)

    @property
    def solids(self) -> np.ndarray:
        """All solids, as `SOLID` records."""
        return np.concatenate(self._objects, dtype=SOLID)

    def add(self, label: Label, parts: list[Part], pose: Pose) -> bool:
        """Add an object unless it would run into another, and tell whether it was added.

        The walls stop everything but doors and windows.
        """
        spans = np.array([part[:3] for part in parts])
        half = np.maximum(spans[..., 1] - spans[..., 0], _TOUCH / 4) / 2
        axes = half[:, None] * np.eye(3)
        axes[:, 1, 2] = half[:, 2] * [part.lean for part in parts]
        cos, sin = np.cos(pose.yaw), np.sin(pose.yaw)
        rotation = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        solids = np.zeros(len(parts), SOLID)
        solids["center"] = spans.sum(axis=2) / 2 @ rotation.T + pose[:3]
        solids["axes"] = rotation @ axes

        low, high = bounds(solids)
        outside = (low < -_TOUCH).any() or (high - _TOUCH > self.size).any()
        if outside and label not in (Label.DOOR, Label.WINDOW):
            return False
        overlap = (low[:, None] < self._high - _TOUCH) & (high[:, None] > self._low + _TOUCH)
        if overlap.all(axis=2).any():
            return False

        solids["void"] = [part.color is None for part in parts]
        solids["color"][~solids["void"]] = [part.color for part in parts if part.color is not None]
        solids["roundness"] = [part.roundness for part in parts]
        solids["label"], solids["instance"] = label, len(self._objects)
        self._objects.append(solids)
        if label > Label.WALL:
            self._low, self._high = np.vstack([self._low, low]), np.vstack([self._high, high])
        return True
