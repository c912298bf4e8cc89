import numpy as np
import pytest
import torch

from pcdet3d.data.modules import S3DIS, GeneratedRooms
from pcdet3d.errors import InputError
from tests.tiny_rooms import write_areas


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
