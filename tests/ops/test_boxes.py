import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pcdet3d import ops
from tests.ops.clouds import FLOATS, cloud, random_boxes, seeds
from tests.ops.compare import assert_close, assert_same

NAN, INF = float("nan"), float("inf")
UNIT = [0.0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        pytest.param(UNIT, 1, id="itself"),
        pytest.param([0.5, 0, 0, 1, 1, 1], 1 / 3, id="shifted"),
        pytest.param([0.1, 0, 0, 0.5, 0.5, 0.5], 1 / 8, id="inside"),
        pytest.param([0, 1, 0, 1, 1, 1], 0, id="touching"),
        pytest.param([2, 2, 0, 1, 1, 1], 0, id="apart on two axes"),
        pytest.param([0, 0, 0, 1, 1, 0], 0, id="no volume"),
        pytest.param([0, 0, 0, -1, -1, 1], 0, id="negative sizes"),
        pytest.param([NAN, 0, 0, 1, 1, 1], 0, id="NaN"),
        pytest.param([0, 0, 0, INF, 1, 1], 0, id="infinite"),
    ],
)
def test_iou_known_answers(device, other, expected):
    boxes = torch.tensor([UNIT, other], device=device, requires_grad=True)
    iou = ops.box_iou(boxes, boxes)
    assert iou[0, 1].item() == iou[1, 0].item() == pytest.approx(expected, abs=0, rel=1e-7)
    assert iou.isfinite().all()
    assert torch.autograd.grad(iou.sum(), boxes)[0].isfinite().all()


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_box_is_exactly_itself_far_from_the_origin(device, dtype):
    boxes = random_boxes(1, 50, dtype)[0].to(device) + 0.01
    boxes[:, :3] += 30_000
    assert (ops.box_iou(boxes, boxes).diagonal() == 1).all()


@given(seed=seeds, count=st.integers(0, 9))
def test_iou_equals_counted_voxels(seed, count):
    """Corners lie on a lattice of 1/16, and the voxels' centres between its planes."""
    boxes = random_boxes(1, count, torch.float64, "lattice", seed)[0]
    axis = (torch.arange(-8, 24, dtype=torch.float64) + 0.5) / 16
    voxels = ops.points_in_boxes(torch.cartesian_prod(axis, axis, axis), boxes).double()
    shared, volumes = voxels @ voxels.T, voxels.sum(1)
    expected = (shared / (volumes[:, None] + volumes - shared)).nan_to_num(0)
    assert_close(ops.box_iou(boxes, boxes[:5]), expected[:, :5])


def test_leading_dimensions_broadcast(device):
    boxes, points = random_boxes(3, 5).to(device), cloud("uniform", 1, 9, seed=7)[0].to(device)
    assert_same(ops.box_iou(boxes, boxes[0])[2], ops.box_iou(boxes[2], boxes[0]))
    assert_same(ops.points_in_boxes(points, boxes)[2], ops.points_in_boxes(points, boxes[2]))


def test_points_in_boxes_known_answer(device):
    points = [[0, 0, 0], [0.5, -0.5, 0.5], [0, 0, 0.51], [NAN, 0, 0], [INF, 0, 0]]
    boxes = [UNIT, [0, 0, 0, INF, INF, INF], [0, 0, 0, 0, 0, 0], [0, 0, 0, -1, 1, 1]]
    inside = ops.points_in_boxes(*(torch.tensor(rows, device=device) for rows in (points, boxes)))
    assert inside.tolist() == [[1, 1, 0, 0, 0], [1, 1, 1, 0, 0], [1, 0, 0, 0, 0], [0] * 5]


def test_points_in_boxes_equals_a_loop():
    points, boxes = cloud("lattice", 2, 60, seed=7), random_boxes(2, 9, kind="lattice")
    expected = [
        [[all((point - box[:3]).abs() <= box[3:] / 2) for point in scene] for box in own]
        for scene, own in zip(points, boxes, strict=True)
    ]
    assert ops.points_in_boxes(points, boxes).tolist() == expected


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match=r"^b must have shape .* \(2, 7\)"):
        ops.box_iou(torch.zeros(2, 6), torch.zeros(2, 7))
    with pytest.raises(ValueError, match=r"^points must have shape .* \(3, 10\)"):
        ops.points_in_boxes(torch.zeros(3, 10), torch.zeros(2, 6))
