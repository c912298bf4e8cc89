import numpy as np
import pytest

from pcdet3d.data import s3dis
from pcdet3d.data.generated import generate_room
from pcdet3d.data.rooms import subsample
from pcdet3d.inference.storeys import find_storeys


def room(seed, below=np.inf):
    points = generate_room(seed, 150).points
    return points[points[:, 2] < below]


def floors(*parts):
    return [storey.floor for storey in find_storeys(np.vstack(parts))]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("slab", [0.15, 0.4, 0.7])
def test_storeys_are_parted_between_ceiling_and_floor(seed, slab):
    points = room(seed)
    step = points[:, 2].max() + slab
    stack = np.stack([points + np.array([0, 0, level * step]) for level in range(3)])
    storeys = find_storeys(stack.reshape(-1, 3))
    assert [s.floor for s in storeys] == pytest.approx([0, step, 2 * step], abs=0.02)
    for (bottom, top, _), own in zip(storeys, stack[..., 2], strict=True):
        assert bottom <= own.min() <= own.max() < top


def test_storeys_scanned_without_their_ceilings():
    points = room(0, below=2.2)
    assert floors(points) == pytest.approx([0], abs=0.02)
    assert floors(points, points + np.array([0, 0, 3])) == pytest.approx([0, 3], abs=0.02)


def test_a_ceiling_beside_a_high_hall_is_no_floor():
    assert floors(room(0), room(1) * [1, 1, 2.5] + [8, 0, 0]) == pytest.approx([0], abs=0.05)


def test_reflections_beneath_the_floor_do_not_lower_it():
    points = room(0)
    assert floors(points, points[::20] * [1, 1, -1]) == pytest.approx([0], abs=0.02)


def test_without_a_level_surface_the_lowest_points_are_the_floor():
    haze = np.random.default_rng(0).uniform(0, 3, (5000, 3))
    assert floors(haze) == [np.percentile(haze[:, 2], 1)]


def test_real_rooms_keep_the_floor_that_training_gives_them(samples):
    for source in s3dis.find_rooms(samples / "s3dis", 0.08)[2::6]:
        points = subsample(source.read(), 0.08).points
        assert floors(points) == pytest.approx([0], abs=0.01)
        step = points[:, 2].max() + 0.3
        assert floors(points, points + np.array([0, 0, step])) == pytest.approx([0, step], abs=0.02)
