"""Lightning data modules for segmentation."""

import logging
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import torch
from lightning import LightningDataModule
from lightning.fabric.utilities import suggested_max_num_workers
from torch.utils.data import DataLoader, DistributedSampler

from pcdet3d.data import cache, generated, s3dis
from pcdet3d.data.augmentation import Augmentation
from pcdet3d.data.loading import CropPlanner, TrainingCrops, WholeRooms
from pcdet3d.data.rooms import UNLABELLED, Room, RoomSource, subsample
from pcdet3d.data.s3dis_readers import CLASSES
from pcdet3d.data.split import match_rooms
from pcdet3d.errors import InputError

log = logging.getLogger(__name__)


class RoomDataModule(LightningDataModule):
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

    classes: Sequence[str]

    def __init__(
        self,
        val_rooms: list[str],
        num_points: int = 40960,
        batch_size: int = 6,
        steps_per_epoch: int = 500,
        cell_size: float = 0.04,
        augmentation: Augmentation = Augmentation(),  # noqa: B008 (it is frozen)
        num_workers: int | None = None,
        cache_dir: str | Path | None = None,
    ) -> None:
        super().__init__()
        self.val_rooms = val_rooms
        self.num_points = num_points
        self.batch_size = batch_size
        self.steps_per_epoch = steps_per_epoch
        self.cell_size = cell_size
        self.augmentation = augmentation
        self.num_workers = num_workers
        self.cache_dir = Path(cache_dir or platformdirs.user_cache_dir("pcdet3d")).expanduser()
        self.seed = torch.initial_seed()
        for name in ("num_points", "batch_size", "steps_per_epoch", "cell_size"):
            if not getattr(self, name) > 0:
                raise InputError(f"data.{name} must be above 0, not {getattr(self, name)}")

    def find_rooms(self) -> list[RoomSource]:
        """All rooms, at least one, in a fixed order."""
        raise NotImplementedError

    @cached_property
    def sources(self) -> list[RoomSource]:
        return self.find_rooms()

    @cached_property
    def held_out_names(self) -> set[str]:
        return match_rooms([source.name for source in self.sources], self.val_rooms)

    @cached_property
    def held_out_rooms(self) -> list[cache.Entry]:
        return self._prepare([room for room in self.sources if room.name in self.held_out_names])

    @cached_property
    def training_rooms(self) -> list[cache.Entry]:
        sources = [room for room in self.sources if room.name not in self.held_out_names]
        if not sources:
            raise InputError(f"val_rooms {self.val_rooms} leaves no room to train on")
        return self._prepare(sources)

    def prepare_data(self) -> None:
        fitting = self.trainer is None or self.trainer.state.fn == "fit"
        training = f"{len(self.training_rooms)} to train on, " if fitting else ""
        log.info("Rooms: %s%d held out", training, len(self.held_out_rooms))

    def class_counts(self) -> np.ndarray:
        """The number of grid points of each class in the training rooms."""
        labels = np.concatenate([room.arrays["labels"] for room in self.training_rooms])
        return np.bincount(labels[labels != UNLABELLED], minlength=len(self.classes))

    def train_dataloader(self) -> DataLoader:
        rooms = self.training_rooms
        crops_per_process = self.steps_per_epoch * self.batch_size
        planner = CropPlanner(rooms, self.num_points, crops_per_process, self.seed, *self._place())
        if self.trainer is not None:  # on resuming, workers start before Lightning sets the epoch
            planner.set_epoch(self.trainer.fit_loop.epoch_progress.current.processed)
        on_gpu = self.trainer is not None and self.trainer.strategy.root_device.type == "cuda"
        workers = self.num_workers
        if workers is None:
            workers = min(4, suggested_max_num_workers(self._place()[0])) if on_gpu else 0
        return DataLoader(
            TrainingCrops(rooms, self.num_points, self.augmentation),
            self.batch_size,
            sampler=planner,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=on_gpu,
            generator=torch.Generator(),  # else the worker count would affect the global generator
        )

    def val_dataloader(self) -> DataLoader:
        world_size, rank = self._place()
        rooms = WholeRooms(self.held_out_rooms, world_size)
        return DataLoader(
            rooms,
            batch_size=None,
            sampler=DistributedSampler(rooms, world_size, rank, shuffle=False),
            collate_fn=lambda room: room,  # stays in NumPy, where it is cropped
            generator=torch.Generator(),
        )

    def test_dataloader(self) -> DataLoader:
        return self.val_dataloader()

    def _place(self) -> tuple[int, int]:
        """The number of processes, and the rank of this one."""
        return (self.trainer.world_size, self.trainer.global_rank) if self.trainer else (1, 0)

    def _prepare(self, sources: list[RoomSource]) -> list[cache.Entry]:
        settings = {"cell_size": self.cell_size, "classes": self.classes}
        jobs = [
            cache.Job(room.name, room.files, settings, partial(_grid_arrays, room, self.cell_size))
            for room in sources
        ]
        return cache.prepare(jobs, self.cache_dir)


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
        if num_rooms < 1:
            raise InputError(f"data.num_rooms must be above 0, not {num_rooms}")
        self.num_rooms = num_rooms

    def find_rooms(self) -> list[RoomSource]:
        code = sorted(Path(generated.__file__).parent.rglob("*.py"))
        return [
            RoomSource(f"room_{seed:03}", code, partial(_generate, seed))
            for seed in range(self.num_rooms)
        ]


def _generate(seed: int) -> Room:
    room = generated.generate_room(seed)
    return Room(room.points, room.colors, room.labels)


def _grid_arrays(source: RoomSource, cell_size: float) -> dict[str, np.ndarray]:
    room = source.read()
    return (subsample(room, cell_size) if isinstance(room, Room) else room)._asdict()
