import numpy as np
import pytest
import torch
from torch.testing import assert_close

from pcdet3d.data.detection import generate_scene
from pcdet3d.data.scenes import DetectorInput
from pcdet3d.errors import InputError
from pcdet3d.inference import Detector
from pcdet3d.inference.detection import select_boxes
from pcdet3d.models import LODNet


@pytest.fixture(scope="module")
def detector():
    torch.manual_seed(0)
    inputs = DetectorInput(512, use_color=True, use_height=True)
    network = LODNet(4, 2, width=16, num_tokens=32, num_queries=16, decoder_layers=1)
    return Detector(network.eval(), ["a", "b"], inputs)


@pytest.fixture(scope="module")
def scan():
    scene = generate_scene(0, density=20)
    return scene.points.astype(np.float64), scene.colors


def test_the_same_boxes_each_time_best_first_and_without_touching_the_seed(detector, scan):
    state = torch.get_rng_state()
    found = detector(*scan)
    assert len(found.boxes) > 1
    assert (found.scores.diff() <= 0).all()
    assert_close(detector(*scan), found, atol=0, rtol=0)
    assert torch.get_rng_state().equal(state)


def test_a_georeferenced_scan_gives_the_same_boxes_to_a_millimetre(detector, scan):
    offset = np.array([500000, 4500000, 100])
    here, there = detector(*scan), detector(scan[0] + offset, scan[1])
    assert_close(there.boxes, here.boxes + torch.tensor([*offset, 0, 0, 0]), atol=1e-3, rtol=0)
    assert there.labels.equal(here.labels)


def test_points_that_are_not_finite_are_left_out(detector, scan):
    points, colors = np.insert(scan[0], 5, np.nan, axis=0), np.insert(scan[1], 5, 0, axis=0)
    assert_close(detector(points, colors), detector(*scan))


def test_a_scan_without_colour_counts_as_black(detector, scan):
    assert_close(detector(scan[0]), detector(scan[0], 0 * scan[1]))


@pytest.mark.parametrize("size", [1, 2, 32])
def test_tiny_clouds_give_a_result(detector, scan, size):
    found = detector(scan[0][:size])
    assert len(found.boxes)
    assert found.boxes.isfinite().all()


@pytest.mark.parametrize(
    "points", [np.empty((0, 3)), np.full((4, 3), np.nan), np.ones((4, 6)), np.ones(3)]
)
def test_unusable_points_are_refused(detector, points):
    with pytest.raises(InputError, match=r"no finite point|must be \(N, 3\)"):
        detector(points)


def test_if_all_boxes_are_empty_the_likeliest_stays():
    probabilities = torch.tensor([[0.2, 0.1, 0.7], [0.1, 0.4, 0.5]])
    boxes = torch.tensor([[5.0, 0, 0, 1, 1, 1], [9, 0, 0, 1, 1, 1]])
    found = select_boxes(probabilities, boxes, torch.zeros(10, 3))
    assert_close(tuple(found), (boxes[1:], torch.tensor([[0.05, 0.2]])))
