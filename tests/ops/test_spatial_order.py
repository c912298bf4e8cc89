import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pcdet3d import ops
from tests.ops.clouds import KINDS, cloud, clouds
from tests.ops.compare import assert_same


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=6)
@given(data=st.data())
def test_is_a_permutation_with_non_finite_points_last(device, kind, data):
    points = data.draw(clouds(kind)).to(device)
    order = ops.spatial_order(points)
    assert_same(order.sort().values, torch.arange(points.shape[1]).expand_as(order))
    finite = points.isfinite().all(-1).gather(1, order)
    assert (finite.int().diff() <= 0).all()


@pytest.mark.parametrize("kind", ["uniform", "outlier"])
def test_keeps_nearby_points_together(device, kind):
    points = cloud(kind, 1, 3000)[0]
    order = ops.spatial_order(points[None].to(device))[0].cpu()
    before, after = (path.diff(dim=0).norm(dim=1).median() for path in (points, points[order]))
    assert after < before / 4


@pytest.mark.parametrize("shape", [(0, 5), (2, 0)])
def test_empty(device, shape):
    assert ops.spatial_order(torch.zeros(*shape, 3, device=device)).shape == shape
