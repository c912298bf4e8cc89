"""Mean average precision of axis-aligned 3D boxes, at an IoU of 0.25 and of 0.5."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from pcdet3d import ops

THRESHOLDS = {"25": 0.25, "50": 0.5}
_HEADER = "class", "AP@0.25", "AP@0.5", "recall@0.25", "recall@0.5", "boxes"


@dataclass
class DetectionScores:
    """Average precision and recall `(2, C)`, one row for each threshold, and true `counts` `(C,)`.

    A class with no true box is absent: it has no scores of its own and is left out of the means.
    """

    classes: Sequence[str]
    average_precision: np.ndarray
    recall: np.ndarray
    counts: np.ndarray

    def as_dict(self) -> dict[str, float]:
        """Fractions named `map25`, `mar25` (mean recall) and `ap25/<class>`, and so for 50."""
        scores = {}
        for key, values in (("map", self.average_precision), ("mar", self.recall)):
            for suffix, row in zip(THRESHOLDS, values, strict=True):
                scores[key + suffix] = self._mean(row)
        for suffix, row in zip(THRESHOLDS, self.average_precision.tolist(), strict=True):
            for index in np.flatnonzero(self.counts).tolist():
                scores[f"ap{suffix}/{self.classes[index]}"] = row[index]
        return scores

    def table(self) -> str:
        values = np.concatenate([self.average_precision, self.recall]).T
        rows: list[tuple[str, ...]] = [_HEADER]
        for name, row, count in zip(self.classes, values, self.counts.tolist(), strict=True):
            rows.append((name, *(f"{v:.4f}" if count else "absent" for v in row), f"{count:,}"))
        means = (f"{self._mean(column):.4f}" for column in values.T)
        rows.append(("mean", *means, f"{self.counts.sum():,}"))
        width = max(len(row[0]) for row in rows)
        return "\n".join(
            name.ljust(width) + "".join(cell.rjust(12) for cell in cells) for name, *cells in rows
        )

    def _mean(self, values: np.ndarray) -> float:
        return float(values[self.counts > 0].mean()) if self.counts.any() else np.nan


class DetectionMetric(Metric):
    """Matches detections with true boxes scene by scene, and ranks them over scenes and processes.

    From the best score down, a detection is a hit if the true box of its class that it overlaps
    most has an IoU above the threshold and is unclaimed. Average precision is the area under the
    envelope of the precision-recall curve. Equal scores enter that curve together, so the order of
    the scenes cannot matter.
    """

    scores: list[Tensor]
    labels: list[Tensor]
    hits: list[Tensor]  # flattened from (P, 2): processes can only gather flat lists when empty
    counts: Tensor
    full_state_update = False
    higher_is_better = True
    is_differentiable = False

    def __init__(self, classes: Sequence[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.classes = list(classes)
        for name in ("scores", "labels", "hits"):
            self.add_state(name, [], dist_reduce_fx="cat")
        self.add_state("counts", torch.zeros(len(classes), dtype=torch.int64), dist_reduce_fx="sum")

    def update(
        self, boxes: Tensor, labels: Tensor, scores: Tensor, true_boxes: Tensor, true_labels: Tensor
    ) -> None:
        """Add one scene: detections `(P, 6)`, `(P,)` and `(P,)`; the truth `(G, 6)` and `(G,)`."""
        scores, order = scores.sort(descending=True, stable=True)
        boxes, labels = boxes[order], labels[order]
        hits = scores.new_zeros(len(scores), len(THRESHOLDS), dtype=torch.float32)
        if len(boxes) and len(true_boxes):
            overlaps = ops.box_iou(boxes.double(), true_boxes.double())
            best, nearest = overlaps.where(labels[:, None] == true_labels, 0).max(dim=1)
            is_nearest = nearest[:, None] == torch.arange(len(true_boxes), device=nearest.device)
            for column, threshold in enumerate(THRESHOLDS.values()):
                claims = is_nearest & (best > threshold)[:, None]
                hits[:, column] = (claims & (claims.cumsum(dim=0) == 1)).any(dim=1)
        # All float32, the type that a process without a scene contributes.
        self.scores.append(scores.float())
        self.labels.append(labels.float())
        self.hits.append(hits.flatten())
        self.counts += torch.bincount(true_labels, minlength=len(self.classes))

    def compute(self) -> DetectionScores:
        scores, labels, hits = (
            dim_zero_cat(state).cpu() for state in (self.scores, self.labels, self.hits)
        )
        hits, counts = hits.view(-1, len(THRESHOLDS)).double(), self.counts.cpu().clone()
        areas, found = zip(
            *(_curve_area(scores[labels == c], hits[labels == c]) for c in range(len(counts))),
            strict=True,
        )
        precision, recall = (torch.stack(values, dim=1) / counts for values in (areas, found))
        return DetectionScores(self.classes, precision.numpy(), recall.numpy(), counts.numpy())


def _curve_area(scores: Tensor, hits: Tensor) -> tuple[Tensor, Tensor]:
    """The best precision from each of a class's `hits` `(P, 2)` on, summed; and their number."""
    scores, order = scores.sort(descending=True)
    ranks = scores.unique_consecutive(return_counts=True)[1].cumsum(dim=0)
    found = hits[order].cumsum(dim=0)[ranks - 1]
    envelope = (found / ranks[:, None]).flip(0).cummax(dim=0).values.flip(0)
    gains = found.diff(dim=0, prepend=found.new_zeros(1, len(THRESHOLDS)))
    return (gains * envelope).sum(dim=0), hits.sum(dim=0)
