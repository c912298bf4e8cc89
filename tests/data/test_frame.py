import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from pcdet3d.data.frame import Frame, turned, wall_yaw
from pcdet3d.errors import InputError, InputWarning
from pcdet3d.io import Boxes
from tests.tiny_files import OFFSET
from tests.tiny_rooms import tiny_room

ROOM = tiny_room(per_class=1000).points * [6, 4, 3]


def corners(boxes):
    turn = Rotation.from_euler(boxes.up, boxes.yaws[0])
    return boxes.centers + turn.apply(boxes.sizes * (np.indices((2, 2, 2)).reshape(3, 8).T - 0.5))


@pytest.mark.parametrize("up", "xyz")
@pytest.mark.parametrize(("units", "metres"), [(None, 1), ("mm", 0.001), ("ft", 0.3048)])
def test_boxes_move_as_their_corners_do(up, units, metres):
    frame = Frame(units, up)
    assert_allclose(frame.to_metres_z_up(np.eye(3))["xyz".index(up)], [0, 0, metres])
    found = Boxes(np.array([[1.0, 2, 3]]), np.array([[4.0, 5, 7]]), [0.3], ["a"], [1], "z")
    own = frame.boxes_from_metres_z_up(found)
    moved = frame.to_metres_z_up(corners(own))
    assert_allclose(np.unique(moved.round(6), axis=0), np.unique(corners(found).round(6), axis=0))
    assert_allclose(corners(frame.boxes_to_metres_z_up(own)), corners(found))


def test_undeclared_units_are_checked():
    with pytest.raises(InputError, match=r"a\.ply is 3,000 units high.*--units mm"):
        Frame().check(ROOM * 1000, "a.ply")
    with pytest.raises(InputError, match="--units cm"):
        Frame().check(ROOM * 100, "a.ply")
    with pytest.warns(InputWarning, match="--units in"):
        Frame().check(ROOM / 0.0254, "a.ply")
    Frame("m").check(ROOM * 1000, "a.ply")
    Frame().check(np.r_[ROOM + OFFSET, [[0, 0, 9000], [np.nan] * 3]], "a.ply")


@pytest.mark.parametrize("degrees", [0, 2.5, -17.3, 44, 120])
def test_walls_are_found(degrees):
    points = Rotation.from_euler("z", degrees, degrees=True).apply(ROOM)
    yaw = wall_yaw(np.r_[points + OFFSET, [[0, 0, 0], [np.nan] * 3]])
    assert np.degrees(yaw) == pytest.approx((degrees + 45) % 90 - 45, abs=0.2)
    assert np.ptp(turned(points, -yaw)[2000:, :2], axis=0).min() < 0.02


@pytest.mark.parametrize("points", [np.empty((0, 3)), np.ones((1, 3)), np.ones((9, 3))])
def test_too_few_points_are_not_turned(points):
    assert wall_yaw(points) == 0


@pytest.mark.filterwarnings("error")
def test_rows_without_a_return_are_no_height():
    points = np.random.default_rng(0).uniform(400, 403, (100, 3))
    points[::5] = 0
    Frame().check(points, "a.ply")
    points[::5] = 1
    with pytest.raises(InputError, match="units high"):
        Frame().check(points, "a.ply")
