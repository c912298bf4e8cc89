"""Finding the floors of a building, since the networks read height above the floor."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

# Lengths are in metres.
_COLUMN = 0.25  # the side of the upright columns in which headroom is measured
_SURFACE = 0.15  # the thickness of a scanned surface
_HEADROOM = 1.5  # more than lies between a ceiling and the tables of the next storey
_LOWEST_STOREY = 2.0
_LEAST_FLOOR = 0.2  # of the largest level surface
_MOST_BENEATH = 0.15  # the share of the points that may lie beneath a ground floor
_LEAST_ABOVE = 0.15  # the share that must lie above an upper floor which has no ceiling
_MOST_PASSING = 0.05  # the share of the headroom that may reach through such a floor


class Storey(NamedTuple):
    """The heights from `bottom` up to `top`, of which the outermost are infinite."""

    bottom: float
    top: float
    floor: float


def find_storeys(points: np.ndarray) -> list[Storey]:
    """The storeys of `points` (M, 3), lowest first: at least one, and none of them empty.

    A floor is a large level surface with room to stand on it. That tells it from the ceiling just
    beneath, and tables are too near the floor to count as another.
    """
    heights, overhead = _look_up(points.astype(np.float64))
    free = overhead - heights >= _HEADROOM
    covered = free & np.isfinite(overhead)
    least = _LEAST_FLOOR * _level_sizes(np.sort(heights)).max()

    def is_open_floor(level: float) -> bool:
        """Whether this is no ceiling: much stands on it, and no higher room lies beside it."""
        above = level + 2 * _SURFACE
        passing = (heights[covered] < level) & (overhead[covered] > above)
        return (heights > above).mean() >= _LEAST_ABOVE and passing.mean() <= _MOST_PASSING

    surfaces = _large_levels(heights[free], least)
    ground = -np.inf
    if surfaces and (heights < surfaces[0] - _SURFACE).mean() <= _MOST_BENEATH:
        ground = surfaces[0]
    floors, bottoms = [_floor_height(heights[heights >= ground - _SURFACE])], [-np.inf]
    upper = _large_levels(heights[covered], least)
    if upper:
        upper += [s for s in surfaces if s > upper[-1] + _LOWEST_STOREY and is_open_floor(s)]
    for level in upper:
        if level >= floors[-1] + _LOWEST_STOREY:
            bottoms.append(level - _SURFACE / 2)
            floors.append(_floor_height(heights[(heights >= bottoms[-1]) & (heights < level + 3)]))
    spans = pairwise([*bottoms, np.inf])
    return [Storey(*span, floor) for span, floor in zip(spans, floors, strict=True)]


def _look_up(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points' heights (M,) in a new order, and that of the next surface above, or infinity."""
    x, y = (np.floor((axis - axis.min()) / _COLUMN) for axis in points.T[:2])
    heights = points[:, 2]
    # One sorted axis, along which the columns follow each other with a gap between them.
    column = x * (y.max() + 1) + y
    keys = column * (np.ptp(heights) + 1) + heights
    order = keys.argsort()
    keys, column, heights = keys[order], column[order], heights[order]
    above = keys.searchsorted(keys + _SURFACE)
    same_column = np.append(column, -1)[above] == column
    return heights, np.where(same_column, heights.take(above, mode="clip"), np.inf)


def _level_sizes(heights: np.ndarray) -> np.ndarray:
    """For each of the sorted `heights`, how many lie within one surface from there upwards."""
    return heights.searchsorted(heights + _SURFACE) - np.arange(len(heights))


def _large_levels(heights: np.ndarray, least: float) -> list[float]:
    """The heights, ascending, at which at least `least` of `heights` lie within one surface."""
    heights = np.sort(heights)
    sizes = _level_sizes(heights)
    starts = np.flatnonzero(sizes >= least)
    runs = np.split(starts, np.flatnonzero(np.diff(heights[starts]) > _SURFACE) + 1)
    peaks = (run[sizes[run].argmax()] for run in runs if len(run))
    return [float(heights[peak + sizes[peak] // 2]) for peak in peaks]


def _floor_height(heights: np.ndarray) -> float:
    return float(np.percentile(heights, 1))  # as training measures a room's
