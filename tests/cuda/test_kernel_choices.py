"""Both sides of every size at which the CUDA side picks another kernel or takes another step."""

import pytest
import torch

from pcdet3d import ops
from tests.ops.clouds import FLOATS, cloud, normalization, randn, random_boxes, random_indices
from tests.ops.compare import assert_matches_reference, assert_same, sum_tolerance

F32, F64 = torch.float32, torch.float64


def around(*limits):
    return [limit + step for limit in limits for step in (0, 1)]


def shortened(size):
    return torch.tensor([size, size // 2])


# Few points a thread, many points a thread, buckets, two levels of buckets, larger buckets.
@pytest.mark.parametrize(
    ("size", "dtype"),
    [
        *((size, F32) for size in around(2048, 8192, 65_536)),
        *((size, F64) for size in around(2048, 4096, 65_536)),
        *(pytest.param(size, F32, marks=pytest.mark.large) for size in around(2**21)),
    ],
)
def test_sampling(device, size, dtype):
    points = torch.cat([cloud(kind, 1, size, dtype) for kind in ("outlier", "non_finite")])
    points[:, -1] = -9  # the last point has to be picked
    assert_matches_reference(
        "furthest_point_sample", device, points, 40, lengths=shortened(size), start=size - 3
    )


@pytest.mark.parametrize("size", [5000, 9000, 70_000])
@pytest.mark.parametrize("kind", ["lattice", "duplicates", "identical", "huge", "tiny", "nested"])
def test_sampling_with_ties(device, size, kind):
    assert_matches_reference("furthest_point_sample", device, cloud(kind, 1, size), 100)


@pytest.mark.parametrize("size", [5000, 9000, 70_000])
def test_sampling_runs_out_of_points(device, size):
    points, lengths = cloud("lattice", 2, size), torch.tensor([150, 0])
    assert_matches_reference("furthest_point_sample", device, points, 200, lengths=lengths)


# Past 1,024 and 2,048 points the sort gains a pass; past 1,024, 32,768 and 2^20 the tree a level.
@pytest.mark.parametrize(
    "size",
    [
        *around(1024, 2048, 32_768),
        *(pytest.param(n, marks=pytest.mark.large) for n in around(2**20)),
    ],
)
@pytest.mark.parametrize("dtype", [F32, F64])
def test_the_index(device, size, dtype):
    points = torch.cat([cloud(kind, 1, size, dtype) - 0.5 for kind in ("uniform", "lattice")])
    points[0, -1] = 9  # alone in the last leaf
    queries = torch.cat([points[:, -5:], cloud("outlier", 2, 10, dtype)], 1)
    assert_matches_reference("knn", device, points, queries, 5, lengths=shortened(size))
    order = ops.spatial_order(points.to(device))
    assert_same(order.sort().values, torch.arange(size).expand(2, -1))


# A walk finds 32 neighbours.
@pytest.mark.parametrize("k", around(32, 64))
@pytest.mark.parametrize("kind", ["uniform", "duplicates", "huge"])
def test_neighbor_counts(device, kind, k):
    points = cloud(kind, 1, 1500)
    assert_matches_reference("knn", device, points, points[:, :20], k)


# A scan up to 4,096 points, or up to k * k / 4.
@pytest.mark.parametrize(
    ("size", "k"),
    [*((size, k) for size in around(4096) for k in around(32)), (4900, 140), (4901, 140)],
)
@pytest.mark.parametrize("kind", ["uniform", "lattice", "non_finite", "identical"])
@pytest.mark.parametrize("dtype", [F32, F64])
def test_ball_query(device, size, k, kind, dtype):
    points = cloud(kind, 2, size, dtype)
    for radius in (0, 0.125, 9):
        arguments = points, points[:, -4:], radius, k
        assert_matches_reference("ball_query", device, *arguments, lengths=shortened(size))


@pytest.mark.parametrize("row_bytes", [1, 2, 3, 4, 6, 8, 12, 16, 24, 32])
@pytest.mark.parametrize("slots", around(1, 512))
def test_word_sizes(device, row_bytes, slots):
    features = (randn(2, 9, row_bytes) * 30).to(torch.int8)
    assert_matches_reference("group", device, features, random_indices((2, slots), 9))


def lists_of(sizes):
    """Indices `(2, M, 2)` that name point n `sizes[n + 1]` times; `sizes[0]` slots are empty."""
    indices = torch.arange(-1, len(sizes) - 1).repeat_interleave(torch.tensor(sizes))
    return torch.stack([indices, indices[randn(len(indices)).argsort()]]).view(2, -1, 2)


# Lists that hold no whole chunk of 64 slots, exactly one, and several between a head and a tail.
LISTS = [[0, 64, 63, 65, 0, 1, 126, 129, 200], [70, 58, 64, 128], [128, 0], [0, 70_000]]


@pytest.mark.parametrize("sizes", LISTS)
@pytest.mark.parametrize("channels", [3, 8])
@pytest.mark.parametrize("dtype", FLOATS)
def test_long_lists(device, sizes, channels, dtype):
    indices, tolerance = lists_of(sizes), 5 * sum_tolerance(dtype)
    features = randn(2, len(sizes), channels, dtype=dtype).requires_grad_()
    weights = randn(*indices.shape, dtype=dtype).requires_grad_()
    for name, *arguments in ("neighbor_max",), ("three_interpolate", weights):
        assert_matches_reference(name, device, features, indices, *arguments, tolerance=tolerance)


def assert_attention_matches(device, indices, channels, dtype):
    terms = randn(*indices.shape[:2], 2, channels, dtype=dtype).requires_grad_()
    neighbors = ops.Neighbors(randn(*indices.shape, dtype=dtype, seed=1).abs(), indices)
    weights = [randn(channels, dtype=dtype, seed=seed).div(8).requires_grad_() for seed in (2, 3)]
    norm = normalization(channels, dtype, training=True, negative_slope=0.2)
    arguments = terms, neighbors, *weights, norm
    assert_matches_reference("edge_attention", device, *arguments, tolerance=sum_tolerance(dtype))


def test_long_lists_of_edges(device):
    assert_attention_matches(device, lists_of(LISTS[0]), 8, F64)


# Teams of 1 to 32 lanes, then several turns; 16-byte packs or single values.
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 8, 31, 33, 64, 66, 128, 132])
@pytest.mark.parametrize("dtype", [F32, F64])
def test_team_sizes(device, channels, dtype):
    assert_attention_matches(device, random_indices((2, 11, 5), 11), channels, dtype)


# With 32 packs a row, 1,024 blocks take 8,192 rows in one turn.
@pytest.mark.parametrize("rows", around(8, 8192))
def test_column_totals(device, rows):
    norm = normalization(64, F64, training=True, negative_slope=0.2)
    features = randn(rows, 64, dtype=F64).requires_grad_()
    assert_matches_reference("batch_norm", device, features, norm, tolerance=sum_tolerance(F64))


@pytest.mark.parametrize("size", around(63, 127))
def test_crowded_cells(device, size):
    points = cloud("uniform", 1, size)[0]
    labels = random_indices((size,), 4)
    assert_matches_reference("grid_subsample", device, points, 2.0, points, labels, tolerance=1e-6)


@pytest.mark.parametrize("count", around(32, 256, 512))
def test_nms_tiles(device, count):
    boxes, scores = random_boxes(2, count), randn(2, count)
    labels = random_indices((2, count), 2)
    assert_matches_reference("nms", device, boxes, scores, 0.2, labels=labels)
