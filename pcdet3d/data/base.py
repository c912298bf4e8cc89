"""What a data module does whatever the task."""

import logging
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import platformdirs
import torch
from lightning import LightningDataModule
from lightning.fabric.utilities import suggested_max_num_workers
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from pcdet3d.data import cache
from pcdet3d.data.loading import WholeRooms
from pcdet3d.data.split import match_rooms
from pcdet3d.errors import InputError

log = logging.getLogger(__name__)


class SplitDataModule(LightningDataModule):
    """Finds rooms, holds some out, prepares them through the cache, and loads them.

    A subclass names its `classes` and its `record`, and implements `find_rooms`, `job` and
    `train_dataloader`.
    """

    classes: Sequence[str]
    record: Callable[..., Any]  # the named tuple of a prepared room's arrays

    def __init__(
        self,
        val_rooms: list[str] | str | None,
        num_points: int,
        batch_size: int,
        num_workers: int | None,
        cache_dir: str | Path | None,
    ) -> None:
        super().__init__()
        self.val_rooms = [val_rooms] if isinstance(val_rooms, str) else val_rooms
        self.num_points = num_points
        self.batch_size = batch_size
        self.num_workers = num_workers
        self.cache_dir = Path(cache_dir or platformdirs.user_cache_dir("pcdet3d")).expanduser()
        self.seed = torch.initial_seed()
        self._trained_earlier: set[str] = set()  # by the checkpoint that was loaded
        self._require_positive("num_points", "batch_size")
        if num_workers is not None and num_workers < 0:
            raise InputError(f"data.num_workers must be 0 or more, not {num_workers}")

    def __str__(self) -> str:
        # Lightning's own builds every loader, so a mere debug message would prepare all rooms.
        return type(self).__name__

    def find_rooms(self) -> Sequence[Any]:
        """All rooms, at least one, in a fixed order. Each has a `name`."""
        raise NotImplementedError

    def job(self, source: Any) -> cache.Job:
        """How to prepare one of the rooms found."""
        raise NotImplementedError

    @cached_property
    def sources(self) -> Sequence[Any]:
        return self.find_rooms()

    @cached_property
    def held_out_names(self) -> set[str]:
        return match_rooms([source.name for source in self.sources], self.val_rooms or [])

    @cached_property
    def training_names(self) -> set[str]:
        return {source.name for source in self.sources} - self.held_out_names

    @cached_property
    def held_out_rooms(self) -> list[cache.Entry]:
        return self._prepare(self.held_out_names)

    @cached_property
    def training_rooms(self) -> list[cache.Entry]:
        if not self.training_names:
            raise InputError(f"val_rooms {self.val_rooms} leaves no room to train on")
        return self._prepare(self.training_names)

    def prepare_data(self) -> None:
        fitting = self.trainer is None or self.trainer.state.fn == "fit"
        training = f"{len(self.training_rooms)} to train on, " if fitting else ""
        log.info("Rooms: %s%d held out", training, len(self.held_out_rooms))

    def state_dict(self) -> dict[str, Any]:
        trained_on = sorted(self._trained_earlier | self.training_names)
        return {"val_rooms": self.val_rooms, "trained_on": trained_on}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._trained_earlier = set(state["trained_on"])
        if (seen := self._trained_earlier & self.held_out_names) and self._place()[1] == 0:
            log.warning(
                "No held-out scores: the checkpoint trained on %d of these rooms, such as %s",
                len(seen),
                min(seen),
            )

    def val_dataloader(self) -> DataLoader:
        world_size, rank = self._place()
        rooms = WholeRooms(self.held_out_rooms, world_size, self.record)
        return DataLoader(
            rooms,
            batch_size=None,
            sampler=DistributedSampler(rooms, world_size, rank, shuffle=False),
            collate_fn=lambda room: room,  # stays in NumPy, where it is cropped or sampled
            generator=torch.Generator(),
        )

    def test_dataloader(self) -> DataLoader:
        return self.val_dataloader()

    def _training_loader(
        self, dataset: Dataset, planner: DistributedSampler, collate: Any = None
    ) -> DataLoader:
        if self.trainer is not None:  # on resuming, workers start before Lightning sets the epoch
            progress: Any = self.trainer.fit_loop.epoch_progress.current
            planner.set_epoch(progress.processed)
        on_gpu = self.trainer is not None and self.trainer.strategy.root_device.type == "cuda"
        workers = self.num_workers
        if workers is None:
            workers = min(4, suggested_max_num_workers(self._place()[0])) if on_gpu else 0
        return DataLoader(
            dataset,
            self.batch_size,
            sampler=planner,
            collate_fn=collate,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=on_gpu,
            generator=torch.Generator(),  # else the worker count would affect the global generator
        )

    def _place(self) -> tuple[int, int]:
        """The number of processes, and the rank of this one."""
        return (self.trainer.world_size, self.trainer.global_rank) if self.trainer else (1, 0)

    def _prepare(self, names: set[str]) -> list[cache.Entry]:
        jobs = [self.job(source) for source in self.sources if source.name in names]
        return cache.prepare(jobs, self.cache_dir)

    def _require_positive(self, *names: str) -> None:
        for name in names:
            if not getattr(self, name) > 0:
                raise InputError(f"data.{name} must be above 0, not {getattr(self, name)}")
