"""Lightning data modules for segmentation."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import DataLoader

from pcdet3d.data import cache, generated, s3dis
from pcdet3d.data.augmentation import Augmentation
from pcdet3d.data.base import SplitDataModule
from pcdet3d.data.loading import CropPlanner, TrainingCrops
from pcdet3d.data.rooms import UNLABELLED, GridRoom, Room, RoomSource, subsample
from pcdet3d.data.s3dis_readers import CLASSES


class RoomDataModule(SplitDataModule):
    """Labelled rooms: crops of them for training, and whole held-out ones for scoring.

    A subclass names its `classes` and implements `find_rooms`.

    Args:
        val_rooms: Glob patterns for the rooms to hold out. Validation and test both score these.
        num_points: Points in a crop.
        batch_size: Crops in a training step, per process.
        steps_per_epoch: Training steps in an epoch.
        cell_size: Edge of the grid cells that rooms are subsampled to, in metres.
        augmentation: Random changes to the training crops.
        num_workers: Loader processes. By default none on CPU, and up to 4 for each GPU.
        cache_dir: Where prepared rooms are kept. By default in the user's cache folder.
    """

    record = GridRoom
    label_ids: list[int] | None = None  # the id that stands for each class in a user's files

    def __init__(
        self,
        val_rooms: list[str] | str | None,
        num_points: int = 40960,
        batch_size: int = 6,
        steps_per_epoch: int = 500,
        cell_size: float = 0.04,
        augmentation: Augmentation = Augmentation(),  # noqa: B008 (it is frozen)
        num_workers: int | None = None,
        cache_dir: str | Path | None = None,
    ) -> None:
        super().__init__(val_rooms, num_points, batch_size, num_workers, cache_dir)
        self.steps_per_epoch = steps_per_epoch
        self.cell_size = cell_size
        self.augmentation = augmentation
        self._require_positive("steps_per_epoch", "cell_size")

    def job(self, source: RoomSource) -> cache.Job:
        settings = {"cell_size": self.cell_size, "classes": self.classes}
        build = partial(_grid_arrays, source, self.cell_size, len(self.classes))
        return cache.Job(source.name, source.files, settings, build)

    def class_counts(self) -> np.ndarray:
        """The number of grid points of each class in the training rooms."""
        labels = np.concatenate([room.arrays["labels"] for room in self.training_rooms])
        return np.bincount(labels[labels != UNLABELLED], minlength=len(self.classes))

    def train_dataloader(self) -> DataLoader:
        rooms = self.training_rooms
        crops_per_process = self.steps_per_epoch * self.batch_size
        planner = CropPlanner(rooms, self.num_points, crops_per_process, self.seed, *self._place())
        crops = TrainingCrops(rooms, self.num_points, self.augmentation)
        return self._training_loader(crops, planner)


class S3DIS(RoomDataModule):
    """S3DIS, as downloaded or as prepared by PointNet, RandLA-Net or Pointcept.

    Args:
        root: The folder that holds the rooms, or the one above it. It is only read.
    """

    classes = CLASSES

    def __init__(self, root: str | Path, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.root = Path(root).expanduser()

    def find_rooms(self) -> list[RoomSource]:
        return s3dis.find_rooms(self.root, self.cell_size)


class GeneratedRooms(RoomDataModule):
    """Generated rooms with the classes of S3DIS, named `room_000` and so on after their seeds.

    Args:
        num_rooms: How many to generate, the held-out ones included.
    """

    classes = CLASSES

    def __init__(self, num_rooms: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_rooms = num_rooms
        self._require_positive("num_rooms")

    def find_rooms(self) -> list[RoomSource]:
        code = sorted(Path(generated.__file__).parent.rglob("*.py"))
        return [
            RoomSource(f"room_{seed:03}", code, partial(_generate, seed))
            for seed in range(self.num_rooms)
        ]


def _generate(seed: int) -> Room:
    room = generated.generate_room(seed)
    return Room(room.points, room.colors, room.labels)


def _grid_arrays(source: RoomSource, cell_size: float, num_classes: int) -> dict[str, np.ndarray]:
    room = source.read()
    if isinstance(room, Room):
        name = f"{source.files[0]} (room {source.name})" if source.files else source.name
        room = subsample(room.checked(name, num_classes).with_byte_colors(), cell_size)
    return room._asdict()
