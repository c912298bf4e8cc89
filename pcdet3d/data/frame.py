"""Between a scan's own frame and the networks': metres, z up, and walls along x and y."""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from pcdet3d.errors import InputError, InputWarning
from pcdet3d.io.boxes import Axis, Boxes
from pcdet3d.io.scan import Scan, Units

METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "in": 0.0254}
# The scan's axes that become x, y and z, and their signs. Each is a rotation, so yaws carry over.
_AXES = {"z": ([0, 1, 2], [1, 1, 1]), "y": ([0, 2, 1], [1, -1, 1]), "x": ([1, 2, 0], [1, 1, 1])}
_REFUSED_HEIGHT = 200  # a low room in centimetres
_DOUBTFUL_HEIGHT = 70  # a low room in inches, or a tower in metres
_SAMPLE_SIZE = 30_000
_WALL_REACH = 100.0  # metres from the middle; points further out are strays
_WALL_BIN = 0.02  # metres
_LEAST_YAW = math.radians(1)


@dataclass(frozen=True)
class Frame:
    """The units and the up axis of a scan. Undeclared units are metres, if `check` agrees."""

    units: Units | None = None
    up: Axis = "z"

    def __post_init__(self) -> None:
        if self.units is not None and self.units not in METRES:
            raise InputError(f"units must be one of {', '.join(METRES)}, not {self.units!r}")
        if self.up not in _AXES:
            raise InputError(f"up must be x, y or z, not {self.up!r}")

    @property
    def scale(self) -> float:
        """Metres per unit."""
        return METRES[self.units or "m"]

    def of(self, scan: Scan) -> "Frame":
        """With the units that the scan's file states, unless others are declared."""
        return Frame(self.units or scan.units, self.up)

    def check(self, points: np.ndarray, source: object, option: str = "--units") -> None:
        """Refuse `points` (N, 3), in the scan's own frame, that cannot be in undeclared metres."""
        sample = _sample(points)
        heights = sample[sample.any(axis=1), "xyz".index(self.up)]  # 0 0 0 is a scanner's no-return
        if self.units is not None or not len(heights):
            return
        height = np.ptp(np.percentile(heights, [0.5, 99.5]))
        likely = "mm" if height > 1500 else "cm" if height > _REFUSED_HEIGHT else "in"
        message = (
            f"{source} is {height:,.0f} units high, so it is hardly in metres: "
            f"declare its units, such as {option} {likely} (or {option} m, if it is that high)"
        )
        if height > _REFUSED_HEIGHT:
            raise InputError(message)
        if height > _DOUBTFUL_HEIGHT:
            warnings.warn(message, InputWarning, stacklevel=2)

    def to_metres_z_up(self, points: np.ndarray) -> np.ndarray:
        """`points` (N, 3) as float64. Where nothing changes, this is the same array."""
        points = np.asarray(points, dtype=np.float64)
        if self.scale == 1 and self.up == "z":
            return points
        order, signs = _AXES[self.up]
        converted = points.take(order, axis=1)
        converted *= np.multiply(signs, self.scale)
        return converted

    def boxes_to_metres_z_up(self, boxes: Boxes) -> Boxes:
        centers, sizes = self.to_metres_z_up(boxes.centers), self.to_metres_z_up(boxes.sizes)
        return boxes._replace(centers=centers, sizes=np.abs(sizes), up="z")

    def boxes_from_metres_z_up(self, boxes: Boxes) -> Boxes:
        order, signs = _AXES[self.up]
        back = np.argsort(order)
        centers = (boxes.centers * signs)[:, back] / self.scale
        return boxes._replace(centers=centers, sizes=boxes.sizes[:, back] / self.scale, up=self.up)


def turned(points: np.ndarray, yaw: float) -> np.ndarray:
    """`points` (N, 3), turned anticlockwise about the z axis by `yaw` radians."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    x, y, z = points.T
    return np.stack([cos * x - sin * y, sin * x + cos * y, z], axis=1)


def wall_yaw(points: np.ndarray) -> float:
    """By how much a room is turned, within about 45 degrees: `turned(points, -yaw)` aligns it.

    Seen along a wall, its points pile up, so this is the turn with the sharpest histograms of x
    and y. A room within a degree of the axes counts as aligned.

    Args:
        points: (N, 3) in metres with z up, anywhere in space. Rows may be NaN.
    """
    sample = _sample(points)
    if len(sample):
        sample = sample - np.median(sample, axis=0)
        sample = sample[np.hypot(sample[:, 0], sample[:, 1]) < _WALL_REACH]
    if len(sample) < 2:
        return 0.0
    best = 0.0
    for reach, step in ((45, 1), (1, 0.1)):
        # Nearest first, so that ties leave the room as it is.
        yaws = best + np.radians(sorted(np.arange(-reach, reach, step), key=abs))
        best = max(yaws, key=lambda yaw: _sharpness(turned(sample, -yaw)))
    return float(best) if abs(best) >= _LEAST_YAW else 0.0


def _sharpness(points: np.ndarray) -> float:
    bins = ((points[:, :2].T + _WALL_REACH) / _WALL_BIN).astype(np.intp)
    # Smoothed, since it must not matter where in a bin a wall falls.
    return sum(np.square(np.convolve(np.bincount(axis), [1, 2, 3, 2, 1])).sum() for axis in bins)


def _sample(points: np.ndarray) -> np.ndarray:
    """Finite rows of (N, 3), spread over all of it."""
    if len(points) > _SAMPLE_SIZE:
        points = points[np.random.default_rng(0).integers(len(points), size=_SAMPLE_SIZE)]
    return points[np.isfinite(points).all(axis=1)].astype(np.float64)
