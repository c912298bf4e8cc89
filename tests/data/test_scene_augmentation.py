from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet3d.data.scene_augmentation import SceneAugmentation
from pcdet3d.data.scenes import DetectorInput, Scene, bounding_box, floor_level

generators = st.integers(0, 2**32).map(np.random.default_rng)


def scene_of(points, boxes):
    colors = np.arange(len(points))[:, None].repeat(3, axis=1)  # each point's identity
    return Scene(np.float32(points), colors, np.float32(boxes), np.arange(len(boxes)))


@given(generators)
def test_a_moved_box_is_the_hull_of_its_moved_corners(rng):
    box = np.concatenate([rng.uniform(-3, 3, 3), rng.uniform(0.1, 2, 3)])
    corners = box[:3] + box[3:] * list(product((-0.5, 0.5), repeat=3))
    moved = SceneAugmentation(rotation=40).move(scene_of(corners, [box]), rng)
    assert moved.boxes[0] == pytest.approx(bounding_box(moved.points), abs=1e-5)
    assert moved.points.dtype == moved.boxes.dtype == np.float32


def test_the_published_mirrors_and_turns():
    rng, axes = np.random.default_rng(0), scene_of(np.eye(3), np.empty((0, 6)))
    matrices = np.stack([SceneAugmentation().move(axes, rng).points for _ in range(400)])
    _, counts = np.unique(np.sign(matrices.diagonal(0, 1, 2)), axis=0, return_counts=True)
    assert counts == pytest.approx([100] * 4, abs=30)
    assert 4.9 < np.degrees(np.arcsin(matrices[:, 0, 1])).max() <= 5


@given(generators)
def test_a_cut_keeps_a_cuboid_of_enough_points_and_the_whole_boxes_centred_in_it(rng):
    scene = scene_of(rng.uniform(0, [8, 4, 2], (600, 3)), rng.uniform(0, [8, 4, 2] * 2, (5, 6)))
    cut = SceneAugmentation(crop_min_points=150).cut(scene, rng)
    assert 150 <= len(cut.points) < 600
    low, high = cut.points.min(axis=0), cut.points.max(axis=0)
    points, boxes = (
        np.flatnonzero(((places >= low) & (places <= high)).all(axis=1))
        for places in (scene.points, scene.boxes[:, :3])
    )
    assert cut.colors[:, 0].tolist() == points.tolist()
    assert cut.labels.tolist() == boxes.tolist() != []
    np.testing.assert_array_equal(cut.boxes, scene.boxes[boxes])


def test_a_scene_stays_whole_if_no_cuboid_will_do():
    rng = np.random.default_rng(0)
    scene = scene_of(rng.random((600, 3)), [[9, 9, 9, 1, 1, 1]])
    assert SceneAugmentation().cut(scene, rng) is scene
    assert SceneAugmentation(crop_min_points=10).cut(scene, rng) is scene
    without_boxes = scene_of(scene.points, np.empty((0, 6)))
    assert len(SceneAugmentation(crop_min_points=10).cut(without_boxes, rng).points) < 600
    assert SceneAugmentation(0, 10).cut(without_boxes, rng) is without_boxes


def test_points_are_drawn_with_replacement_only_if_there_are_too_few():
    inputs, rng = DetectorInput(1000), np.random.default_rng(0)
    assert len(set(inputs.draw(1000, rng))) == len(inputs.draw(3, rng)) == 1000


def test_colour_and_height_features():
    points = np.float32([[0, 0, -9], *[[0, 0, 1]] * 200, [0, 0, 3]])  # one stray below the floor
    inputs = DetectorInput(10, use_color=True, use_height=True)
    features = inputs.features(points, np.full((202, 3), 255, np.uint8), floor_level(points))
    assert features.shape == (202, inputs.channels)
    assert features[-1] == pytest.approx([145.2 / 256, 157.8 / 256, 171.2 / 256, 2])
