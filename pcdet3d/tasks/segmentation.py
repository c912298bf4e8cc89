"""Semantic segmentation with MDNN."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, Literal

import torch
from lightning.pytorch.cli import LRSchedulerCallable, OptimizerCallable
from torch import Tensor
from torch.optim import Adam
from torch.optim.lr_scheduler import StepLR

from pcdet3d.data.crops import INPUT_CHANNELS
from pcdet3d.data.loading import TrainingCrop
from pcdet3d.data.rooms import GridRoom
from pcdet3d.errors import InputError
from pcdet3d.inference import ModelCard, vote
from pcdet3d.inference.checkpoint import with_defaults
from pcdet3d.metrics import SegmentationMetric
from pcdet3d.models import MDNN
from pcdet3d.tasks.averaging import update_average
from pcdet3d.tasks.base import Task
from pcdet3d.tasks.losses import class_weights, multi_head_loss


class Segmentation(Task):
    """Trains MDNN on crops, and scores it on every point of whole rooms.

    The optimiser moves `trained`; `network` is the running average of that, and is the result.

    Args:
        classes: The class names, in label order.
        cell_size: The data's grid cell, in metres.
        num_points: The data's crop size.
        auxiliary_weight: The weight of each auxiliary head's loss beside the main one's.
        class_balance: The exponent of the class weights: 1 is the paper's, and 0 weighs all alike.
        optimizer: Builds the optimiser from the parameters. The S3DIS recipe has the paper's.
        lr_scheduler: Builds the learning-rate schedule from the optimiser.
        lr_interval: Whether the schedule advances with each epoch or with each step.
        label_ids: The data's id for each class, which predictions then use.
        pretrained: A checkpoint to take the first weights from. Its classes may differ.
    """

    monitor = "val/miou"
    heads = ("head", "auxiliary_heads")
    network: MDNN
    class_weights: Tensor

    def __init__(
        self,
        classes: Sequence[str],
        cell_size: float,
        num_points: int,
        auxiliary_weight: float = 0.2,
        class_balance: float = 1.0,
        optimizer: OptimizerCallable = lambda p: Adam(p, lr=0.01, fused=True),
        lr_scheduler: LRSchedulerCallable | None = lambda o: StepLR(o, step_size=10, gamma=0.7),
        lr_interval: Literal["epoch", "step"] = "epoch",
        label_ids: list[int] | None = None,
        pretrained: str | None = None,
        **settings: Any,
    ) -> None:
        preprocessing = {"cell_size": cell_size, "num_points": num_points}
        card = ModelCard(
            "segmentation", list(classes), with_defaults(MDNN, settings), preprocessing, label_ids
        )
        metric = SegmentationMetric(classes)
        super().__init__(card, metric, optimizer, lr_scheduler, lr_interval, pretrained)
        self.save_hyperparameters(
            {"classes": card.classes, "auxiliary_weight": auxiliary_weight}
            | {"class_balance": class_balance, "label_ids": label_ids}
            | card.preprocessing
            | card.network,
            logger=False,
        )
        self.num_points = num_points
        self.auxiliary_weight = auxiliary_weight
        self.class_balance = class_balance
        self.trained = MDNN(INPUT_CHANNELS, len(classes), **settings)
        self.network = deepcopy(self.trained).requires_grad_(False)
        self.register_buffer("class_weights", torch.ones(len(classes)), persistent=False)

    def setup(self, stage: str) -> None:
        if stage == "fit":
            counts = self.trainer.datamodule.class_counts()  # type: ignore[attr-defined]
            self.class_weights.copy_(class_weights(torch.from_numpy(counts)) ** self.class_balance)

    def load_weights(self, weights: dict[str, Tensor], card: ModelCard, source: Path) -> list[str]:
        for key in ("widths", "nested", "block", "multi_loss"):
            if card.network[key] != self.card.network[key]:
                raise InputError(f"{source} needs model.{key} to be {card.network[key]}")
        self.trained.load_state_dict(weights)
        self.network.load_state_dict(weights)
        return []

    def forward(self, points: Tensor, features: Tensor) -> Tensor:
        return self.network(points.to(self.dtype), features.to(self.dtype))

    def training_step(self, batch: TrainingCrop) -> Tensor:
        logits = self.trained.all_logits(batch.points, batch.features)
        loss = multi_head_loss(logits, batch.labels, self.class_weights, self.auxiliary_weight)
        self.log("train/loss", loss, prog_bar=True)
        return loss

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        update_average(self.network, self.trained, self.global_step + 1)

    def validation_step(self, room: GridRoom) -> None:
        predictions = torch.empty(0, dtype=torch.int64, device=self.device)
        if len(room.points):  # an empty room keeps an idle process in step with the others
            votes = vote(self, room.points, room.colors, self.num_points, self.device)
            predictions = votes.argmax(dim=1)[torch.as_tensor(room.nearest, device=self.device)]
        self.metric.update(predictions, torch.as_tensor(room.full_labels, device=self.device))

    def test_step(self, room: GridRoom) -> None:
        self.validation_step(room)
