import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from pcdet3d.data.generated import generate_room
from pcdet3d.data.generated.objects import block, door
from pcdet3d.data.generated.scanner import scan
from pcdet3d.data.generated.scene import Label, Pose, Scene

GREY = np.full(3, 0.5)


@pytest.fixture(scope="module")
def rooms():
    return [generate_room(seed, density=200) for seed in range(30)]


@pytest.fixture
def corner():
    """A floor, and a wall along y = 0."""
    scene = Scene((4, 4, 3))
    scene.add(Label.FLOOR, block(4, 4, (0, 0), GREY), Pose(2, 0))
    scene.add(Label.WALL, block(4, 0, (0, 3), GREY), Pose(2, 0))
    return scene


def count_within(room, low, high):
    return ((room.points > low) & (room.points < high)).all(axis=1).sum()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**64), density=st.floats(1e-3, 100))
def test_any_seed_gives_a_repeatable_well_formed_room(seed, density):
    room = generate_room(seed, density)
    n = len(room.points)
    assert [array.shape for array in room] == [(n, 3), (n, 3), (n,), (n,)]
    assert [array.dtype for array in room] == [np.float32, np.uint8, np.uint8, np.int32]
    assert all(array.flags.c_contiguous for array in room)
    assert count_within(room, (-0.3, -0.3, -0.1), (10.3, 10.3, 3.3)) == n
    assert all(map(np.array_equal, room, generate_room(seed, density)))


def test_default_rooms_hold_about_100_000_points():
    assert 80_000 < np.mean([len(generate_room(seed).points) for seed in range(5)]) < 120_000


def test_density_changes_the_sampling_and_not_the_room():
    coarse, fine = generate_room(0, 100), generate_room(0, 2500)
    assert len(fine.points) / len(coarse.points) == pytest.approx(25, rel=0.05)
    distances, nearest = KDTree(fine.points).query(coarse.points)
    assert np.quantile(distances, 0.99) < 0.04
    assert (fine.instances[nearest] == coarse.instances).mean() > 0.97
    assert len(np.unique(fine.points, axis=0)) == len(fine.points)


@pytest.mark.parametrize("density", [0, -1, np.nan, np.inf])
def test_bad_density_is_refused(density):
    with pytest.raises(ValueError, match="density"):
        generate_room(0, density)


def test_any_six_rooms_hold_every_class(rooms):
    for first in range(len(rooms) - 5):
        labels = np.concatenate([room.labels for room in rooms[first : first + 6]])
        assert np.bincount(labels, minlength=13).min() > 200


def test_an_instance_is_one_object(rooms):
    for room in rooms:
        for instance in np.unique(room.instances):
            members = room.instances == instance
            (label,) = np.unique(room.labels[members])
            if label == Label.CHAIR:
                assert np.ptp(room.points[members], axis=0).max() < 1.2


def test_colour_alone_does_not_give_the_class_away(rooms):
    colors = np.concatenate([room.colors[::40] for room in rooms])
    labels = np.concatenate([room.labels[::40] for room in rooms])
    half = len(labels) // 2
    _, nearest = KDTree(colors[:half]).query(colors[half:])
    assert (labels[nearest] == labels[half:]).mean() < 0.5


def test_objects_may_touch_but_not_overlap_or_leave_the_room(corner):
    cube = block(1, 1, (0, 1), GREY)
    assert corner.add(Label.CLUTTER, cube, Pose(2, 0))
    assert corner.add(Label.CLUTTER, cube, Pose(2, 0, 1))
    assert not corner.add(Label.CLUTTER, cube, Pose(2.9, 0))
    assert not corner.add(Label.CLUTTER, cube, Pose(0.4, 2))


def test_hidden_faces_get_no_points(corner):
    corner.add(Label.BOOKCASE, block(1, 0.4, (0, 2), GREY), Pose(2, 0))
    corner.add(Label.TABLE, block(1, 1, (0.6, 0.8), GREY), Pose(2, 2))
    room = scan(corner, 1000, np.random.default_rng(0))
    assert count_within(room, (1.55, -1, -1), (2.45, 0.35, 1.95)) == 0
    assert count_within(room, (1.55, 0.35, 0.05), (2.45, 0.45, 1.95)) > 1000
    assert count_within(room, (1.55, 2.05, 0.5), (2.45, 2.95, 0.7)) == 0
    assert count_within(room, (1.55, 2.05, 0.7), (2.45, 2.95, 0.9)) > 400


def test_a_door_cuts_the_wall_and_keeps_its_way_free(corner):
    rng = np.random.default_rng(0)
    assert corner.add(Label.DOOR, door(rng, 1), Pose(2, 0))
    assert not corner.add(Label.CLUTTER, block(0.3, 0.3, (0, 1), GREY), Pose(2, 0.3))
    room = scan(corner, 1000, rng)
    assert count_within(room, (1.65, -0.03, 0.05), (2.35, 0.03, 1.95)) == 0
    assert count_within(room, (1.65, -0.03, 2.3), (2.35, 0.03, 3)) > 200
