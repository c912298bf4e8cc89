import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pcdet3d import ops
from pcdet3d.ops import reference
from tests.ops.clouds import FLOATS, gathers, randn, random_indices
from tests.ops.compare import assert_matches_reference, assert_same, sum_tolerance, with_gradients

NAN, INF = float("nan"), float("inf")


def check(device, features, indices):
    inputs, tolerance = (features.requires_grad_(), indices), sum_tolerance(features.dtype)
    assert_matches_reference("neighbor_max", device, *inputs, tolerance=tolerance)


@pytest.mark.parametrize("module", [ops, reference], ids=["ops", "reference"])
@pytest.mark.parametrize("channels", [1, 19])
@pytest.mark.parametrize(
    ("values", "indices", "maximum", "gradient"),
    [
        pytest.param([1, 3, 2], [0, 1, 2], 3, [0, 1, 0], id="plain"),
        pytest.param([3, 3, 2], [2, 1, 0, 1], 3, [0, 1, 0], id="the first slot among equals"),
        pytest.param([-2, -3], [-1, 1, -1], -3, [0, 1], id="empty slots are skipped"),
        pytest.param([-2, -3], [-1, -1], 0, [0, 0], id="no neighbours"),
        pytest.param([INF, NAN, NAN, 1], [0, 1, 2, 3], NAN, [0, 1, 0, 0], id="NaN wins"),
        pytest.param([-INF, -INF], [-1, 1, 0], -INF, [0, 1], id="minus infinity"),
    ],
)
def test_known_answers(device, module, channels, values, indices, maximum, gradient):
    def columns(column):
        return torch.tensor(column, dtype=torch.float32)[None, :, None].repeat(1, 1, channels)

    features = columns(values).to(device).requires_grad_()
    result = module.neighbor_max(features, torch.tensor([[indices]], device=device))
    result.sum().backward()
    assert_same(result, columns([maximum]))
    assert_same(features.grad, columns(gradient))


@pytest.mark.parametrize("dtype", FLOATS)
@settings(max_examples=20)
@given(data=st.data(), ties=st.booleans())
def test_equals_reference(device, dtype, data, ties):
    features, indices = data.draw(gathers(dtype))
    check(device, features.round() if ties else features, indices)


def test_more_neighbours_than_a_byte_counts(device):
    check(device, randn(1, 400, 9), random_indices((1, 3, 300), 400))


@pytest.mark.large
@pytest.mark.parametrize("channels", [8, 40])
def test_many_rows(device, channels):
    check(device, randn(2, 3000, channels), random_indices((2, 2500, 16), 3000))


def test_a_shared_inverse_changes_nothing(device):
    features = randn(2, 30, 5).to(device).requires_grad_()
    indices = random_indices((2, 20, 4), 30).to(device)
    inverse = ops.invert_indices(indices, 30)
    shared = with_gradients(ops.neighbor_max, features, indices, inverse=inverse)
    assert_same(shared, with_gradients(ops.neighbor_max, features, indices))


@pytest.mark.parametrize("shape", [(0, 5, 4, 3), (2, 0, 4, 3), (2, 5, 0, 3), (2, 5, 4, 0)])
def test_empty(device, shape):
    batch, size, rows, channels = shape
    check(device, randn(batch, size, channels), random_indices((batch, rows, 2), size))


@pytest.mark.parametrize("k", [0, 2**15])
def test_neighbour_count_outside_the_limits(device, k):
    indices = torch.zeros(1, 1, k, dtype=torch.int64, device=device)
    with pytest.raises(ValueError, match=f"1 to 32767 neighbours a point, but got {k}"):
        ops.neighbor_max(torch.zeros(1, 1, 1, device=device), indices)
