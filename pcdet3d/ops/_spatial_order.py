import torch
from torch import Tensor

from pcdet3d.ops._library import native

_spatial_order = native.spatial_order.default


def spatial_order(points: Tensor) -> Tensor:
    """A permutation `(B, N)` of `points` `(B, N, 3)` that keeps nearby points together.

    Gathers over neighbours run faster on points in this order. It is repeatable, but CPU and CUDA
    may choose different ones. Non-finite points come last.
    """
    return _spatial_order(points)


@torch.library.register_fake(_spatial_order)
def _fake(points: Tensor) -> Tensor:
    return points.new_empty(points.shape[:2], dtype=torch.int64)
