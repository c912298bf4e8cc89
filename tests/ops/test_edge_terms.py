import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pcdet3d import ops
from tests.ops.clouds import FLOATS, randn
from tests.ops.compare import assert_matches_reference, sum_tolerance

CHANNELS = st.sampled_from([1, 3, 4, 8, 16, 21])


@settings(max_examples=20)
@given(st.sampled_from([0, 1, 37, 300]), CHANNELS, CHANNELS, st.sampled_from(FLOATS))
def test_matches_reference(device, size, copied, projected, dtype):
    features = randn(2, size, copied, dtype=dtype).requires_grad_()
    weight = randn(2, 3, projected, dtype=dtype).requires_grad_()
    inputs = features, randn(2, size, 3, dtype=dtype), weight
    assert_matches_reference("edge_terms", device, *inputs, tolerance=sum_tolerance(dtype))


def test_terms_add_up_to_the_edge(device):
    features, points, weight = randn(1, 2, 5), randn(1, 2, 3), randn(2, 3, 4)
    (_, t_i), (s_j, _) = ops.edge_terms(*(x.to(device) for x in (features, points, weight)))[0]
    (f_i, f_j), (p_i, p_j) = features[0], points[0]
    edge = torch.cat([f_j - f_i, p_j @ weight[0] + p_i @ weight[1]])
    torch.testing.assert_close((s_j + t_i).cpu(), edge)


def test_refuses_points_that_want_a_gradient():
    with pytest.raises(ValueError, match="detach"):
        ops.edge_terms(randn(1, 2, 5), randn(1, 2, 3).requires_grad_(), randn(2, 3, 4))
