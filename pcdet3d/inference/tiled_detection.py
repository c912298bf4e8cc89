"""Boxes for a scan of any size, from a detector that sees one room at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch

from pcdet3d import ops
from pcdet3d.data.scenes import floor_level
from pcdet3d.inference.blocks import Block, blocks
from pcdet3d.inference.detection import NMS_IOU, Detections
from pcdet3d.inference.tiling import FLOOR_SIDE, Region, Tile, bulk, split, storey_tiles

Detect = Callable[[np.ndarray, np.ndarray | None], Detections]

# Lengths are in metres.
_CELL_SIZE = 0.02  # evens out a scan's density, at about the spacing of ScanNet's points
_LEAST_SIDE = 6.0  # of the limit on a tile, margins included
_MARGIN = 1.5  # an object up to twice as long is whole in the tile that holds its centre
_SLACK = 0.3  # two tiles may disagree by this much on where that centre is
_LARGEST_ROOM = 5 / 3  # times that limit: a scan no longer than this is shown whole
_SMALLEST_TILE = 1000  # points; a tile with no more is not halved
_SAME_OBJECT_IOU = 0.5  # even if two tiles give it different classes


def scene_size(scenes: Iterable[np.ndarray]) -> list[float]:
    """The median length of clouds (N, 3), and their greatest height above the floor."""
    sizes = [
        (max(np.ptp(points[:, 0]), np.ptp(points[:, 1])), points[:, 2].max() - floor_level(points))
        for points in scenes
    ]
    lengths, heights = np.transpose(sizes)
    return [float(np.median(lengths)), float(heights.max())]


def detect_in_tiles(
    detect: Detect,
    points: np.ndarray,
    colors: np.ndarray | None = None,
    advance: Callable[[float], object] = lambda count: None,
    trained_on: Sequence[float] | None = None,
) -> Detections:
    """Run `detect` on each storey of overlapping tiles, and keep one box for each object.

    Args:
        detect: A `Detector`.
        points: `(N, 3)` float64, in metres with z up and walls along x and y.
        colors: `(N, 3)` uint8.
        advance: Is told about how many more of the points are done.
        trained_on: The `scene_size` of the training scenes, which tiles are cut to resemble.

    Returns:
        Detections on the CPU, best first, with float64 boxes in the frame of `points`.
    """
    length, height = trained_on or (0, np.inf)
    side = max(length, _LEAST_SIDE)
    tiles = [
        found
        for block in blocks(points, colors, _CELL_SIZE, _MARGIN)
        for found in _tile_detections(detect, block, side, height + _CELL_SIZE, advance)
    ]
    return _merge(tiles).best_first()


def _tile_detections(
    detect: Detect, block: Block, side: float, height: float, advance: Callable[[float], object]
) -> Iterator[Detections]:
    core = block.core.widened(_CELL_SIZE)  # so that it holds the cells of all its rows
    rows_per_cell = len(block.rows) / core.holds(block.points).sum()
    shift = torch.from_numpy(np.pad(block.origin, (0, 3)))
    for tile, floor in _room_sized_tiles(block.points, core, side):
        own = block.points.take(tile.rows, axis=0)
        # The network scales all by the bounds of its input, which one far point would stretch, as
        # would a ceiling if it was trained without.
        shown = bulk(own).widened(_MARGIN).between(2, floor - _SLACK, floor + height)
        cells, rows = tile.core.holds(own).sum(), tile.rows[shown.holds(own)]
        if cells and len(rows):
            found = detect(block.points[rows], None if block.colors is None else block.colors[rows])
            boxes, class_scores = (part.cpu() for part in found)
            kept = torch.from_numpy(tile.core.widened(_SLACK).holds(boxes[:, :3].numpy()))
            yield Detections(boxes[kept] + shift, class_scores[kept])
        advance(cells * rows_per_cell)


def _room_sized_tiles(
    points: np.ndarray, core: Region, side: float
) -> Iterator[tuple[Tile, float]]:
    """Tiles and their floors, which are found beforehand since a small tile may show too little."""
    low, high = bulk(points)
    if np.isinf(core).all() and (high - low)[:2].max() <= _LARGEST_ROOM * side:
        side = np.inf
    for storey, floor in storey_tiles(points, core, _MARGIN, _SMALLEST_TILE, max(side, FLOOR_SIDE)):
        yield from ((tile, floor) for tile in split(points, storey, side, _MARGIN, _SMALLEST_TILE))


def _merge(tiles: list[Detections]) -> Detections:
    """Drop each box that repeats a better one from another tile."""
    tiles = [tile for tile in tiles if len(tile.boxes)] or tiles[:1]
    kept = [torch.ones(len(tile.boxes), dtype=torch.bool) for tile in tiles]
    for a, b in _touching(tiles):
        one, other = tiles[a], tiles[b]
        limit = torch.where(one.labels[:, None] == other.labels, NMS_IOU, _SAME_OBJECT_IOU)
        same = ops.box_iou(one.boxes, other.boxes) > limit
        better = one.scores[:, None] >= other.scores
        kept[a] &= ~(same & ~better).any(dim=1)
        kept[b] &= ~(same & better).any(dim=0)
    return Detections(*(torch.cat(parts)[torch.cat(kept)] for parts in zip(*tiles, strict=True)))


def _touching(tiles: list[Detections]) -> Iterator[tuple[int, int]]:
    """The pairs of tiles whose boxes can overlap."""
    if len(tiles) < 2:
        return
    corners = [(tile.boxes[:, :3], tile.boxes[:, 3:] / 2) for tile in tiles]
    low = torch.stack([(centers - reach).amin(dim=0) for centers, reach in corners])
    high = torch.stack([(centers + reach).amax(dim=0) for centers, reach in corners])
    for b in range(len(tiles)):
        overlapping = ((low[:b] < high[b]) & (high[:b] > low[b])).all(dim=1)
        yield from ((a, b) for a in overlapping.nonzero().flatten().tolist())
