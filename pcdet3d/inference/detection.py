"""Boxes for a scan: drawing the network's input, and 3DETR's post-processing of its output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pcdet3d import ops
from pcdet3d.data.scenes import DetectorInput, floor_level
from pcdet3d.errors import InputError
from pcdet3d.inference.checkpoint import ModelCard, network_weights, read_checkpoint
from pcdet3d.models import LODNet

_MIN_POINTS = 5
NMS_IOU = 0.25
_MIN_OBJECTNESS = 0.05


class Detections(NamedTuple):
    """The boxes found in a scan, best first."""

    boxes: Tensor  # (P, 6): the centre, then the full size
    class_scores: Tensor  # (P, C): a class's probability, times that of being an object at all

    @property
    def labels(self) -> Tensor:
        return self.class_scores.argmax(dim=1)

    @property
    def scores(self) -> Tensor:
        return self.class_scores.amax(dim=1)

    def best_first(self) -> "Detections":
        order = self.scores.argsort(descending=True, stable=True)
        return Detections(self.boxes[order], self.class_scores[order])

    def once_per_class(self) -> tuple[Tensor, Tensor, Tensor]:
        """Boxes `(P * C, 6)`, labels and scores: the benchmark enters each box in every class."""
        count, classes = self.class_scores.shape
        labels = torch.arange(classes, device=self.boxes.device).repeat(count)
        return self.boxes.repeat_interleave(classes, dim=0), labels, self.class_scores.flatten()


def select_boxes(probabilities: Tensor, boxes: Tensor, points: Tensor) -> Detections:
    """Drop a scene's boxes that are empty, that repeat a better one, or that are background.

    Args:
        probabilities: `(Q, C + 1)`, the background last.
        boxes: `(Q, 6)`.
        points: `(N, 3)`, the network's input.
    """
    classes, objectness = probabilities[:, :-1], 1 - probabilities[:, -1]
    candidates = ops.points_in_boxes(points, boxes).count_nonzero(dim=1) >= _MIN_POINTS
    candidates[objectness.argmax()] |= ~candidates.any()
    ranks = objectness.where(candidates, -torch.inf)
    kept = ops.nms(boxes[None], ranks[None], NMS_IOU, labels=classes.argmax(dim=1)[None])[0]
    kept &= objectness > _MIN_OBJECTNESS
    return Detections(boxes[kept], (classes * objectness[:, None])[kept]).best_first()


@dataclass(frozen=True)
class Detector:
    """A `network` in eval mode, with the `classes` and the `inputs` that it was trained with."""

    network: LODNet
    classes: Sequence[str]
    inputs: DetectorInput

    @classmethod
    def from_checkpoint(cls, path: str | Path, device: torch.device | str = "cpu") -> Self:
        """Load a checkpoint of this package, or an official one of 3DETR."""
        checkpoint = read_checkpoint(Path(path))
        card = ModelCard.read(checkpoint, path)
        if card.task != "detection":
            raise InputError(f"{path} is a checkpoint for {card.task}, not for detection")
        return cls.from_card(card, network_weights(checkpoint), device)

    @classmethod
    def from_card(
        cls, card: ModelCard, weights: Mapping[str, Tensor], device: torch.device | str
    ) -> Self:
        inputs = DetectorInput(**card.preprocessing)
        network = LODNet(inputs.channels, len(card.classes), **card.network)
        network.load_state_dict(weights)
        return cls(network.to(device).eval(), card.classes, inputs)

    @torch.no_grad()
    def __call__(self, points: np.ndarray, colors: np.ndarray | None = None) -> Detections:
        """Detect objects in one room, from the same random subset of its points each time.

        Args:
            points: `(N, 3)` in metres, with z up and walls along x and y, anywhere in space.
                Points that are not finite are left out.
            colors: `(N, 3)` from 0 to 255. Without them, the scan counts as black.

        Returns:
            Detections on the network's device, whose float64 boxes are in the frame of `points`.
        """
        points = np.asarray(points, dtype=np.float64)
        colors = np.zeros(points.shape, np.uint8) if colors is None else np.asarray(colors)
        if points.shape[1:] != (3,) or colors.shape != points.shape:
            raise InputError(
                f"points and colours must be (N, 3), not {points.shape}, {colors.shape}"
            )
        usable = np.flatnonzero(np.isfinite(points).all(axis=1))
        if not len(usable):
            raise InputError("the scan has no finite point")
        rows = usable[self.inputs.draw(len(usable), np.random.default_rng(0))]
        features = self.inputs.features(points[rows], colors[rows], floor_level(points[usable]))
        origin = points[rows].min(axis=0)  # taken off before rounding to the network's type

        like = self.network.decoder_norm.weight
        local = torch.from_numpy(points[rows] - origin).to(like)
        predictions = self.network(local[None], torch.from_numpy(features).to(like)[None])
        probabilities = predictions.class_logits[-1, 0].softmax(dim=1)
        found = select_boxes(probabilities, predictions.boxes[-1, 0], local)
        shift = torch.from_numpy(np.pad(origin, (0, 3))).to(like.device)
        return found._replace(boxes=found.boxes + shift)
