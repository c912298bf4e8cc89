"""Seeded inputs for the ops, as functions and as hypothesis strategies."""

import numpy as np
import torch
from hypothesis import strategies as st

from pcdet3d.ops import Normalization

FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.int64, torch.int32]
# Both sides of the widths of vectors, warps, leaves and nodes.
SIZES = [100, 1, 2, 3, 15, 16, 17, 31, 32, 33, 64, 65, 255, 256, 257, 530]
NEIGHBORS = [3, 1, 2, 4, 5, 8, 9, 15, 16, 17, 31, 32, 33, 64, 65]
CHANNELS = [4, 1, 2, 3, 7, 8, 9, 15, 16, 17, 24, 32, 33, 64, 67, 130]
KINDS = [
    "uniform",
    "lattice",
    "duplicates",
    "identical",
    "outlier",
    "non_finite",
    "huge",
    "tiny",
    "georeferenced",
    "plane",
    "sorted",
    "nested",
]
SCANS = ["scannet", "s3dis", "lidar"]

seeds = st.integers(0, 2**31)


def seeded(seed):
    return torch.Generator().manual_seed(seed)


def randn(*shape, dtype=torch.float32, seed=0):
    return torch.randn(shape, dtype=torch.float64, generator=seeded(seed)).to(dtype)


def on_x_axis(values, device="cpu", dtype=torch.float32):
    """One cloud `(1, N, 3)` from its x coordinates."""
    return torch.tensor([[[x, 0, 0] for x in values]], dtype=dtype, device=device)


def cloud(kind, batch, size, dtype=torch.float32, seed=0):
    """Points `(batch, size, 3)`, mostly in the unit cube, with the hazard that `kind` names."""
    generator = seeded(seed)
    points, noise = torch.rand(2, batch, size, 3, dtype=torch.float64, generator=generator)
    limits = torch.finfo(dtype)
    match kind:
        case "lattice":
            points = (points * 8).floor() / 8
        case "duplicates":
            points = points.where(noise[..., :1] < 0.1, points.round())
        case "identical":
            points = torch.full_like(points, 0.25)
        case "outlier":
            points[:, size // 2 : size // 2 + 1] = limits.max**0.4
        case "non_finite":
            points[noise < 0.09] = torch.nan
            points[noise < 0.06] = torch.inf
            points[noise < 0.03] = -torch.inf
        case "huge":  # squares overflow, and so do some differences
            points = (2 * points - 1) * limits.max ** (2 * noise[..., :1]).clamp_max(1)
        case "tiny":  # squares are subnormal or zero
            points = points * limits.tiny**0.5 * 1e-3
        case "georeferenced":
            points = points + 2**-6 / limits.eps
        case "plane":
            points[..., 1] = 0.5
        case "sorted":
            points = points.sort(1, descending=True).values
        case "nested":  # ever denser towards the origin
            points = points * 1e-12 ** noise[..., :1]
        case _:
            assert kind == "uniform"
    return points.to(dtype).clone()


def random_indices(shape, num_points, empty=0.2, seed=0):
    """Indices below `num_points`, of which a share `empty` is -1."""
    generator = seeded(seed)
    indices = torch.randint(max(num_points, 1), shape, generator=generator)
    filled = torch.rand(shape, generator=generator) >= (empty if num_points else 1)
    return indices.where(filled, -1)


def real_scan(samples, name):
    """One of `SCANS`, as float32 `(1, N, 3)`."""
    if name == "scannet":
        rows = np.load(samples / "scannet/scannet_train_detection_data/scene0000_00_vert.npy")
    elif name == "s3dis":
        objects = sorted(samples.glob("s3dis/Area_6/copyRoom_1/Annotations/*.txt"))
        rows = np.concatenate([np.loadtxt(path) for path in objects])
    else:
        rows = np.fromfile(samples / "formats/kitti_004747.bin", np.float32).reshape(-1, 4)
    return torch.tensor(rows[None, :, :3], dtype=torch.float32)


@st.composite
def lengths_of(draw, points):
    batch, size, _ = points.shape
    if not draw(st.booleans()):
        return None
    lengths = st.lists(st.integers(0, size) | st.just(size), min_size=batch, max_size=batch)
    return torch.tensor(draw(lengths), dtype=draw(st.sampled_from(INTEGERS)))


@st.composite
def clouds(draw, kind):
    batch, size = draw(st.integers(1, 3)), draw(st.sampled_from(SIZES))
    return cloud(kind, batch, size, draw(st.sampled_from(FLOATS)), draw(seeds))


@st.composite
def searches(draw, kind):
    """Points, queries, and their lengths as keyword arguments."""
    points = queries = draw(clouds(kind))
    if draw(st.booleans()):
        query_kind = draw(st.sampled_from([kind, kind, "uniform", "outlier", "non_finite"]))
        size = draw(st.sampled_from([40, 1, 2, 17, 130, 300]))
        queries = cloud(query_kind, len(points), size, points.dtype, draw(seeds))
    lengths = {"lengths": draw(lengths_of(points)), "query_lengths": draw(lengths_of(queries))}
    return points, queries, lengths


@st.composite
def gathers(draw, dtype):
    """Features `(B, N, C)` and indices `(B, M, K)` into them."""
    batch, seed = draw(st.integers(1, 3)), draw(seeds)
    size, rows = (draw(st.sampled_from([20, 1, 2, 33, 70])) for _ in range(2))
    features = randn(batch, size, draw(st.sampled_from(CHANNELS)), dtype=dtype, seed=seed)
    shape = batch, rows, draw(st.sampled_from([3, 1, 2, 5, 16, 17, 33]))
    indices = random_indices(shape, size, draw(st.sampled_from([0.2, 0, 0.9])), seed + 1)
    return features, indices.to(draw(st.sampled_from(INTEGERS)))


def normalization(channels, dtype=torch.float32, **settings):
    """Random parameters, which require gradients, and random running statistics."""
    weight, bias, mean, deviation = (randn(channels, dtype=dtype, seed=seed) for seed in range(4))
    parameters = weight.requires_grad_(), bias.requires_grad_()
    return Normalization(*parameters, mean, deviation.square() + 0.5, **settings)


def random_boxes(batch, count, dtype=torch.float32, kind="uniform", seed=0):
    """Boxes `(batch, count, 6)` whose centres and sizes are both clouds of that kind."""
    return torch.cat([cloud(kind, batch, count, dtype, seed + part) for part in range(2)], 2)
