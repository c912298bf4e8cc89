"""Furthest point sampling, grid subsampling and spatial ordering."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from benchmarks.ops.contest import OURS, Attempt, Op, sample_count, spread
from benchmarks.ops.interop import flat_offsets, from_open3d, open3d_cloud
from pcdet3d import ops

CELL_SIZE = 1 / 16  # a power of two, so that every library draws the same cell borders


class Sampling(NamedTuple):
    points: Tensor
    num_samples: int

    def picked(self, indices: Any) -> Tensor:
        """The coordinates `(B, M, 3)` at `indices` `(B, M)`."""
        indices = torch.as_tensor(indices, device=self.points.device).long()
        return self.points.take_along_dim(indices[..., None], 1)

    def tree_heights(self) -> list[int]:
        """The heights of a bucket tree, around the best one and starting there."""
        levels = int(math.log2(self.points.shape[1]))
        return [h for step in (-1, 0, -2, 1, -3) if 1 <= (h := levels // 2 + step) <= levels]


def _fps(inputs: Sampling) -> Iterator[Attempt]:
    yield Attempt("", partial(ops.furthest_point_sample, *inputs), inputs.picked)


def _fps_fpsample(inputs: Sampling) -> Iterator[Attempt]:
    import fpsample

    clouds = list(inputs.points.numpy())

    def sample(method: Any, *setting: int) -> list[np.ndarray]:
        return [method(cloud, inputs.num_samples, *setting, start_idx=0) for cloud in clouds]

    def read(picks: list[np.ndarray]) -> Tensor:
        return inputs.picked(np.array(picks, dtype=np.int64))

    for height in inputs.tree_heights():
        call = partial(sample, fpsample.bucket_fps_kdline_sampling, height)
        yield Attempt(f"kd-line, height {height}", call, read)
    if inputs.points.shape[1] < 1000:
        yield Attempt("plain", partial(sample, fpsample.fps_sampling), read)


def _fps_quickfps(inputs: Sampling) -> Iterator[Attempt]:
    import torch_quickfps

    for height in inputs.tree_heights():
        call = partial(torch_quickfps.sample_idx, *inputs, h=height, start_idx=0)
        yield Attempt(f"height {height}", call, inputs.picked)
    if inputs.points.is_cuda:
        call = partial(torch_quickfps.sample_idx_baseline, *inputs, start_idx=0)
        yield Attempt("plain", call, inputs.picked)


def _fps_torch_fps(inputs: Sampling) -> Iterator[Attempt]:
    from torch_fps import farthest_point_sampling

    points, count = inputs
    valid = torch.ones_like(points[..., 0], dtype=torch.bool)
    options = {"random_start": False, "validate": False, "assume_finite": True}
    sample = partial(farthest_point_sampling, points, valid, **options)
    sample(1)  # compiles its kernels
    yield Attempt("", partial(sample, count), inputs.picked)


def _fps_open3d(inputs: Sampling) -> Iterator[Attempt]:
    clouds = [open3d_cloud(cloud) for cloud in inputs.points]
    if inputs.points.is_cpu:
        legacy = [cloud.to_legacy() for cloud in clouds]
        yield Attempt(
            "legacy API",
            lambda: [cloud.farthest_point_down_sample(inputs.num_samples) for cloud in legacy],
            lambda results: torch.tensor(np.array([r.points for r in results], np.float32)),
        )
    yield Attempt(
        "tensor API",
        lambda: [cloud.farthest_point_down_sample(inputs.num_samples) for cloud in clouds],
        lambda results: torch.stack([from_open3d(r.point.positions) for r in results]),
    )


def _fps_torch_cluster(inputs: Sampling) -> Iterator[Attempt]:
    from torch_cluster import fps

    points, count = inputs
    flat = points.flatten(0, 1)
    ratio = points.new_tensor((count - 0.5) / points.shape[1])  # it rounds up
    call = partial(fps, flat, ratio=ratio, random_start=False, ptr=flat_offsets(points))
    yield Attempt("", call, lambda picks: flat[picks].view(len(points), -1, 3))


def _fps_torch(inputs: Sampling) -> Iterator[Attempt]:
    axes = inputs.points.mT.contiguous()

    def sample() -> Tensor:
        nearest = torch.full_like(axes[:, 0], torch.inf)
        picks = [torch.zeros_like(nearest[:, :1], dtype=torch.int64)]
        for _ in range(inputs.num_samples - 1):
            offsets = axes - axes.gather(2, picks[-1][:, None].expand(-1, 3, -1))
            torch.minimum(nearest, offsets.square_().sum(1), out=nearest)
            picks.append(nearest.max(1, keepdim=True).indices)
        return torch.cat(picks, 1)

    yield Attempt("", sample, inputs.picked)


def _is_furthest_sample(inputs: Sampling, picked: Tensor) -> bool:
    """Whatever the start and the ties, no point is further from the picks than two picks are apart.

    One tie changes every later pick, so the indices themselves cannot be compared.
    """
    if picked.shape[1] != inputs.num_samples:
        return False
    if inputs.num_samples == 1:
        return True
    separation = ops.knn(picked, picked, 2).distances[..., 1].amin(1)
    coverage = ops.knn(picked, spread(inputs.points, 100_000), 1).distances.amax((1, 2))
    return bool((coverage <= separation * (1 + 1e-5)).all())


def _grid(points: Tensor) -> Iterator[Attempt]:
    clouds = points.unbind()
    yield Attempt("", lambda: [ops.grid_subsample(cloud, CELL_SIZE).points for cloud in clouds])


def _grid_open3d(points: Tensor) -> Iterator[Attempt]:
    if points.is_cpu:
        # This API starts its grid half a cell below the lowest point: one more point aligns it.
        corner = points.new_full((1, 3), -1.5 * CELL_SIZE)
        legacy = [open3d_cloud(torch.cat([cloud, corner])).to_legacy() for cloud in points]

        def without_corner(results: list[Any]) -> list[Tensor]:
            means = (torch.from_numpy(np.array(r.points, np.float32)) for r in results)
            return [mean[mean[:, 0] >= 0] for mean in means]

        yield Attempt(
            "legacy API", lambda: [c.voxel_down_sample(CELL_SIZE) for c in legacy], without_corner
        )
    clouds = [open3d_cloud(cloud) for cloud in points]
    yield Attempt(
        "tensor API",
        lambda: [cloud.voxel_down_sample(CELL_SIZE) for cloud in clouds],
        lambda results: [from_open3d(r.point.positions) for r in results],
    )


def _grid_torch(points: Tensor) -> Iterator[Attempt]:
    def subsample(cloud: Tensor) -> Tensor:
        x, y, z = (cloud / CELL_SIZE).long().unbind(1)
        _, cells, sizes = (x << 42 | y << 21 | z).unique(return_inverse=True, return_counts=True)
        return cloud.new_zeros(len(sizes), 3).index_add_(0, cells, cloud) / sizes[:, None]

    yield Attempt("", lambda: [subsample(cloud) for cloud in points])


def _same_cells(points: Tensor, results: list[Tensor]) -> bool:
    """The same means in any order, to within the rounding of float32 sums."""
    for cloud, means in zip(points, results, strict=True):
        expected = ops.grid_subsample(cloud, CELL_SIZE).points
        if len(means) != len(expected):
            return False
        errors = ops.knn(means[None], spread(expected[None], 100_000), 1).distances
        if errors.quantile(0.99) > CELL_SIZE / 100:
            return False
    return True


def _order(points: Tensor) -> Iterator[Attempt]:
    yield Attempt("", partial(ops.spatial_order, points))


def _order_torch(points: Tensor) -> Iterator[Attempt]:
    steps = torch.arange(1024, device=points.device, dtype=torch.int32)
    interleaved = torch.stack([(steps >> bit & 1) << 3 * bit for bit in range(10)]).sum(0).int()

    def order() -> Tensor:
        shifted = points - points.amin(1, keepdim=True)
        cells = (shifted * (1023 / shifted.amax((1, 2), keepdim=True))).int()
        x, y, z = interleaved[cells].unbind(-1)
        return torch.stack([codes.argsort() for codes in x << 2 | y << 1 | z])

    yield Attempt("Morton codes", order)


def _is_permutation(points: Tensor, order: Tensor) -> bool:
    """Any order that keeps nearby points together will do, so there is no one right answer."""
    return bool((order.sort().values == torch.arange(points.shape[1], device=order.device)).all())


OPS = {
    "fps": Op(
        lambda case: f"{case.size:,} -> {sample_count(case):,}",
        lambda case, points: Sampling(points, sample_count(case)),
        {
            OURS: _fps,
            "fpsample": _fps_fpsample,
            "torch-quickfps": _fps_quickfps,
            "torch-fps": _fps_torch_fps,
            "open3d": _fps_open3d,
            "torch-cluster": _fps_torch_cluster,
            "torch": _fps_torch,
        },
        _is_furthest_sample,
        brute_force=("torch-fps", "open3d", "torch-cluster", "torch"),
        pairs=lambda case: case.size * sample_count(case),
    ),
    "grid_subsample": Op(
        lambda case: f"{case.size:,}, cell {CELL_SIZE}",
        lambda case, points: points - points.amin(1, keepdim=True),
        {OURS: _grid, "torch": _grid_torch, "open3d": _grid_open3d},
        _same_cells,
    ),
    "spatial_order": Op(
        lambda case: f"{case.size:,}",
        lambda case, points: points,
        {OURS: _order, "torch": _order_torch},
        _is_permutation,
    ),
}
