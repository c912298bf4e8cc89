import numpy as np
import pytest

from pcdet3d.viz.cutaway import in_the_way, storey_borders


def test_the_ceiling_and_the_near_walls_go_and_all_else_stays(room):
    points, labels = room
    x, y, z = points.T
    is_cut = in_the_way(points)
    is_near = ((x < 0.1) & (y < 3)) | ((y < 0.1) & (x < 5))
    is_far = (x > 5.9) | (y > 3.9)
    assert is_cut[labels == 0].all()
    assert is_cut[is_near & (z > 0.3)].all()
    assert not is_cut[is_far & (z < 2.5)].any()
    assert not is_cut[(labels == 1) | (labels == 40)].any()


def test_a_sloping_ceiling_goes_too(room):
    points, labels = room
    sloping = points * np.c_[np.ones((len(points), 2)), 1 + points[:, 0] / 15]
    assert in_the_way(sloping)[labels == 0].all()


def test_furniture_stays_in_a_scan_without_ceiling_or_walls(room):
    points, labels = room
    cupboard = np.random.default_rng(0).uniform((3, 2, 0), (3.5, 2.5, 1), (2000, 3))
    assert not in_the_way(np.concatenate([points[labels == 1], cupboard])).any()


@pytest.mark.parametrize("pitch", [3.0, 3.3, 4.5])
def test_storeys_are_parted_between_a_ceiling_and_the_next_floor(room, pitch):
    borders = storey_borders(np.concatenate([room[0] + (0, 0, pitch * n) for n in range(3)]))
    assert len(borders) == 2
    for storey, border in enumerate(borders):
        assert storey * pitch + 2.9 < border < (storey + 1) * pitch + 0.01


def test_a_hall_beside_a_lower_room_is_one_storey(room):
    hall = room[0] * (1, 1, 1.9) + (6, 0, 0)
    assert not len(storey_borders(room[0]))
    assert not len(storey_borders(np.concatenate([room[0], hall])))
