"""A scan of any size as a series of grids, so that only one block is worked on at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from pcdet3d import ops
from pcdet3d.inference.tiling import EVERYWHERE, Region, Tile, bulk, split

_BLOCK_POINTS = 2_000_000
_BLOCK_SIDE = 12.0  # metres; a smaller block would be mostly margin
# Coordinates are rounded to this many steps a metre. A point that lies exactly between two cells
# then falls into the same one whatever the file's units, origin and number type.
_STEPS = 10_000
_REACH = 10_000.0  # metres. Strays beyond it are drawn in, lest the grid run out of cell numbers


class Block(NamedTuple):
    """A piece of a scan. Its coordinates are float32 metres from `origin`."""

    points: np.ndarray  # (M, 3): the mean of each grid cell, in the core and in a margin around it
    colors: np.ndarray | None  # (M, 3) uint8
    core: Region
    rows: np.ndarray  # (n,): the scan's points in the core, at least one
    row_points: np.ndarray  # (n, 3)
    origin: np.ndarray  # (3,) float64


def blocks(
    points: np.ndarray, colors: np.ndarray | None, cell_size: float, margin: float
) -> Iterator[Block]:
    """Blocks whose cores hold each finite point of `points` (N, 3), in metres, exactly once."""
    finite = Tile(np.flatnonzero(finite_mask(points)), EVERYWHERE)
    for rows, core in split(points, finite, _BLOCK_SIDE, margin, _BLOCK_POINTS):
        steps = points[rows]
        inside = core.holds(steps)
        if not inside.any():
            continue
        low, high = bulk(steps)
        corner = np.empty(3)
        for axis, values in enumerate(steps.T):
            values.clip(low[axis] - _REACH, high[axis] + _REACH, out=values)
            corner[axis] = values.min()
            values -= corner[axis]
        np.rint(np.multiply(steps, _STEPS, out=steps), out=steps)
        features = None if colors is None else torch.from_numpy(colors[rows]).float()
        grid = ops.grid_subsample(torch.from_numpy(steps), cell_size * _STEPS, features)
        middle = grid.points.median(dim=0).values.numpy()  # float32 is finest around its origin
        origin = corner + middle / _STEPS
        yield Block(
            _metres(grid.points.numpy(), middle),
            None if grid.features is None else grid.features.round().byte().numpy(),
            Region(core.low - origin, core.high - origin),
            rows[inside],
            _metres(steps.compress(inside, axis=0), middle),
            origin,
        )


def finite_mask(points: np.ndarray) -> np.ndarray:
    """Which of `points` (N, 3) are finite."""
    x, y, z = points.T  # NumPy is slow along a last dimension of 3
    return np.isfinite(x) & np.isfinite(y) & np.isfinite(z)


def _metres(steps: np.ndarray, origin: np.ndarray) -> np.ndarray:
    return torch.from_numpy(steps).sub_(torch.from_numpy(origin)).div_(_STEPS).float().numpy()
