import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pcdet3d import ops
from pcdet3d.ops import reference
from tests.ops.clouds import FLOATS, gathers, randn, random_indices
from tests.ops.compare import assert_close, assert_matches_reference, assert_same, sum_tolerance

both = pytest.mark.parametrize("module", [ops, reference], ids=["ops", "reference"])


def check(device, features, indices, weights_dtype=torch.float32):
    weights = randn(*indices.shape, dtype=weights_dtype, seed=5).requires_grad_()
    inputs = features.requires_grad_(), indices, weights
    tolerance = sum_tolerance(features.dtype)
    assert_matches_reference("three_interpolate", device, *inputs, tolerance=tolerance)


@both
def test_known_answer(device, module):
    features = torch.tensor([[[1.0], [2], [3], [4]]], device=device, requires_grad=True)
    weights = torch.tensor([[[0.5, 0.3, 0.2]]], device=device, requires_grad=True)
    result = module.three_interpolate(features, torch.tensor([[[0, 1, 2]]], device=device), weights)
    result.backward()
    assert result.item() == pytest.approx(1.7)
    assert_close(features.grad.flatten(), torch.tensor([0.5, 0.3, 0.2, 0]))
    assert weights.grad.tolist() == [[[1, 2, 3]]]


@both
def test_an_empty_slot_counts_for_nothing_whatever_its_weight(device, module):
    features = torch.tensor([[[torch.nan], [2.0]]], device=device, requires_grad=True)
    weights = torch.tensor([[[torch.nan, 3, torch.inf]]], device=device, requires_grad=True)
    indices = torch.tensor([[[-1, 1, -1]]], device=device)
    result = module.three_interpolate(features, indices, weights)
    result.backward()
    assert result.item() == 6
    assert features.grad.tolist() == [[[0], [3]]]
    assert weights.grad.tolist() == [[[0, 2, 0]]]


@pytest.mark.parametrize("dtype", FLOATS)
@settings(max_examples=20)
@given(data=st.data())
def test_equals_reference(device, dtype, data):
    check(device, *data.draw(gathers(dtype)), data.draw(st.sampled_from(FLOATS)))


@pytest.mark.large
@pytest.mark.parametrize("channels", [3, 40])
def test_many_rows(device, channels):
    check(device, randn(2, 3000, channels), random_indices((2, 20_000, 3), 3000))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("shape", [(1, 1, 4096), (1, 4096, 1)])
def test_half_precision_accumulates_in_float32(device, dtype, shape):
    features = torch.ones(1, 1, 1, dtype=dtype, device=device, requires_grad=True)
    indices = torch.zeros(shape, dtype=torch.int64, device=device)
    result = ops.three_interpolate(features, indices, torch.ones_like(indices, dtype=dtype))
    result.sum().backward()
    assert_same(result, torch.full((1, shape[1], 1), shape[2], dtype=dtype))
    assert features.grad.item() == 4096


@pytest.mark.parametrize(
    "shape", [(0, 5, 4, 3, 2), (2, 0, 4, 3, 2), (2, 5, 0, 3, 2), (2, 5, 4, 0, 2), (2, 5, 4, 3, 0)]
)
def test_empty(device, shape):
    batch, size, rows, k, channels = shape
    check(device, randn(batch, size, channels), random_indices((batch, rows, k), size))
