"""mIoU, mean accuracy and overall accuracy, from one confusion matrix over all points."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric


class SegmentationScores:
    """What follows from `confusion` (C, C), whose rows are the true classes.

    A class with no true point is absent: it has no scores of its own and is left out of the means.
    Adding two of these pools their counts.
    """

    def __init__(self, classes: Sequence[str], confusion: Tensor) -> None:
        self.classes = classes
        self.confusion = confusion

    def __add__(self, other: "SegmentationScores") -> "SegmentationScores":
        return SegmentationScores(self.classes, self.confusion + other.confusion)

    def as_dict(self) -> dict[str, float]:
        """Fractions named `miou`, `macc`, `oa`, `iou/<class>` and `acc/<class>`."""
        counts = self.confusion.cpu().double()
        hits, true, predicted = counts.diagonal(), counts.sum(dim=1), counts.sum(dim=0)
        iou, accuracy = hits / (true + predicted - hits), hits / true
        present = true > 0
        scores = {
            "miou": iou[present].mean(),
            "macc": accuracy[present].mean(),
            "oa": hits.sum() / true.sum(),
        }
        for index, name in enumerate(self.classes):
            if present[index]:
                scores |= {f"iou/{name}": iou[index], f"acc/{name}": accuracy[index]}
        return {name: value.item() for name, value in scores.items()}

    def table(self) -> str:
        scores, points = self.as_dict(), self.confusion.sum(dim=1).tolist()
        rows: list[tuple[str, ...]] = [("class", "IoU", "accuracy", "points")]
        for name, count in zip(self.classes, points, strict=True):
            cells = [
                f"{scores[f'{key}/{name}']:.4f}" if count else "absent" for key in ("iou", "acc")
            ]
            rows.append((name, *cells, f"{count:,}"))
        rows.append(("mean", f"{scores['miou']:.4f}", f"{scores['macc']:.4f}", ""))
        rows.append(("overall", "", f"{scores['oa']:.4f}", f"{sum(points):,}"))
        width = max(len(row[0]) for row in rows)
        return "\n".join(f"{a:<{width}} {b:>8} {c:>9} {d:>12}".rstrip() for a, b, c, d in rows)


class SegmentationMetric(Metric):
    """Counts true and predicted classes over scenes and processes. Negative labels are ignored."""

    confusion: Tensor
    full_state_update = False
    higher_is_better = True
    is_differentiable = False

    def __init__(self, classes: Sequence[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.classes = list(classes)
        counts = torch.zeros(len(classes), len(classes), dtype=torch.int64)
        self.add_state("confusion", counts, dist_reduce_fx="sum")

    def update(self, predictions: Tensor, labels: Tensor) -> None:
        """Count class indices, given as two integer tensors of the same shape."""
        size = len(self.classes)
        pairs = (labels.long() * size + predictions)[labels >= 0]
        self.confusion += torch.bincount(pairs, minlength=size * size).view(size, size)

    def compute(self) -> SegmentationScores:
        return SegmentationScores(self.classes, self.confusion.clone())
