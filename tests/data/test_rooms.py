import numpy as np
from scipy.spatial import KDTree

from pcdet3d.data.rooms import subsample
from tests.tiny_rooms import tiny_room


def test_each_point_is_led_to_its_nearest_grid_point():
    room = tiny_room()
    grid = subsample(room, 0.15371)
    assert len(grid.points) < len(room.points) / 3
    cells = np.floor((room.points - room.points.min(axis=0)) / 0.15371)
    means = [room.points[(cells == cell).all(1)].mean(0) for cell in np.unique(cells, axis=0)]
    distances, _ = KDTree(means).query(room.points)
    moved = grid.points + np.min(means, axis=0)
    found = np.linalg.norm(moved[grid.nearest] - room.points, axis=1)
    np.testing.assert_allclose(found, distances, atol=1e-5)
    np.testing.assert_array_equal(grid.full_labels, room.labels)


def test_far_off_coordinates_lose_nothing():
    room = tiny_room()
    far = room._replace(points=room.points + np.array([500_000, 4_500_000, 100]))
    np.testing.assert_allclose(
        subsample(far, 0.0437).points, subsample(room, 0.0437).points, atol=1e-6
    )


def test_a_stray_point_below_the_floor_does_not_lift_the_room():
    room = tiny_room()
    room.points[0, 2] = -3
    grid = subsample(room, 0.04)
    assert np.median(grid.points[grid.labels == 1, 2]) == 0
