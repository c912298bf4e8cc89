import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from pcdet3d.data.rooms import RoomSource
from pcdet3d.data.segmentation import S3DIS, GeneratedRooms, RoomDataModule
from pcdet3d.errors import InputError
from tests.tiny_rooms import tiny_room, write_areas


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    root, cache = write_areas(tmp_path_factory.mktemp("s3dis")), tmp_path_factory.mktemp("cache")
    defaults = {"val_rooms": ["Area_3/*"], "num_points": 64, "batch_size": 2, "steps_per_epoch": 3}
    return lambda **settings: S3DIS(root, cache_dir=cache, **defaults | settings)


def test_rooms_are_split_by_any_of_the_patterns(make):
    data = make(val_rooms=["Area_1/*", "*/office_[23]"])
    assert [room.name for room in data.training_rooms] == ["Area_2/office_1", "Area_3/office_1"]
    assert [len(room.full_labels) for room in data.val_dataloader()] == [500, 600, 600, 600]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"val_rooms": ["Area_1/*", "Area_5/*"]}, r"'Area_5/\*' matches none of the 6 rooms"),
        ({"val_rooms": ["*"]}, "leaves no room to train on"),
        ({"val_rooms": []}, "val_rooms is empty"),
        ({"num_points": 0}, "num_points must be above 0"),
    ],
)
def test_mistakes_are_named(make, settings, message):
    with pytest.raises(InputError, match=message):
        make(**settings).prepare_data()


def test_classes_are_counted_in_the_training_rooms_alone(make):
    assert make(cell_size=1e-4).class_counts() == pytest.approx([600, 600, 500] + [0] * 10, abs=2)


def test_preparation_writes_nothing_under_the_root(make):
    data = make(cell_size=0.3)
    before = {path: path.stat().st_mtime_ns for path in data.root.rglob("*")}
    data.prepare_data()
    assert {path: path.stat().st_mtime_ns for path in data.root.rglob("*")} == before
    assert data.class_counts().sum() < make().class_counts().sum() / 5


def test_batches_do_not_depend_on_the_workers(make):
    def two_epochs(num_workers):
        torch.manual_seed(5)
        loader = make(num_workers=num_workers).train_dataloader()
        batches = list(loader)
        loader.sampler.set_epoch(1)
        return torch.stack([batch.features for batch in [*batches, *loader]]), torch.rand(1)

    alone = two_epochs(0)
    assert alone[0].shape == (6, 2, 64, 6)
    torch.testing.assert_close(two_epochs(2), alone, rtol=0, atol=0)


def test_generated_rooms_take_the_same_path(tmp_path):
    data = GeneratedRooms(2, val_rooms=["room_000"], num_points=500, cache_dir=tmp_path)
    assert next(iter(data.train_dataloader())).labels.shape == (6, 500)
    (room,) = data.val_dataloader()
    assert np.mean(room.labels[room.nearest] == room.full_labels) > 0.95


def own_module(tmp_path, **changes):
    class Own(RoomDataModule):
        classes = ("ceiling", "floor", "wall")

        def find_rooms(self):
            return [RoomSource("hall", [Path(__file__)], lambda: tiny_room()._replace(**changes))]

    return Own("hall", cell_size=1e-4, cache_dir=tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": np.full(600, 3)}, "label 3 is none of the classes 0 to 2"),
        ({"points": np.full((600, 3), np.nan)}, "some coordinates are not finite"),
        ({"colors": np.full((600, 3), 65000)}, "colours run from 65000"),
    ],
)
def test_a_users_own_rooms_are_checked(tmp_path, changes, message):
    with pytest.raises(InputError, match=rf"test_segmentation.py \(room hall\): {message}"):
        own_module(tmp_path, **changes).val_dataloader()


def test_colours_may_be_fractions(tmp_path):
    (fractions,) = own_module(tmp_path / "a", colors=tiny_room().colors / 255).val_dataloader()
    (whole,) = own_module(tmp_path / "b").val_dataloader()
    assert np.array_equal(fractions.colors, whole.colors)


def test_a_copy_of_an_area_is_not_trained_on(tmp_path):
    shutil.copytree(write_areas(tmp_path) / "Area_3", tmp_path / "Area_3 copy")
    with pytest.raises(InputError, match="Area_3 copy looks like a copy"):
        S3DIS(tmp_path, val_rooms="Area_3/*").prepare_data()
