"""Finding the floors of a building, since the networks read height above the floor."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pcdet3d.data.rooms import floor_height

# Lengths are in metres.
_COLUMN = 0.25  # the side of the upright columns in which headroom is measured
_SURFACE = 0.15  # the thickness of a scanned surface
_HEADROOM = 1.9
# These two are shares of the points of the largest level surface.
_LARGE = 0.25
_LEAST_FREE = 0.05  # the part of a cluttered floor that has headroom
_LEAST_UPWARD = 0.7  # room above a floor, over the room beneath it
_MOST_BENEATH = 0.15  # the share of all points that may lie beneath a ground floor
_MOST_PASSING = 0.3  # the share of the headroom that may reach through a floor without a ceiling


class Storey(NamedTuple):
    """The heights from `bottom` up to `top`, of which the outermost are infinite."""

    bottom: float
    top: float
    floor: float


def find_storeys(points: np.ndarray) -> list[Storey]:
    """The storeys of `points` (M, 3), lowest first: at least one, and none of them empty.

    The ground floor is the lowest large level surface. An upper one also has room to stand on it,
    which tells it from the ceiling just beneath; tables are too near a floor to count as another.
    """
    heights = np.sort(points[:, 2].astype(np.float64))
    sizes = _level_sizes(heights)
    lowest = np.argmax(sizes >= _LARGE * sizes.max())
    ground = heights[lowest] if lowest <= _MOST_BENEATH * len(heights) else heights[0]
    floors, bottoms = [floor_height(heights[heights >= ground - _SURFACE])], [-np.inf]
    if heights[-1] - floors[0] > 1.5 * _HEADROOM:
        for level in _standing_levels(points.astype(np.float64), sizes.max()):
            if level > floors[-1] + _HEADROOM:
                bottoms.append(level - _SURFACE / 2)
                floors.append(
                    floor_height(heights[(heights >= bottoms[-1]) & (heights < level + 3)])
                )
    spans = pairwise([*bottoms, np.inf])
    return [Storey(*span, floor) for span, floor in zip(spans, floors, strict=True)]


def _standing_levels(points: np.ndarray, largest: int) -> list[float]:
    """The heights of the large level surfaces that one could stand on, ascending."""
    heights, overhead = _look_up(points)
    free = overhead - heights >= _HEADROOM
    covered = free & np.isfinite(overhead)
    depths, underneath = _look_up(points * [1, 1, -1])
    hanging = -depths[np.isfinite(underneath) & (underneath - depths >= _HEADROOM)]

    def is_ceiling(level: float) -> bool:
        """Holes in the floor above give it some headroom too, but walls and more room lie below."""
        has_walls = _count_at(level - 2 * _SURFACE, heights) >= _LEAST_FREE * largest
        upward, downward = _count_at(level, heights[free]), _count_at(level, hanging)
        return has_walls and upward < _LEAST_UPWARD * downward

    def is_open_floor(level: float) -> bool:
        """Whether walls stand on it, and it is not a low ceiling beside a high room."""
        passing = covered & (heights < level) & (overhead > level + 2 * _SURFACE)
        has_walls = np.count_nonzero(heights > level + _HEADROOM / 2) >= _LARGE * largest
        return bool(has_walls and passing.sum() <= _MOST_PASSING * covered.sum())

    levels = _levels(heights[covered], _LEAST_FREE * largest)
    levels += filter(is_open_floor, _levels(heights[free], _LARGE * largest))
    large = (level for level in levels if _count_at(level, heights) >= _LARGE * largest)
    return sorted(level for level in large if not is_ceiling(level))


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


def _levels(heights: np.ndarray, least: float) -> list[float]:
    """The heights, ascending, at which at least `least` of `heights` lie within one surface."""
    heights = np.sort(heights)
    sizes = _level_sizes(heights)
    starts = np.flatnonzero(sizes >= least)
    runs = np.split(starts, np.flatnonzero(np.diff(heights[starts]) > _SURFACE) + 1)
    peaks = (run[sizes[run].argmax()] for run in runs if len(run))
    return [float(heights[peak + sizes[peak] // 2]) for peak in peaks]


def _count_at(level: float, heights: np.ndarray) -> int:
    return int(np.count_nonzero(np.abs(heights - level) <= _SURFACE / 2))
