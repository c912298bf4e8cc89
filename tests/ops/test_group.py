import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pcdet3d import ops
from pcdet3d.ops import reference
from tests.ops.clouds import FLOATS, gathers, randn, random_indices
from tests.ops.compare import (
    assert_close,
    assert_matches_reference,
    assert_same,
    sum_tolerance,
    with_gradients,
)


@pytest.mark.parametrize("module", [ops, reference], ids=["ops", "reference"])
def test_known_answer(device, module):
    features = torch.tensor([[[1, 2], [3, 4]], [[5, 6], [7, 8]]], device=device)
    grouped = module.group(features, torch.tensor([[1, -1, 1], [0, 1, -1]], device=device))
    assert grouped.tolist() == [[[3, 4], [0, 0], [3, 4]], [[5, 6], [7, 8], [0, 0]]]


@pytest.mark.parametrize("dtype", FLOATS)
@settings(max_examples=20)
@given(data=st.data())
def test_equals_reference(device, dtype, data):
    features, indices = data.draw(gathers(dtype))
    # Torch sums half-precision gradients in half precision, so the reference runs in float64.
    expected, (grad,) = with_gradients(reference.group, features.double().requires_grad_(), indices)
    actual = with_gradients(ops.group, features.to(device).requires_grad_(), indices.to(device))
    assert_same(actual[0], expected.to(dtype))
    assert_close(
        actual[1][0], grad.to(dtype), rtol=torch.finfo(dtype).eps, atol=sum_tolerance(dtype)
    )


@pytest.mark.parametrize("channels", [1, 3, 16, 21])
@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.uint8, torch.int16, torch.int32, torch.int64, torch.complex128]
)
def test_any_dtype(device, dtype, channels):
    features = (randn(2, 30, channels).abs() * 3).floor().to(dtype)
    assert_matches_reference("group", device, features, random_indices((2, 50), 30))


@pytest.mark.parametrize("shape", [(2,), (2, 5), (2, 5, 4), (2, 5, 4, 3)])
def test_indices_of_any_rank(device, shape):
    features = randn(2, 9, 3).requires_grad_()
    assert_matches_reference("group", device, features, random_indices(shape, 9), tolerance=1e-6)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_gradients_accumulate_in_float32(device, dtype):
    features = torch.zeros(1, 1, 1, dtype=dtype, device=device, requires_grad=True)
    ops.group(features, torch.zeros(1, 4096, dtype=torch.int64, device=device)).sum().backward()
    assert features.grad.item() == 4096


@pytest.mark.large
def test_many_references_to_one_point_sum_to_the_same_bits(device):
    features = torch.zeros(1, 4, 8, device=device, requires_grad=True)
    grouped = ops.group(features, torch.ones(1, 100_000, dtype=torch.int64, device=device))
    grad = randn(*grouped.shape).to(device)
    first, *others = (
        torch.autograd.grad(grouped, features, grad, retain_graph=True)[0] for _ in range(20)
    )
    assert_same(others, [first] * 19)
    assert_close(first[0, 1].double(), grad[0].double().sum(0), rtol=0, atol=0.02)


@pytest.mark.large
@pytest.mark.parametrize("channels", [3, 32])
def test_many_rows(device, channels):
    features, indices = randn(2, 9000, channels), random_indices((2, 5000, 16), 9000)
    assert_matches_reference("group", device, features.requires_grad_(), indices, tolerance=1e-6)


@pytest.mark.large
def test_an_output_of_more_than_2_to_the_31_elements(device):
    rows, channels = 2**15 + 2, 2**16
    features = (torch.arange(3 * channels) % 251).to(device, torch.uint8).view(1, 3, channels)
    indices = torch.arange(rows, device=device)[None] % 3
    grouped = ops.group(features, indices)
    assert grouped.numel() > 2**31
    assert_same(grouped[:, -4:], features[:, indices[0, -4:]])
    assert_same(grouped[..., -1], features[:, indices[0], -1])


def test_second_derivative(device):
    features = randn(2, 5, 3, dtype=torch.float64).to(device).requires_grad_()
    indices = random_indices((2, 4, 2), 5).to(device)
    assert torch.autograd.gradgradcheck(ops.group, (features, indices), fast_mode=True)


@pytest.mark.parametrize("shape", [(0, 5, 4, 3), (2, 0, 4, 3), (2, 5, 0, 3), (2, 5, 4, 0)])
def test_empty(device, shape):
    batch, size, rows, channels = shape
    features = randn(batch, size, channels).requires_grad_()
    assert_matches_reference("group", device, features, random_indices((batch, rows, 2), size))
