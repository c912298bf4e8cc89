"""Hands tensors to the peers in the form they like best, outside the timed call."""

from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack, to_dlpack


def to_open3d(tensor: Tensor) -> Any:
    import open3d

    open3d.utility.set_max_threads(torch.get_num_threads())
    return open3d.core.Tensor.from_dlpack(to_dlpack(tensor))


def from_open3d(tensor: Any) -> Tensor:
    return from_dlpack(tensor.to_dlpack())


def open3d_cloud(points: Tensor) -> Any:
    """`points` `(N, 3)` in Open3D's tensor API."""
    import open3d

    return open3d.t.geometry.PointCloud(to_open3d(points))


def flat_offsets(points: Tensor) -> Tensor:
    """`(B + 1,)`: where each cloud of `(B, N, ...)` starts once the batch is flattened."""
    return torch.arange(len(points) + 1, device=points.device) * points.shape[1]
