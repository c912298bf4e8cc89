"""Geometry of axis-aligned boxes `(..., 6)`: the centre, then the full size."""

import torch
from torch import Tensor

from pcdet3d.ops._dtypes import compute_dtype


def box_iou(a: Tensor, b: Tensor) -> Tensor:
    """Intersection over union `(..., P, Q)` of boxes `(..., P, 6)` and `(..., Q, 6)`.

    A box without volume, or with a non-finite value, overlaps nothing.
    """
    _check_rows(a, "a", 6)
    _check_rows(b, "b", 6)
    dtype = compute_dtype(a, b)
    a, b = (box.to(dtype).where(box.isfinite().all(-1, keepdim=True), 0) for box in (a, b))
    center_a, size_a = a.unsqueeze(-2).split(3, -1)
    center_b, size_b = b.unsqueeze(-3).split(3, -1)
    # Corners would round the sizes of boxes that lie far from the origin.
    reach = (size_a + size_b) / 2 - (center_a - center_b).abs()
    shared = _volume(reach.minimum(size_a.minimum(size_b)).clamp_min(0))
    union = (_volume(size_a) + _volume(size_b)) - shared
    return shared / union.where(shared > 0, 1)


def points_in_boxes(points: Tensor, boxes: Tensor) -> Tensor:
    """Which of `points` `(..., N, 3)` lie in each of `boxes` `(..., P, 6)`, faces included.

    Returns:
        A mask `(..., P, N)`; its `count_nonzero(-1)` counts the points in each box.
    """
    _check_rows(points, "points", 3)
    _check_rows(boxes, "boxes", 6)
    dtype = compute_dtype(points, boxes)
    points = points.to(dtype).where(points.isfinite(), torch.nan)
    center, size = boxes.to(dtype).split(3, -1)
    lows, highs = ((center + side * size).unsqueeze(-1).unbind(-2) for side in (-0.5, 0.5))
    x, y, z = points.mT.contiguous().split(1, -2)
    inside = (x >= lows[0]) & (x <= highs[0])
    for axis, values in ((1, y), (2, z)):
        inside &= values >= lows[axis]
        inside &= values <= highs[axis]
    return inside


def _volume(size: Tensor) -> Tensor:
    x, y, z = size.unbind(-1)
    return (x * y) * z


def _check_rows(tensor: Tensor, name: str, width: int) -> None:
    if tensor.dim() < 2 or tensor.shape[-1] != width:
        shape = tuple(tensor.shape)
        raise ValueError(f"{name} must have shape (..., rows, {width}), but has shape {shape}")
