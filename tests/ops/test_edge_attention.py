import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from pcdet3d import ops
from pcdet3d.ops import reference
from tests.ops.clouds import (
    CHANNELS,
    FLOATS,
    normalization,
    randn,
    random_indices,
    real_scan,
    seeds,
)
from tests.ops.compare import (
    assert_close,
    assert_matches_reference,
    assert_same,
    copied,
    sum_tolerance,
    with_gradients,
)

modes = pytest.mark.parametrize("training", [True, False], ids=["training", "eval"])


def arguments(batch, size, k, channels, dtype=torch.float32, empty=0.2, seed=0, **settings):
    wide = torch.promote_types(dtype, torch.float32)
    terms = randn(batch, size, 2, channels, dtype=dtype, seed=seed + 10).requires_grad_()
    indices = random_indices((batch, size, k), size, empty, seed + 11)
    distances = randn(batch, size, k, dtype=wide, seed=seed + 12).abs()
    neighbors = ops.Neighbors(distances.where(indices >= 0, torch.inf), indices)
    weights = (randn(channels, dtype=wide, seed=seed + n) / channels**0.5 for n in (13, 14))
    norm = normalization(channels, wide, **{"negative_slope": 0.2, **settings})
    return terms, neighbors, *(weight.requires_grad_() for weight in weights), norm


def check(device, inputs):
    tolerance = 5 * sum_tolerance(inputs[0].dtype)
    assert_matches_reference("edge_attention", device, *inputs, tolerance=tolerance)


@modes
@pytest.mark.parametrize("dtype", FLOATS)
@settings(max_examples=12)
@given(
    shape=st.tuples(
        st.integers(1, 2),
        st.sampled_from([20, 9, 33]),
        st.sampled_from([16, 1, 3, 15, 17, 33]),
        st.sampled_from(CHANNELS),
    ),
    empty=st.sampled_from([0.0, 0.3]),
    slope=st.sampled_from([0.2, 0.0, 1.0]),
    seed=seeds,
)
def test_equals_reference(device, dtype, training, shape, empty, slope, seed):
    check(device, arguments(*shape, dtype, empty, seed, training=training, negative_slope=slope))


@pytest.mark.parametrize("channels", [8, 16, 32, 64, 128, 256, 512])
def test_each_width_of_the_network(device, channels):
    check(device, arguments(1, 18, 16, channels, empty=0, training=True))


@pytest.mark.large
@modes
def test_many_points(device, training):
    check(device, arguments(2, 2500, 16, 16, torch.float64, training=training))


def test_reference_equals_a_loop_over_the_edges():
    terms, neighbors, distance_weight, score_weight, norm = inputs = arguments(
        1, 7, 3, 4, empty=0.5
    )
    expected = torch.zeros(1, 7, 4)
    for i in range(7):
        edges = [
            terms[0, j, 0] + terms[0, i, 1] + distance_weight * distance
            for distance, j in zip(neighbors.distances[0, i], neighbors.indices[0, i], strict=True)
            if j >= 0
        ]
        if edges:
            standard = (torch.stack(edges) - norm.running_mean) / (norm.running_var + 1e-5).sqrt()
            hidden = F.leaky_relu(standard * norm.weight + norm.bias, 0.2)
            expected[0, i] = (hidden @ score_weight).softmax(0) @ hidden
    assert_close(reference.edge_attention(*inputs), expected)


def test_large_scores_do_not_overflow(device):
    terms, neighbors, distance_weight, score_weight, norm = arguments(1, 20, 5, 4)
    inputs = terms, neighbors, distance_weight, score_weight * 500, norm
    assert_close(
        ops.edge_attention(*copied(inputs, device)),
        reference.edge_attention(*inputs),
        rtol=0,
        atol=1e-3,
    )


@pytest.mark.large
def test_statistics_of_small_differences_between_large_terms(device, samples):
    points = real_scan(samples, "scannet")[:, :20_000] + 30
    neighbors = ops.knn(points, points, 16)
    projected = points @ randn(3, 8)
    terms, zeros = torch.stack([projected, -projected], 2), torch.zeros(8)
    norm = copied(normalization(8, training=True, momentum=1.0), device)
    ops.edge_attention(*copied((terms, neighbors, zeros, zeros), device), norm)
    edges = reference.group(projected, neighbors.indices).double() - projected[:, :, None]
    assert_close(norm.running_var, edges.var((0, 1, 2)).float(), rtol=1e-5, atol=0)


def test_a_shared_inverse_changes_nothing(device):
    inputs = copied(arguments(2, 20, 4, 5, training=True), device)
    inverse = ops.invert_indices(inputs[1].indices, 20)
    shared = with_gradients(ops.edge_attention, *inputs, inverse=inverse)
    assert_same(shared, with_gradients(ops.edge_attention, *inputs))


@modes
@pytest.mark.parametrize(("batch", "size"), [(0, 5), (2, 0), (2, 5)])
def test_no_edges_give_zeros(device, training, batch, size):
    inputs = copied(arguments(batch, size, 3, 4, empty=1, training=training), device)
    result, gradients = with_gradients(ops.edge_attention, *inputs)
    assert_same(result, torch.zeros(batch, size, 4))
    assert not any(gradient.any() for gradient in gradients)


def test_distances_that_require_a_gradient_are_refused():
    inputs = arguments(1, 5, 3, 4)
    inputs[1].distances.requires_grad_()
    with pytest.raises(ValueError, match="detach"):
        ops.edge_attention(*inputs)
