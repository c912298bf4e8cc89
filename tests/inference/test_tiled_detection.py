"""With a detector that makes no mistakes: it boxes each cluster of red points that it is shown."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import fclusterdata

from pcdet3d.data.frame import turned
from pcdet3d.data.scenes import bounding_box
from pcdet3d.inference import Detections, Detector, Predictor, blocks
from pcdet3d.inference.tiled_detection import detect_in_tiles, scene_size
from tests.tiny_checkpoints import detection_checkpoint

CHAIR = np.array([0.5, 0.7, 0.9])


class FindsRed:
    def __init__(self, changes_its_mind=False):
        self.changes_its_mind, self.shown, self.boxes = changes_its_mind, [], 0

    def __call__(self, points, colors):
        self.shown.append(np.ptp(points, axis=0))
        red = points[colors[:, 0] > 0].astype(np.float64)
        clusters = fclusterdata(red, 0.45, "distance") if len(red) > 1 else np.ones(len(red))
        boxes = [bounding_box(red[clusters == cluster]) for cluster in np.unique(clusters)]
        self.boxes += len(boxes)
        scores = torch.zeros(len(boxes), 2)
        scores[:, len(self.shown) % 2 * self.changes_its_mind] = 0.9
        return Detections(torch.tensor(np.reshape(boxes, (-1, 6))), scores)


def hall(length, chairs):
    """Floor, ceiling and two walls, 6 m wide and 3 m high, with red chairs at places (x, y)."""
    shell = np.random.default_rng(0).uniform(0, [length, 6, 3], (4, 150 * length, 3))
    shell[0, :, 2], shell[1, :, 2], shell[2, :, 1], shell[3, :, 1] = 0, 3, 0, 6
    lattice = (np.indices((4, 4, 4)).reshape(3, -1).T / 3 - 0.5) * CHAIR
    centers = np.array([(x, y, 0.5) for x, y in chairs])
    points = np.vstack([*shell, *(lattice + center for center in centers)])
    colors = np.zeros(points.shape, np.uint8)
    colors[-64 * len(chairs) :, 0] = 255
    return points, colors, centers


def in_order(centers):
    return centers[np.lexsort(centers.round(1).T)]


@pytest.mark.parametrize("changes_its_mind", [False, True])
@pytest.mark.parametrize("x", [6.5, 7.8, 8.0, 8.2, 9.5])
def test_a_chair_across_a_tile_border_gets_one_box(x, changes_its_mind):
    points, colors, centers = hall(16, [(x, 3)])
    detector = FindsRed(changes_its_mind)
    found = detect_in_tiles(detector, points, colors)
    assert detector.boxes > 1, "several tiles see it"
    assert_allclose(found.boxes, [[*centers[0], *CHAIR]], atol=1e-3)


@pytest.mark.parametrize("block_points", [5000, 10**6])
def test_each_chair_of_two_storeys_gets_one_box(monkeypatch, block_points):
    monkeypatch.setattr(blocks, "_BLOCK_POINTS", block_points)
    points, colors, centers = hall(40, [(x, 2 + x % 2) for x in np.arange(1, 39, 1.1)])
    points, centers = (np.vstack([xyz, xyz + np.array([0, 0, 3.3])]) for xyz in (points, centers))
    detector, done = FindsRed(), []
    found = detect_in_tiles(detector, points, np.vstack([colors, colors]), done.append)
    assert_allclose(in_order(found.boxes[:, :3].numpy()), in_order(centers), atol=1e-3)
    assert (np.max(detector.shown, axis=0) < [6.2, 6.2, 3.1]).all()
    assert sum(done) == pytest.approx(len(points))


def test_strays_are_kept_from_the_detector():
    points, colors, _ = hall(8, [(4, 3)])
    points[:3] = [[300, 0, 1], [4, 3, -1], [4, 3, 40]]
    detector = FindsRed()
    assert len(detect_in_tiles(detector, points, colors).boxes) == 1
    assert_allclose(detector.shown, [[8, 6, 3]], atol=0.05)


def test_tiles_resemble_the_training_scenes():
    points, colors, _ = hall(20, [(4, 3)])
    low = points[points[:, 2] < 2.2]
    assert scene_size([low, low / 2, low * [3, 1, 1]]) == pytest.approx([20, 2.2], abs=0.02)
    detector = FindsRed()
    detect_in_tiles(detector, points, colors, trained_on=[20, 2.2])
    assert_allclose(detector.shown, [[20, 6, 2.2]], atol=0.05)


@pytest.mark.parametrize("degrees", [-30, 0, 20])
def test_boxes_follow_a_room_that_is_not_aligned(tmp_path, monkeypatch, degrees):
    monkeypatch.setattr(Detector, "__call__", FindsRed())
    points, colors, centers = hall(8, [(2, 2)])
    yaw, far = np.radians(degrees), np.array([500_000, 4_500_000, 100])
    boxes = Predictor(detection_checkpoint(tmp_path / "a.ckpt"))(turned(points, yaw) + far, colors)
    assert_allclose(boxes.centers - far, turned(centers, yaw), atol=1e-3)
    assert_allclose(boxes.sizes, [CHAIR], atol=5e-3)
    assert_allclose(boxes.yaws, [yaw], atol=5e-3)
    assert boxes.classes == ["chair"]
