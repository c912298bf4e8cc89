"""Lightning data modules for detection."""

import logging
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import DataLoader

from pcdet3d.data import cache, generated, scannet, scannet_readers
from pcdet3d.data.base import SplitDataModule
from pcdet3d.data.generated.scene import Label
from pcdet3d.data.scene_augmentation import SceneAugmentation
from pcdet3d.data.scene_loading import ScenePlanner, TrainingScenes, collate_scenes
from pcdet3d.data.scenes import DetectorInput, Scene, SceneSource, bounding_box

log = logging.getLogger(__name__)

_STORED_POINTS = 50_000  # as in VoteNet's form, which the published crops were tuned to
_FURNITURE = (Label.TABLE, Label.CHAIR, Label.SOFA, Label.BOOKCASE, Label.DOOR)
_DENSITY = 150.0  # points per square metre
_SCANNED_HEIGHT = 2.2  # metres; hand-held scans seldom reach the ceiling


class SceneDataModule(SplitDataModule):
    """Scenes with boxes: augmented ones for training, and whole held-out ones for scoring.

    A subclass names its `classes` and implements `find_rooms`.

    Args:
        val_rooms: Glob patterns for the scenes to hold out. Validation and test both score these.
        num_points: Points drawn from a scene.
        batch_size: Scenes in a training step, per process.
        use_color: Whether the network gets each point's colour.
        use_height: Whether the network gets each point's height above the floor.
        augmentation: Random changes to the training scenes.
        num_workers: Loader processes. By default none on CPU, and up to 4 for each GPU.
        cache_dir: Where prepared scenes are kept. By default in the user's cache folder.
    """

    record = Scene

    def __init__(
        self,
        val_rooms: list[str] | str | None = None,
        num_points: int = 40000,
        batch_size: int = 8,
        use_color: bool = False,
        use_height: bool = False,
        augmentation: SceneAugmentation = SceneAugmentation(),  # noqa: B008 (it is frozen)
        num_workers: int | None = None,
        cache_dir: str | Path | None = None,
    ) -> None:
        super().__init__(val_rooms, num_points, batch_size, num_workers, cache_dir)
        self.use_color, self.use_height, self.augmentation = use_color, use_height, augmentation

    def job(self, source: SceneSource) -> cache.Job:
        most = max(_STORED_POINTS, self.num_points * 5 // 4)
        settings = {"most_points": most, "classes": self.classes}
        return cache.Job(source.name, source.files, settings, partial(_scene_arrays, source, most))

    def train_dataloader(self) -> DataLoader:
        inputs = DetectorInput(self.num_points, self.use_color, self.use_height)
        scenes = TrainingScenes(self.training_rooms, inputs, self.augmentation)
        planner = ScenePlanner(scenes, *self._place(), seed=self.seed)
        return self._training_loader(scenes, planner, collate_scenes)


class ScanNet(SceneDataModule):
    """ScanNet v2, as downloaded or as prepared by VoteNet; without `val_rooms`, its official split.

    Args:
        root: The folder that holds `scans` or `scannet_train_detection_data`. It is only read.
    """

    classes = scannet_readers.CLASSES

    def __init__(self, root: str | Path, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.root = Path(root).expanduser()

    def find_rooms(self) -> list[SceneSource]:
        return scannet.find_scans(self.root)

    @cached_property
    def held_out_names(self) -> set[str]:
        return self._official("val") if self.val_rooms is None else super().held_out_names

    @cached_property
    def training_names(self) -> set[str]:
        if self.val_rooms is not None:
            self._note_rescans(super().training_names)
            return super().training_names
        held_out = self.held_out_names
        return self._official("train") - held_out

    def _note_rescans(self, training: set[str]) -> None:
        rooms = {name.partition("_")[0] for name in self.held_out_names}
        if rescans := sorted(name for name in training if name.partition("_")[0] in rooms):
            log.warning("Training on other scans of held-out rooms: %s", ", ".join(rescans[:20]))

    def _official(self, split: str) -> set[str]:
        return scannet.official_split(self.root, split, [source.name for source in self.sources])


class GeneratedScenes(SceneDataModule):
    """The furniture of generated rooms, which are named `room_000` and so on after their seeds.

    Args:
        num_rooms: How many to generate, the held-out ones included.
    """

    classes = tuple(label.name.lower() for label in _FURNITURE)

    def __init__(self, num_rooms: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_rooms = num_rooms
        self._require_positive("num_rooms")

    def find_rooms(self) -> list[SceneSource]:
        code = [Path(__file__), *sorted(Path(generated.__file__).parent.rglob("*.py"))]
        return [
            SceneSource(f"room_{seed:03}", code, partial(generate_scene, seed))
            for seed in range(self.num_rooms)
        ]


def generate_scene(seed: int, density: float = _DENSITY) -> Scene:
    """A generated room without its ceiling, and the boxes of `GeneratedScenes.classes`."""
    room = generated.generate_room(seed, density)
    points, colors, labels, instances = (a[room.points[:, 2] < _SCANNED_HEIGHT] for a in room)
    objects = [
        (bounding_box(points[instances == instance]), index)
        for index, label in enumerate(_FURNITURE)
        for instance in np.unique(instances[labels == label])
    ]
    boxes = np.array([box for box, _ in objects], dtype=np.float32).reshape(-1, 6)
    return Scene(points, colors, boxes, np.array([index for _, index in objects], dtype=np.int64))


def _scene_arrays(source: SceneSource, most: int) -> dict[str, np.ndarray]:
    scene = source.read()
    if len(scene.points) > most:  # only now, since the boxes must enclose the whole scan's objects
        scene = scene.subset(
            np.random.default_rng(0).choice(len(scene.points), most, replace=False)
        )
    return scene._asdict()
