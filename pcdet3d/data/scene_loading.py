"""What the loaders read for detection: each training scene once an epoch, augmented."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset, DistributedSampler

from pcdet3d.data.cache import Entry
from pcdet3d.data.scene_augmentation import SceneAugmentation
from pcdet3d.data.scenes import DetectorInput, Scene, floor_level


class TrainingScene(NamedTuple):
    """One scene or, with a leading dimension, a batch of them."""

    points: torch.Tensor  # (n, 3) float32
    features: torch.Tensor  # (n, channels) float32
    boxes: torch.Tensor  # (G, 6) float32
    labels: torch.Tensor  # (G,) int64; in a batch, padded with -1


def collate_scenes(scenes: Sequence[TrainingScene]) -> TrainingScene:
    points, features, boxes, labels = map(list, zip(*scenes, strict=True))
    return TrainingScene(
        torch.stack(points),
        torch.stack(features),
        pad_sequence(boxes, batch_first=True),
        pad_sequence(labels, batch_first=True, padding_value=-1),
    )


class ScenePlanner(DistributedSampler):
    """Yields each scene's index with a seed, so that workers have no random state of their own."""

    def __iter__(self) -> Iterator[Any]:
        rng = np.random.default_rng([self.seed, self.epoch, self.rank])
        return ((index, int(rng.integers(2**63))) for index in super().__iter__())


@dataclass
class TrainingScenes(Dataset):
    """Crops, samples and moves planned scenes."""

    scenes: Sequence[Entry]
    inputs: DetectorInput
    augmentation: SceneAugmentation

    def __len__(self) -> int:
        return len(self.scenes)

    def __getitem__(self, plan: tuple[int, int]) -> TrainingScene:
        index, seed = plan
        rng = np.random.default_rng(seed)
        whole = Scene(**self.scenes[index].arrays)
        scene = self.augmentation.cut(whole, rng)
        scene = self.augmentation.move(scene.subset(self.inputs.draw(len(scene.points), rng)), rng)
        colors = self.augmentation.recolor(scene.colors, rng)
        features = self.inputs.features(scene.points, colors, floor_level(whole.points))
        arrays = scene.points, features, scene.boxes, scene.labels
        return TrainingScene(*map(torch.from_numpy, arrays))
