import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from pcdet3d import ops
from pcdet3d.ops import reference
from tests.ops.clouds import KINDS, NEIGHBORS, SCANS, cloud, on_x_axis, real_scan, searches
from tests.ops.compare import assert_matches_reference, assert_same

NAN, INF = float("nan"), float("inf")
# Multiples of 1/8 put lattice points exactly on the sphere.
RADII = [0.25, 0.125, 0.625, 0.1, 0.4, 2.0, 0.0, 1e-22, 1e19, 1e200, INF]


@pytest.mark.parametrize("module", [ops, reference], ids=["ops", "reference"])
@pytest.mark.parametrize(
    ("xs", "radius", "indices", "count"),
    [
        pytest.param([0.9, 0.5, 0.1, 1.0], 1, [0, 1], 2, id="lowest, not nearest"),
        pytest.param([1.0, 0.5, 2, 0.1], 1, [1, 3, 1, 1, 1], 2, id="strictly inside, padded"),
        pytest.param([5, 6], 1, [-1, -1], 0, id="empty"),
        pytest.param([0, 0], 0, [-1], 0, id="no radius"),
        pytest.param([NAN, INF, 7], INF, [2, 2], 1, id="non-finite"),
        # 0.7 rounds down in float32, so this point would be inside the unrounded radius.
        pytest.param([0.7], 0.7, [-1], 0, id="rounded radius"),
    ],
)
def test_known_answers(device, module, xs, radius, indices, count):
    ball = module.ball_query(on_x_axis(xs, device), on_x_axis([0], device), radius, len(indices))
    assert ball.indices.tolist() == [[indices]]
    assert ball.counts.tolist() == [[count]]


def test_an_empty_ball_groups_to_zeros(device):
    points = on_x_axis([5, 6], device)
    ball = ops.ball_query(points, on_x_axis([0], device), 1, 4)
    assert_same(ops.group(points, ball.indices), torch.zeros(1, 1, 4, 3))


def test_a_crowded_ball_gives_the_lowest_indices(device):
    points = cloud("uniform", 1, 5000).to(device)
    ball = ops.ball_query(points, points[:, -2:], 2.0, 64)
    assert ball.indices.tolist() == [[list(range(64))] * 2]
    assert ball.counts.tolist() == [[64, 64]]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=15)
@given(data=st.data(), radius=st.sampled_from(RADII), k=st.sampled_from(NEIGHBORS))
def test_equals_reference(device, kind, data, radius, k):
    points, queries, lengths = data.draw(searches(kind))
    assert_matches_reference("ball_query", device, points, queries, radius, k, **lengths)


@pytest.mark.parametrize("k", [1, 101, 129, 2049, 5000])
def test_any_k(device, k):
    points = cloud("uniform", 1, 4096)
    assert_matches_reference("ball_query", device, points, points[:, :3], 0.7, k)


@pytest.mark.large
@pytest.mark.parametrize(
    ("size", "radius", "k"),
    [(4095, 0.125, 16), (4096, 0.25, 3), (4097, 0.625, 33), (66_000, 0.05, 32)],
)
@pytest.mark.parametrize("kind", KINDS)
def test_many_queries_in_deep_trees(device, kind, size, radius, k):
    """Brute force checks a sample of the queries."""
    points = cloud(kind, 1, size).to(device)
    for queries in (points, cloud(kind, 1, 3000, seed=1).to(device)):
        step = queries.shape[1] * size // 400_000
        found = [part[:, ::step] for part in ops.ball_query(points, queries, radius, k)]
        assert_same(found, reference.ball_query(points, queries[:, ::step], radius, k))


def assert_matches_scipy(module, points, queries, radius, k):
    """In float64, as SciPy computes."""
    ball = module.ball_query(points.double(), queries.double(), radius, k)
    inside = KDTree(points[0].cpu()).query_ball_point(queries[0].cpu(), radius, return_sorted=True)
    assert ball.counts[0].tolist() == [min(len(row), k) for row in inside]
    assert ball.indices[0].tolist() == [(row + (row[:1] or [-1]) * k)[:k] for row in inside]


def test_reference_equals_scipy():
    points, queries = cloud("uniform", 1, 500), cloud("uniform", 1, 80, seed=1) * 1.2
    assert_matches_scipy(reference, points, queries, 0.15, 6)


@pytest.mark.large
def test_a_million_points_equal_scipy(device):
    points, queries = cloud("uniform", 1, 1_100_000), cloud("uniform", 1, 2000, seed=1)
    assert_matches_scipy(ops, points.to(device), queries.to(device), 0.02, 32)


@pytest.mark.large
@pytest.mark.parametrize("name", SCANS)
def test_real_scans_equal_scipy(device, samples, name):
    points = real_scan(samples, name).to(device)
    assert_matches_scipy(ops, points, points[:, ::25], 0.2003, 64)


@pytest.mark.parametrize(("batch", "size", "num_queries"), [(0, 5, 4), (2, 0, 4), (2, 5, 0)])
def test_empty(device, batch, size, num_queries):
    points, queries = torch.zeros(batch, size, 3), torch.zeros(batch, num_queries, 3)
    assert_matches_reference("ball_query", device, points, queries, 1.0, 3)


@pytest.mark.parametrize(
    ("radius", "k", "name"), [(-1, 2, "radius"), (NAN, 2, "radius"), (1, 0, "k")]
)
def test_bad_settings(device, radius, k, name):
    points = torch.zeros(1, 5, 3, device=device)
    with pytest.raises(ValueError, match=f"^{name} must"):
        ops.ball_query(points, points, radius, k)


@pytest.mark.large
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("radius", [0.12, 0.3, INF])
def test_balls_that_the_first_points_fill(device, kind, radius):
    points = cloud(kind, 1, 6000)
    assert_matches_reference("ball_query", device, points, points[:, -300:], radius, 24)
