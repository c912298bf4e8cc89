from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from pcdet3d.data.augmentation import Augmentation

NONE = Augmentation(0, 0, 0, 0, 0, 0)
VALUES = np.random.default_rng(0).uniform(0.3, 0.6, (200, 3)).astype("f4")


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_zeros_change_nothing(rng):
    np.testing.assert_array_equal(NONE.move(VALUES, rng), VALUES, strict=True)
    np.testing.assert_array_equal(NONE.recolor(VALUES, rng), VALUES, strict=True)


@pytest.mark.parametrize(("flip", "handedness"), [(0, 1), (1, -1)])
def test_turning_and_mirroring_keep_shapes_and_heights(rng, flip, handedness):
    moved = replace(NONE, rotation=180, flip=flip).move(VALUES, rng)
    np.testing.assert_allclose(pdist(moved), pdist(VALUES), atol=1e-6)
    np.testing.assert_array_equal(moved[:, 2], VALUES[:, 2])
    assert np.abs(moved - VALUES).max() > 0.01
    assert np.linalg.det(moved[:3]) / np.linalg.det(VALUES[:3]) == pytest.approx(handedness, 1e-3)


def test_scale_and_jitter_have_the_stated_size(rng):
    factors = [(replace(NONE, scale=0.1).move(VALUES, rng) / VALUES).mean() for _ in range(200)]
    assert (min(factors), max(factors)) == pytest.approx((0.9, 1.1), abs=0.01)
    noise = replace(NONE, jitter=0.01).move(VALUES, rng) - VALUES
    assert noise.std() == pytest.approx(0.01, rel=0.1)


def test_colours_are_dropped_as_often_as_stated(rng):
    augmentation = replace(NONE, color_drop=0.2)
    dropped = [(augmentation.recolor(VALUES, rng) == 0.5).all() for _ in range(500)]
    assert np.mean(dropped) == pytest.approx(0.2, abs=0.05)


def test_contrast_widens_each_channel_but_a_flat_one(rng):
    colors = VALUES * np.float32([1, 1, 0])
    stretched = replace(NONE, color_contrast=1).recolor(colors, rng)
    assert (np.ptp(stretched, axis=0) > np.ptp(colors, axis=0)).tolist() == [True, True, False]
    assert 0 <= stretched.min() <= stretched.max() <= 1
