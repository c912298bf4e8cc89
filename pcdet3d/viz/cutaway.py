"""Finding what hides the inside of a building: its ceilings, and the walls that face the viewer.

Points are `(N, 3)`, with z up and the walls along x and y. The viewer stands towards -x and -y.
Lengths are fractions of a storey's height, so the units do not matter, and labels play no part,
so a poor prediction is opened up as well as a good one.
"""

from itertools import pairwise

import numpy as np

_FEWEST_POINTS = 2000  # fewer neither hide anything nor show a structure
_LEVELS = 200
_CELLS_PER_HEIGHT = 30  # 10 cm in a room of 3 m
_BANDS = 8
_STUB = 0.05  # of a wall stays, to show the floor plan


def storey_borders(points: np.ndarray) -> np.ndarray:
    """The heights `(S - 1,)` that separate S storeys, in rising order.

    Points crowd at the heights of floors, table tops and ceilings. A storey shows as a tall gap
    between such slabs, with walls in it.
    """
    if len(points) < _FEWEST_POINTS or not np.ptp(points[:, 2]):
        return np.empty(0)
    counts, heights = np.histogram(points[:, 2], _LEVELS)
    usual = np.median(counts[counts > 0])
    slabs = np.flatnonzero(counts > max(0.1 * counts.max(), 3 * usual))
    gaps = [(a, b) for a, b in pairwise(slabs) if b - a > 4 and np.median(counts[a:b]) > usual / 4]
    tallest = max((b - a for a, b in gaps), default=0)
    gaps = [(a, b) for a, b in gaps if b - a > 0.6 * tallest]
    if len(gaps) < 2:
        return np.empty(0)
    cells, _ = _plan(points, np.ptp(heights) / 20)

    def footprint(level: np.integer) -> np.ndarray:
        is_level = (points[:, 2] >= heights[level]) & (points[:, 2] <= heights[level + 1])
        return np.unique(cells[is_level])

    borders = []
    for (_, ceiling), (furniture, next_ceiling) in pairwise(gaps):
        between = counts[ceiling : furniture + 1]
        if len(void := np.flatnonzero(between < usual / 4)):
            borders.append(heights[ceiling + void[-1]])
            continue
        # With no void, these may be two ceilings of one storey. Those would lie side by side.
        below, above = footprint(ceiling + between.argmax()), footprint(next_ceiling)
        if np.isin(above, below).mean() > 0.6:
            borders.append(heights[ceiling + between.argmax()])
    return np.array(borders)


def in_the_way(points: np.ndarray) -> np.ndarray:
    """Which points `(N,)` of one storey belong to its ceiling or to a wall that hides its floor."""
    hidden = np.zeros(len(points), bool)
    if len(points) < _FEWEST_POINTS:
        return hidden
    floor, top = np.percentile(points[:, 2], [1, 99])
    if floor == top:
        return hidden
    points = (points - np.array([0, 0, floor], np.float32)) / np.float32(top - floor)
    height = _below_ceiling(points)
    hidden = points[:, 2] > height
    hidden[~hidden] = _near_walls(points.compress(~hidden, axis=0), inner_too=height < np.inf)
    # A cut that leaves next to nothing was not made in a room.
    return hidden if hidden.mean() < 0.9 else np.zeros_like(hidden)


def _below_ceiling(points: np.ndarray) -> float:
    """A height that clears the ceiling and its lamps; infinite where the scan is open above."""
    cells, _ = _plan(points, 2 / _CELLS_PER_HEIGHT)
    tops = np.full(cells.max() + 1, -np.inf, np.float32)
    np.maximum.at(tops, cells, points[:, 2])
    tops = tops[np.isfinite(tops)]
    roofed = tops[tops > 0.5]
    return 0.88 * np.percentile(roofed, 15) if len(roofed) > 0.5 * len(tops) else np.inf


def _near_walls(points: np.ndarray, inner_too: bool) -> np.ndarray:
    """Without a ceiling to measure by, what looks like an inner wall may be furniture."""
    heights = points[:, 2] / min(points[:, 2].max(initial=1e-6), 1)
    cells, shape = _plan(points, 1 / _CELLS_PER_HEIGHT)
    filled = np.zeros((_BANDS, *shape), bool)
    filled.reshape(_BANDS, -1)[(heights * _BANDS).clip(0, _BANDS - 1).astype(int), cells] = True
    nearby = _widened(filled)
    is_wall = (nearby.sum(axis=0) >= _BANDS - 3) & nearby[-2:].any(axis=0)
    is_open = filled[: _BANDS // 2].any(axis=0) & ~is_wall
    behind, before = np.zeros((2, *shape), np.uint8)
    for step in range(5, 20):  # nearer than that may lie the recess of a door or a window
        for x, y in ((step, step), (step, step // 2), (step // 2, step)):
            behind[:-x, :-y] += is_open[x:, y:]
            before[x:, y:] += is_open[:-x, :-y]
    hides = _widened((behind >= 3) & (inner_too | (before < 3))).ravel()[cells]
    # Lamps and beams go without taking the furniture below them along.
    return hides & (heights > np.where(is_wall.ravel()[cells], _STUB, 0.7))


def _plan(points: np.ndarray, cell_size: float) -> tuple[np.ndarray, tuple[int, int]]:
    """Each point's flat index `(N,)` in a grid seen from above, and that grid's shape."""
    x, y = (points[:, axis] - points[:, axis].min() for axis in (0, 1))
    sparse = np.sqrt(4 * x.max() * y.max() / len(points))  # keeps about four points to a cell
    cell_size = max(cell_size, sparse, x.max() / 2000, y.max() / 2000)
    rows, columns = (x / cell_size).astype(int), (y / cell_size).astype(int)
    shape = rows.max() + 1, columns.max() + 1
    return rows * shape[1] + columns, shape


def _widened(mask: np.ndarray) -> np.ndarray:
    """`mask` `(..., X, Y)`, grown by one cell to each side."""
    mask = mask.copy()
    for view in (mask, mask.swapaxes(-1, -2)):
        view[..., 1:] |= view[..., :-1]
        view[..., :-1] |= view[..., 1:]
    return mask
