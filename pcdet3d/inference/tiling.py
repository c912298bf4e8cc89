"""Cutting a building into overlapping pieces, each of which is like a room with one floor."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pcdet3d.inference.storeys import find_storeys

FLOOR_SIDE = 14.0  # metres over which a floor counts as level, margins included
_STRAY_SHARE = 0.005  # at each end of each axis
_PROBES = 50_000  # points that are enough to tell where a cloud lies


class Region(NamedTuple):
    """An axis-aligned part of space, whose sides may lie at infinity."""

    low: np.ndarray  # (3,) included
    high: np.ndarray  # (3,) not included

    def holds(self, points: np.ndarray) -> np.ndarray:
        """A mask (N,) of the `points` (N, 3) that are inside."""
        inside = np.ones(len(points), bool)
        for values, low, high in zip(points.T, self.low, self.high, strict=True):
            inside &= (values >= low) & (values < high)
        return inside

    def widened(self, margin: float) -> "Region":
        return Region(self.low - margin, self.high + margin)

    def between(self, axis: int, low: float, high: float) -> "Region":
        """The part from `low` to `high` along `axis`."""
        chosen = np.arange(3) == axis
        return Region(
            np.maximum(self.low, np.where(chosen, low, -np.inf)),
            np.minimum(self.high, np.where(chosen, high, np.inf)),
        )


EVERYWHERE = Region(np.full(3, -np.inf), np.full(3, np.inf))


class Tile(NamedTuple):
    """A piece of a cloud. Cores do not overlap, and together they hold every point."""

    rows: np.ndarray  # (n,) ascending: the points in the core, and those in a margin around it
    core: Region


def bulk(points: np.ndarray, rows: np.ndarray | None = None) -> Region:
    """The bounds of finite `points` (N, 3), or of their `rows`, without the few outermost."""
    step = -(-len(points if rows is None else rows) // _PROBES)
    probes = points[::step] if rows is None else points[rows[::step]]
    return Region(*np.quantile(probes, [_STRAY_SHARE, 1 - _STRAY_SHARE], axis=0, method="nearest"))


def split(
    points: np.ndarray, tile: Tile, side: float, margin: float, enough: int = 0
) -> Iterator[Tile]:
    """Halve a tile along x or y until each part is at most `side` long or has `enough` points.

    `side` includes the margins, and must be well above twice `margin`.
    """
    if not len(tile.rows):
        return
    low, high = bulk(points, tile.rows)
    axis = int((high - low)[:2].argmax())
    if high[axis] - low[axis] <= side or len(tile.rows) <= enough:
        yield tile
        return
    middle = (float(low[axis]) + float(high[axis])) / 2
    values = points[:, axis][tile.rows]
    halves = [
        Tile(tile.rows[values >= middle - margin], tile.core.between(axis, middle, np.inf)),
        Tile(tile.rows[values < middle + margin], tile.core.between(axis, -np.inf, middle)),
    ]
    del values, tile  # or each level of the recursion would hold on to its share of the scan
    while halves:
        yield from split(points, halves.pop(), side, margin, enough)


def storey_tiles(
    points: np.ndarray, core: Region, margin: float, enough: int, side: float = FLOOR_SIDE
) -> Iterator[tuple[Tile, float]]:
    """The tiles of `split` within `core`, each cut into storeys, with the heights of the floors.

    Args:
        points: (M, 3), finite, in metres, with z up and about evenly dense.
    """
    for rows, region in split(points, Tile(np.arange(len(points)), core), side, margin, enough):
        own = points.take(rows, axis=0)
        for bottom, top, floor in find_storeys(own):
            within = rows[EVERYWHERE.between(2, bottom, top).holds(own)]
            yield Tile(within, region.between(2, bottom, top)), floor
