"""What the loaders read: planned crops for training, whole rooms for scoring."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import Dataset, DistributedSampler

from pcdet3d.data.augmentation import Augmentation
from pcdet3d.data.cache import Entry
from pcdet3d.data.crops import Coverage, crop_around, cut_out, input_features
from pcdet3d.data.rooms import GridRoom

_CENTRE_NOISE = 0.35  # metres, per axis
# Coverage is tracked on every eighth point, so that planning for all processes stays cheap.
_PLANNING_STRIDE = 8


class PlannedCrop(NamedTuple):
    room: int
    centre: np.ndarray  # (3,)
    seed: int  # for everything else that is random about this crop


class TrainingCrop(NamedTuple):
    """One crop or, with a leading dimension and as tensors, a batch of them."""

    points: Any  # (n, 3) float32
    features: Any  # (n, INPUT_CHANNELS) float32
    labels: Any  # (n,) int64


class CropPlanner(DistributedSampler):
    """Plans an epoch's crops from the seed and the epoch alone.

    Every process makes the same plan and takes its own share of it, and workers only carry it out.
    """

    def __init__(
        self,
        rooms: Sequence[Entry],
        num_points: int,
        crops_per_process: int,
        seed: int,
        world_size: int = 1,
        rank: int = 0,
    ) -> None:
        items: Any = range(crops_per_process * world_size)
        super().__init__(items, world_size, rank, seed=seed)
        self.probes = [room.arrays["points"][::_PLANNING_STRIDE].copy() for room in rooms]
        self.probes_per_crop = max(num_points // _PLANNING_STRIDE, 1)

    def __iter__(self) -> Iterator[PlannedCrop]:
        return islice(self._plan(self.epoch), self.rank, self.total_size, self.num_replicas)

    def _plan(self, epoch: int) -> Iterator[PlannedCrop]:
        rng = np.random.default_rng([self.seed, epoch])
        coverages = [Coverage(points, rng) for points in self.probes]
        lowest = np.array([coverage.values.min() for coverage in coverages])
        while True:
            room = int(lowest.argmin())
            coverage = coverages[room]
            noise = _CENTRE_NOISE * rng.standard_normal(3, dtype=np.float32)
            centre = coverage.points[coverage.least_covered()] + noise
            coverage.add(crop_around(coverage.points, centre, self.probes_per_crop))
            lowest[room] = coverage.values.min()
            yield PlannedCrop(room, centre, int(rng.integers(2**63)))


@dataclass
class TrainingCrops(Dataset):
    """Cuts out and augments planned crops."""

    rooms: Sequence[Entry]
    num_points: int
    augmentation: Augmentation

    def __getitem__(self, plan: PlannedCrop) -> TrainingCrop:
        rng = np.random.default_rng(plan.seed)
        room = GridRoom(**self.rooms[plan.room].arrays)
        indices = crop_around(room.points, plan.centre, self.num_points).indices
        # A small room is filled up with repeats.
        indices = np.concatenate([indices, rng.choice(indices, self.num_points - len(indices))])
        positions, colors = cut_out(room.points, room.colors, indices, plan.centre)
        positions = self.augmentation.move(positions, rng)
        features = input_features(positions, self.augmentation.recolor(colors, rng))
        return TrainingCrop(positions, features, room.labels[indices].astype(np.int64))


@dataclass
class WholeRooms(Dataset):
    """Each room once, then empty rooms until every process has equally many.

    Otherwise the sampler would even out the shares by scoring some rooms twice.
    """

    rooms: Sequence[Entry]
    world_size: int = 1
    record: Callable[..., Any] = GridRoom

    def __len__(self) -> int:
        return len(self.rooms) + -len(self.rooms) % self.world_size

    def __getitem__(self, index: int) -> Any:
        if index < len(self.rooms):
            return self.record(**self.rooms[index].arrays)
        return self.record(**{key: array[:0] for key, array in self.rooms[0].arrays.items()})
