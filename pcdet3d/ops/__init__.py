"""Exact point-cloud ops for CPU and CUDA.

Points are `(B, N, 3)` and features `(B, N, C)`. Index -1 marks an empty slot. docs/ops.md has the
conventions, and `pcdet3d.ops.reference` the same ops in plain torch.
"""

from pcdet3d.ops._ball_query import Ball, ball_query
from pcdet3d.ops._batch_norm import batch_norm
from pcdet3d.ops._boxes import box_iou, points_in_boxes
from pcdet3d.ops._edge_attention import edge_attention
from pcdet3d.ops._edge_terms import edge_terms
from pcdet3d.ops._furthest_point_sample import furthest_point_sample
from pcdet3d.ops._grid_subsample import Subsampled, grid_subsample
from pcdet3d.ops._group import group
from pcdet3d.ops._invert_indices import Inverse, invert_indices
from pcdet3d.ops._knn import Neighbors, knn, three_nn
from pcdet3d.ops._neighbor_max import neighbor_max
from pcdet3d.ops._nms import nms
from pcdet3d.ops._normalization import Normalization
from pcdet3d.ops._spatial_order import spatial_order
from pcdet3d.ops._three_interpolate import three_interpolate

__all__ = [
    "Ball",
    "Inverse",
    "Neighbors",
    "Normalization",
    "Subsampled",
    "ball_query",
    "batch_norm",
    "box_iou",
    "edge_attention",
    "edge_terms",
    "furthest_point_sample",
    "grid_subsample",
    "group",
    "invert_indices",
    "knn",
    "neighbor_max",
    "nms",
    "points_in_boxes",
    "spatial_order",
    "three_interpolate",
    "three_nn",
]
