"""Object detection with LOD-Net."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.cli import OptimizerCallable
from torch import Tensor
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR

from pcdet3d.data.scene_loading import TrainingScene
from pcdet3d.data.scenes import DetectorInput, Scene
from pcdet3d.errors import InputError
from pcdet3d.inference import Detector, ModelCard
from pcdet3d.inference.checkpoint import with_defaults
from pcdet3d.inference.tiled_detection import scene_size
from pcdet3d.metrics import DetectionMetric
from pcdet3d.models import LODNet
from pcdet3d.models.lodnet import BoxPredictions, scene_bounds
from pcdet3d.tasks.base import Task
from pcdet3d.tasks.detection_loss import DetectionLoss

_LOWEST_LR = 1e-6


class Detection(Task):
    """Trains LOD-Net on augmented scenes, and scores its boxes on whole ones.

    Args:
        classes: The class names, in label order.
        num_points: The points that the data draws from a scene.
        use_color: Whether the data has colours as features.
        use_height: Whether the data has the height above the floor as a feature.
        loss: The weights of the loss's terms.
        optimizer: Builds the optimiser from the parameters.
        warmup: The share of the run in which the learning rate rises. Then it follows a cosine.
        pretrained: A checkpoint to take the first weights from: this package's, or 3DETR's.
            Its classes may differ.
    """

    monitor = "val/map25"
    heads = ("class_head",)
    network: LODNet

    def __init__(
        self,
        classes: Sequence[str],
        num_points: int,
        use_color: bool = False,
        use_height: bool = False,
        loss: DetectionLoss = DetectionLoss(),  # noqa: B008 (it is frozen)
        optimizer: OptimizerCallable = lambda p: AdamW(p, lr=5e-4, weight_decay=0.1),
        warmup: float = 9 / 1080,
        pretrained: str | None = None,
        **settings: Any,
    ) -> None:
        inputs = DetectorInput(num_points, use_color, use_height)
        card = ModelCard(
            "detection", list(classes), with_defaults(LODNet, settings), asdict(inputs)
        )
        super().__init__(
            card, DetectionMetric(classes), optimizer, self._schedule, "step", pretrained
        )
        self.save_hyperparameters(
            {"classes": card.classes} | card.preprocessing | card.network, logger=False
        )
        if not 0 <= warmup < 1:
            raise InputError(f"model.warmup is a share of the run, from 0 to below 1, not {warmup}")
        self.loss, self.warmup = loss, warmup
        self.network = LODNet(inputs.channels, len(classes), **settings)
        self.detector = Detector(self.network, card.classes, inputs)

    def setup(self, stage: str) -> None:
        if stage == "fit" and self.trainer.max_epochs == self.trainer.max_steps == -1:
            raise InputError("the learning rate needs an end: set trainer.max_epochs or max_steps")

    def on_fit_start(self) -> None:
        super().on_fit_start()
        if rooms := getattr(self.trainer.datamodule, "training_rooms", None):  # type: ignore[attr-defined]
            size = scene_size(room.arrays["points"] for room in rooms)
            self.card = replace(self.card, scene_size=size)

    def load_weights(self, weights: dict[str, Tensor], card: ModelCard, source: Path) -> list[str]:
        self._check_features(DetectorInput(**card.preprocessing), source)
        try:
            return self.network.load_weights(weights)
        except ValueError as error:
            encoder = card.network["encoder"]
            raise InputError(f"{source}, a network with the {encoder} encoder: {error}") from error

    def forward(self, points: Tensor, features: Tensor | None = None) -> BoxPredictions:
        return self.network(points, features)

    def training_step(self, batch: TrainingScene) -> Tensor:
        predictions = self.network(batch.points, batch.features)
        num_boxes = self.trainer.strategy.reduce(
            (batch.labels >= 0).sum().float(), reduce_op="mean"
        )
        extent = scene_bounds(batch.points)[1]
        terms = self.loss.terms(predictions, batch.boxes, batch.labels, extent, num_boxes)
        loss = torch.stack(list(terms.values())).sum()
        self.log("train/loss", loss, prog_bar=True)
        self.log_dict({f"train/{name}": term.sum() for name, term in terms.items()})
        return loss

    def validation_step(self, scene: Scene) -> None:
        if len(scene.points):  # an empty scene keeps an idle process in step with the others
            found = self.detector(scene.points, scene.colors).once_per_class()
        else:
            found = torch.empty(0, 6), torch.empty(0, dtype=torch.int64), torch.empty(0)
        parts = *found, scene.boxes, scene.labels
        self.metric.update(*(torch.as_tensor(part, device=self.device) for part in parts))

    def test_step(self, scene: Scene) -> None:
        self.validation_step(scene)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        inputs = DetectorInput(**ModelCard.read(checkpoint).preprocessing)
        self._check_features(inputs, "the checkpoint")

    def _check_features(self, inputs: DetectorInput, source: object) -> None:
        for key in ("use_color", "use_height"):
            if getattr(inputs, key) != getattr(self.detector.inputs, key):
                raise InputError(f"{source} needs data.{key} to be {getattr(inputs, key)}")

    def _schedule(self, optimizer: Optimizer) -> LambdaLR:
        lowest = min(_LOWEST_LR / optimizer.defaults["lr"], 1)

        def factor(step: int) -> float:
            # Asking for the run's length starts the loader, which must wait for a resumed epoch.
            progress = step / self.trainer.estimated_stepping_batches if step else 0
            return lowest + (1 - lowest) * warmup_cosine(progress, self.warmup)

        return LambdaLR(optimizer, factor)


def warmup_cosine(progress: float, warmup: float) -> float:
    """From 0 to 1 during `warmup`, and then on a cosine that spans the whole run, as in 3DETR."""
    return progress / warmup if progress < warmup else (1 + math.cos(math.pi * progress)) / 2
