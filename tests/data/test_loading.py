import numpy as np
import pytest
from torch.utils.data import DistributedSampler

from pcdet3d.data.augmentation import Augmentation
from pcdet3d.data.cache import Job, prepare
from pcdet3d.data.crops import crop_around
from pcdet3d.data.loading import CropPlanner, PlannedCrop, TrainingCrops, WholeRooms
from pcdet3d.data.rooms import GridRoom, Room


@pytest.fixture(scope="module")
def rooms(tmp_path_factory):
    """Floors 4 m wide and 4, 8 and 24 m long, whose red channel tells the labels."""

    def job(length):
        rng = np.random.default_rng(length)
        points = rng.random((length * 400, 3)) * [length, 4, 0]
        labels = rng.integers(13, size=len(points))
        colors = np.column_stack([labels] * 3)
        room = GridRoom.pack(Room(points, colors, labels), np.arange(len(points)), labels)
        return Job(str(length), [], {}, room._asdict)

    return [prepare([job(length)], tmp_path_factory.mktemp("cache"))[0] for length in (4, 8, 24)]


def plan(rooms, count, epoch=0, seed=0, world_size=1, rank=0):
    planner = CropPlanner(rooms, 800, count, seed, world_size, rank)
    planner.set_epoch(epoch)
    assert len(planner) == count
    return list(planner)


def test_crops_spread_evenly_over_all_rooms(rooms):
    visits = [np.zeros(len(room.arrays["points"])) for room in rooms]
    for crop in plan(rooms, 100):
        visits[crop.room][crop_around(rooms[crop.room].arrays["points"], crop.centre, 800)[0]] += 1
    assert min(room.min() for room in visits) >= 1
    assert [room.mean() for room in visits] == pytest.approx([100 * 800 / 14400] * 3, rel=0.25)


def test_processes_share_out_one_plan(rooms):
    whole = [crop.seed for crop in plan(rooms, 12)]
    for rank in range(3):
        assert [crop.seed for crop in plan(rooms, 4, world_size=3, rank=rank)] == whole[rank::3]


def test_each_seed_epoch_and_process_has_its_own_stream(rooms):
    crops = TrainingCrops(rooms, 800, Augmentation())

    def draw():
        return [
            crops[crop].features.tobytes()
            for seed, epoch, rank in np.ndindex(2, 2, 2)
            for crop in plan(rooms, 2, epoch, seed, 2, rank)
        ]

    assert len(set(draw())) == 16
    assert draw() == draw()


def test_a_small_room_is_taken_whole_and_filled_up(rooms):
    crops = TrainingCrops(rooms, 2000, Augmentation(0, 0, 0, 0, 0, 0))
    crop = crops[PlannedCrop(0, np.float32([1, 2, 3]), 0)]
    assert crop.features.shape == (2000, 6)
    expected = rooms[0].arrays["points"] - np.float32([1, 2, 0])
    np.testing.assert_array_equal(np.unique(crop.points, axis=0), np.unique(expected, axis=0))
    np.testing.assert_array_equal(crop.features[:, :3], crop.points)
    np.testing.assert_array_equal(((crop.features[:, 3] / 4 + 0.5) * 255).round(), crop.labels)


@pytest.mark.parametrize("world_size", [1, 2, 4])
def test_every_room_is_scored_once_on_any_number_of_processes(rooms, world_size):
    dataset = WholeRooms(rooms, world_size)
    shares = [list(DistributedSampler(dataset, world_size, rank)) for rank in range(world_size)]
    sizes = [len(dataset[index].full_labels) for share in shares for index in share]
    assert sorted(size for size in sizes if size) == [1600, 3200, 9600]
