import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from pcdet3d import ops
from pcdet3d.ops import reference
from tests.ops.clouds import FLOATS, KINDS, NEIGHBORS, SCANS, cloud, on_x_axis, real_scan, searches
from tests.ops.compare import assert_close, assert_matches_reference, assert_same

NAN, INF = float("nan"), float("inf")
both = pytest.mark.parametrize("module", [ops, reference], ids=["ops", "reference"])


@both
@pytest.mark.parametrize(
    ("xs", "query", "distances", "indices"),
    [
        pytest.param([512695], 512804, [109], [0], id="far from the origin"),
        pytest.param([3, 1, -1, 1], 0, [1, 1, 1, 3], [1, 2, 3, 0], id="ties"),
        pytest.param([NAN, 2, INF, 1], 0, [1, 2, INF], [3, 1, -1], id="non-finite points"),
        pytest.param([0, INF], INF, [INF, INF], [-1, -1], id="non-finite query"),
    ],
)
def test_known_answers(device, module, xs, query, distances, indices):
    found = module.knn(on_x_axis(xs, device), on_x_axis([query], device), len(indices))
    assert found.distances.tolist() == [[distances]]
    assert found.indices.tolist() == [[indices]]


@pytest.mark.parametrize("precision", ["highest", "medium"])
def test_a_point_is_at_zero_from_itself(device, precision):
    points = cloud("uniform", 1, 100).to(device) * 1000 + 512695
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision(precision)
    try:
        found = ops.knn(points, points.clone(), 1)
    finally:
        torch.set_float32_matmul_precision(before)
    assert not found.distances.any()
    assert found.indices.flatten().tolist() == list(range(100))


def test_autocast_does_not_round_the_points(device):
    points, query = on_x_axis([8.0, 8.01, 8.02], device), on_x_axis([8.02], device)
    with torch.autocast(points.device.type, torch.bfloat16):
        assert ops.knn(points, query, 1).indices.item() == 2


def test_distances_are_summed_in_the_stated_order_without_fma(device):
    """Points on a sphere are ranked by rounding alone."""
    points = torch.nn.functional.normalize(cloud("uniform", 1, 300), dim=-1)
    x, y, z = points[0].numpy().T
    expected = ((x * x + y * y) + z * z).argsort(kind="stable")
    assert (expected != (x * x + (y * y + z * z)).argsort(kind="stable")).any()
    for k in (1, 3, 16, 300):
        found = ops.knn(points.to(device), torch.zeros(1, 1, 3, device=device), k)
        assert found.indices.flatten().tolist() == expected[:k].tolist()


@pytest.mark.parametrize("query_dtype", FLOATS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_search_type(device, dtype, query_dtype):
    points, queries = cloud("uniform", 1, 40, dtype), cloud("uniform", 1, 5, query_dtype, seed=1)
    wide = torch.float64 if torch.float64 in (dtype, query_dtype) else torch.float32
    found = ops.knn(points.to(device), queries.to(device), 4)
    assert found.distances.dtype == wide
    assert_same(found, ops.knn(points.to(device, wide), queries.to(device, wide), 4))


def test_float64_is_not_rounded(device):
    points = on_x_axis([4.5e6, 4.5e6 + 1e-3, 4.5e6 + 2e-3], device, torch.float64)
    assert ops.knn(points, points[:, 2:], 3).indices.tolist() == [[[2, 1, 0]]]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=15)
@given(data=st.data())
def test_equals_reference(device, kind, data):
    points, queries, lengths = data.draw(searches(kind))
    k = min(points.shape[1], data.draw(st.sampled_from(NEIGHBORS)))
    assert_matches_reference("knn", device, points, queries, k, **lengths)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("k", NEIGHBORS)
def test_each_k(device, k, dtype):
    points, queries = cloud("lattice", 1, 300, dtype), cloud("lattice", 1, 70, dtype, seed=1)
    assert_matches_reference("knn", device, points, queries, k)


@settings(max_examples=10)
@given(search=searches("lattice").filter(lambda search: search[0].shape[1] >= 3))
def test_three_nn(device, search):
    points, queries, lengths = search
    assert_matches_reference("three_nn", device, points, queries, **lengths)


@pytest.mark.parametrize("k", [1, 101, 129, 2049, 4096])
def test_any_k(device, k):
    points = cloud("uniform", 1, 4096)
    assert_matches_reference("knn", device, points, points[:, :3], k)


@pytest.mark.large
@pytest.mark.parametrize(("size", "k"), [(4095, 3), (4096, 16), (4097, 33), (66_000, 8)])
@pytest.mark.parametrize("kind", KINDS)
def test_many_queries_in_deep_trees(device, kind, size, k):
    """Brute force checks a sample of the queries."""
    points = cloud(kind, 1, size).to(device)
    for queries in (points, cloud(kind, 1, 3000, seed=1).to(device)):
        step = queries.shape[1] * size // 200_000
        found = ops.knn(points, queries, k).indices[:, ::step]
        assert_same(found, reference.knn(points, queries[:, ::step], k).indices)


def assert_matches_scipy(module, points, queries, k):
    """SciPy breaks ties in its own way, so indices are judged by their distances."""
    found = module.knn(points, queries, k)
    points, queries, indices = points[0].cpu(), queries[0].cpu(), found.indices[0].cpu()
    expected = torch.tensor(KDTree(points).query(queries, k)[0]).float()
    assert_close(found.distances[0], expected, rtol=1e-6, atol=0)
    assert_close((points[indices] - queries[:, None]).norm(dim=-1), expected, rtol=1e-6, atol=0)
    assert indices.sort().values.diff().all()


def test_reference_equals_scipy():
    assert_matches_scipy(reference, cloud("uniform", 1, 500), cloud("uniform", 1, 50, seed=1), 20)


@pytest.mark.large
def test_a_million_points_equal_scipy(device):
    points, queries = cloud("uniform", 1, 1_100_000), cloud("uniform", 1, 5000, seed=1)
    assert_matches_scipy(ops, points.to(device), queries.to(device), 16)


@pytest.mark.large
@pytest.mark.parametrize("name", SCANS)
def test_real_scans_equal_scipy(device, samples, name):
    points = real_scan(samples, name).to(device)
    assert_matches_scipy(ops, points, points, 16)
    assert_matches_scipy(ops, points[:, ::20], points, 3)


@pytest.mark.parametrize("kind", ["uniform", "lattice", "non_finite"])
def test_gradients_equal_reference(device, kind):
    points, queries = (cloud(kind, 2, 60, seed=seed).requires_grad_() for seed in (0, 1))
    lengths = torch.tensor([60, 2])
    assert_matches_reference("knn", device, points, queries, 4, lengths=lengths, tolerance=1e-5)


def test_no_gradient_at_distance_zero_or_in_an_empty_slot(device):
    points = on_x_axis([1, 4, NAN], device).requires_grad_()
    query = on_x_axis([1], device).requires_grad_()
    distances = ops.knn(points, query, 3).distances
    distances.backward(torch.tensor([[[1, 1, NAN]]], device=device))
    assert_same(points.grad, on_x_axis([0, 1, 0]))
    assert_same(query.grad, on_x_axis([-1]))


@pytest.mark.parametrize("shape", [(0, 5, 4, 2), (2, 5, 0, 2), (2, 5, 4, 0), (2, 0, 4, 0)])
def test_empty(device, shape):
    batch, size, num_queries, k = shape
    points, queries = torch.zeros(batch, size, 3), torch.zeros(batch, num_queries, 3)
    assert_matches_reference("knn", device, points, queries, k)


def test_more_neighbours_than_points(device):
    points = torch.zeros(1, 5, 3, device=device)
    with pytest.raises(ValueError, match="7 neighbours among 5 points"):
        ops.knn(points, points, 7)


@pytest.mark.large
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("queries", "k"), [(8, 512), (8, 513), (9, 513), (2, 3000)])
def test_few_queries_with_a_large_k(device, kind, dtype, queries, k):
    points = cloud(kind, 2, 3000, dtype)
    lengths = {"lengths": torch.tensor([3000, 400]), "query_lengths": torch.tensor([1, queries])}
    assert_matches_reference("knn", device, points, points[:, -queries:], k, **lengths)
