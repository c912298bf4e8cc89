"""The reference is torch's own batch norm and leaky ReLU."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pcdet3d import ops
from pcdet3d.ops import reference
from tests.ops.clouds import CHANNELS, FLOATS, normalization, randn, seeds
from tests.ops.compare import (
    assert_close,
    assert_matches_reference,
    assert_same,
    copied,
    sum_tolerance,
)

modes = pytest.mark.parametrize("training", [True, False], ids=["training", "eval"])


def check(device, features, **settings):
    """Also compares the running statistics, which are among the arguments."""
    dtype = torch.promote_types(features.dtype, torch.float32)
    inputs = features.requires_grad_(), normalization(features.shape[-1], dtype, **settings)
    assert_matches_reference("batch_norm", device, *inputs, tolerance=sum_tolerance(dtype))


@modes
@pytest.mark.parametrize("dtype", FLOATS)
@settings(max_examples=12)
@given(
    rows=st.sampled_from([(2, 20), (7,), (3, 5, 4), (257,), (1, 700)]),
    channels=st.sampled_from(CHANNELS),
    slope=st.sampled_from([0.2, 0.0, 1.0]),
    seed=seeds,
)
def test_equals_reference(device, dtype, training, rows, channels, slope, seed):
    features = randn(*rows, channels, dtype=dtype, seed=seed + 9) * 2 + 1
    check(device, features, training=training, negative_slope=slope, momentum=0.3, eps=1e-3)


@pytest.mark.large
@modes
@pytest.mark.parametrize("channels", [8, 13, 512])
def test_many_rows(device, training, channels):
    features = randn(600_000 // channels, channels, dtype=torch.float64, seed=9)
    check(device, features, training=training, negative_slope=0.2)


def test_statistics_survive_a_large_mean(device):
    features = randn(5000, 3, seed=9) + 10_000
    norm = copied(normalization(3, training=True, momentum=1.0), device)
    ops.batch_norm(features.to(device), norm)
    assert_close(norm.running_var, features.double().var(0).float(), rtol=1e-4, atol=0)


def test_relu_has_no_gradient_at_zero(device):
    zeros, ones = torch.zeros(3), torch.ones(3)
    norm = ops.Normalization(ones, zeros, zeros, ones, negative_slope=0.0)
    assert_matches_reference("batch_norm", device, torch.zeros(4, 3, requires_grad=True), norm)


@pytest.mark.parametrize("slope", [0.0, 0.2, 1.0])
def test_nan_is_not_hidden(device, slope):
    features = randn(4, 3).index_fill(0, torch.tensor(1), torch.nan)
    norm = normalization(3, negative_slope=slope)
    actual = ops.batch_norm(*copied((features, norm), device))
    assert_close(actual, reference.batch_norm(features, norm))


def test_a_single_row_trains_to_the_bias(device):
    norm = copied(normalization(5, training=True), device)
    assert_close(ops.batch_norm(randn(1, 5).to(device), norm)[0], norm.bias, rtol=0, atol=1e-3)
    assert norm.running_var.isfinite().all()


@modes
def test_no_rows_leave_the_statistics_alone(device, training):
    before = normalization(5, training=training)
    norm = copied(before, device)
    result = ops.batch_norm(torch.zeros(2, 0, 5, device=device, requires_grad=True), norm)
    result.sum().backward()
    assert result.shape == (2, 0, 5)
    assert_same(norm.weight.grad, torch.zeros(5))
    assert_same(norm, before)


@pytest.mark.parametrize("slope", [-0.1, 1.5])
def test_slope_outside_the_limits(device, slope):
    with pytest.raises(ValueError, match="negative_slope"):
        ops.batch_norm(*copied((randn(4, 3), normalization(3, negative_slope=slope)), device))
