"""Boxes for a scan of any size, from a detector that sees one room at a time."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from pcdet3d import ops
from pcdet3d.inference.blocks import blocks
from pcdet3d.inference.detection import NMS_IOU, Detections
from pcdet3d.inference.tiling import Region, bulk, storey_tiles

Detect = Callable[[np.ndarray, np.ndarray | None], Detections]

# Lengths are in metres.
_CELL_SIZE = 0.02  # evens out a scan's density, at about the spacing of ScanNet's points
_TILE_SIDE = 10.0  # margins included
_MARGIN = 1.5  # an object up to twice as long is whole in the tile that holds its centre
_SLACK = 0.3  # two tiles may disagree by this much on where that centre is
_SMALLEST_TILE = 1000  # points; a tile with no more is not halved
_SAME_OBJECT_IOU = 0.5  # even if two tiles give it different classes


def detect_in_tiles(
    detect: Detect,
    points: np.ndarray,
    colors: np.ndarray | None = None,
    advance: Callable[[float], object] = lambda count: None,
) -> Detections:
    """Run `detect` on each storey of overlapping tiles, and keep one box for each object.

    Args:
        detect: A `Detector`.
        points: `(N, 3)` float64, in metres with z up and walls along x and y.
        colors: `(N, 3)` uint8.
        advance: Is told about how many more of the points are done.

    Returns:
        Detections on the CPU, best first, with float64 boxes in the frame of `points`.
    """
    return _merge(list(_tile_detections(detect, points, colors, advance))).best_first()


def _tile_detections(
    detect: Detect,
    points: np.ndarray,
    colors: np.ndarray | None,
    advance: Callable[[float], object],
) -> Iterator[Detections]:
    for block in blocks(points, colors, _CELL_SIZE, _MARGIN):
        core = block.core.widened(_CELL_SIZE)  # so that it holds the cells of all its rows
        rows_per_cell = len(block.rows) / core.holds(block.points).sum()
        for tile, floor in storey_tiles(block.points, core, _TILE_SIDE, _MARGIN, _SMALLEST_TILE):
            own = block.points.take(tile.rows, axis=0)
            if not (cells := tile.core.holds(own).sum()):
                continue
            rows = tile.rows[_without_strays(own, floor).holds(own)]
            found = detect(block.points[rows], None if block.colors is None else block.colors[rows])
            boxes, class_scores = (part.cpu() for part in found)
            kept = torch.from_numpy(tile.core.widened(_SLACK).holds(boxes[:, :3].numpy()))
            shift = torch.from_numpy(np.pad(block.origin, (0, 3)))
            yield Detections(boxes[kept] + shift, class_scores[kept])
            advance(cells * rows_per_cell)


def _without_strays(points: np.ndarray, floor: float) -> Region:
    """The network scales all by the bounds of its input, which one far point would stretch."""
    return bulk(points).widened(_MARGIN).between(2, floor - _SLACK, np.inf)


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
