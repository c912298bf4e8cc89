"""Making points look like the surfaces that they lie on."""

import numpy as np

_LIGHT = np.array([0.72, 0.86, 1])  # on surfaces that face x, y and z
DARKEST = _LIGHT.min()


def dot_size(points: np.ndarray) -> float:
    """How wide `points` `(N, 3)` must be drawn for surfaces to close, in their own units."""
    side = max(np.ptp(axis) for axis in points.T) / 50
    if not side:
        return 0.0
    _, counts = np.unique(_cubes(points, side), return_counts=True)
    return float(1.7 * side / np.sqrt(np.median(counts)))


def brightness(points: np.ndarray) -> np.ndarray:
    """`(N,)` from `DARKEST` to 1, by the axis along which a point's surroundings are thinnest."""
    side = 2.5 * dot_size(points) or 1
    total = np.zeros(len(points))
    for offset in (0, 1 / 3, 2 / 3):  # one grid alone would show as blocks
        _, cubes, counts = np.unique(
            _cubes(points, side, offset), return_inverse=True, return_counts=True
        )
        thinness = []
        for axis in points.T / np.float64(side):
            mean, square = (np.bincount(cubes, power) / counts for power in (axis, axis**2))
            thinness.append((square - mean**2 + 1e-3) ** -2)
        total += (_LIGHT @ thinness / np.sum(thinness, axis=0))[cubes]
    return total / 3


def _cubes(points: np.ndarray, side: float, offset: float = 0) -> np.ndarray:
    """A key `(N,)` for the cube of a grid that each point is in."""
    x, y, z = (((axis - axis.min()) / side + offset).astype(np.int64) for axis in points.T)
    return x << 40 | y << 20 | z
