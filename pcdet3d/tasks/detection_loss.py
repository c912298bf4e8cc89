"""3DETR's loss: each true box is matched to one query, anew in every decoder layer."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from pcdet3d.models.lodnet import BoxPredictions

_SHORTEST_EDGE = 1e-3  # metres; gives a flat box a volume


def generalized_iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU less the empty share of the enclosing box, for boxes `(..., 6)` that broadcast."""
    # Axis by axis, since torch is slow along a last dimension of 3.
    shared, hull, volume_a, volume_b = (a.new_ones(()),) * 4
    for axis in range(3):
        size_a, size_b = a[..., 3 + axis], b[..., 3 + axis]
        reach, gap = (size_a + size_b) / 2, (a[..., axis] - b[..., axis]).abs()
        shared = shared * (reach - gap).minimum(size_a.minimum(size_b)).clamp_min(0)
        hull = hull * (reach + gap).maximum(size_a.maximum(size_b)).clamp_min(_SHORTEST_EDGE)
        volume_a = volume_a * size_a.clamp_min(_SHORTEST_EDGE)
        volume_b = volume_b * size_b.clamp_min(_SHORTEST_EDGE)
    union = volume_a + volume_b - shared
    return shared / union + union / hull - 1


@torch.no_grad()
def match(predictions: BoxPredictions, boxes: Tensor, labels: Tensor) -> Tensor:
    """The cheapest pairing of queries with `boxes` `(B, G, 6)`, whose `labels` pad with -1.

    Returns:
        `(4, pairs)`: the decoder layer, scene, query and box of each pair.
    """
    probabilities = predictions.class_logits.softmax(dim=3)
    wanted = labels.clamp_min(0)[:, None].expand(*probabilities.shape[:3], -1)
    overlaps = generalized_iou(predictions.boxes.unsqueeze(3), boxes[:, None])
    # A diverged network shows in the loss, not as an error from the solver.
    costs = (-probabilities.gather(3, wanted) - 2 * overlaps).nan_to_num_(0, 0, 0)
    on_host = costs.masked_fill_(labels[:, None] < 0, torch.inf).cpu().numpy()
    pairs = []
    for layer, scene in np.ndindex(on_host.shape[:2]):
        present = np.isfinite(on_host[layer, scene, 0]).nonzero()[0]
        queries, columns = linear_sum_assignment(on_host[layer, scene][:, present])
        pairs.append(np.stack(np.broadcast_arrays(layer, scene, queries, present[columns])))
    return torch.from_numpy(np.concatenate(pairs, axis=1)).to(boxes.device, non_blocking=True)


@dataclass(frozen=True)
class DetectionLoss:
    """The weights of the loss's terms; the defaults are the published ones.

    Args:
        classification: Of the cross-entropy of all queries.
        background: Of an unmatched query within that cross-entropy, beside 1 for a matched one.
        center: Of the L1 distance between centres, in units of the scene's extent.
        size: Of the L1 distance between sizes, likewise.
        giou: Of one less the generalised IoU.
    """

    classification: float = 1.0
    background: float = 0.25
    center: float = 5.0
    size: float = 1.0
    giou: float = 1.0

    def terms(
        self,
        predictions: BoxPredictions,
        boxes: Tensor,
        labels: Tensor,
        extent: Tensor,
        num_boxes: Tensor,
    ) -> dict[str, Tensor]:
        """Each weighted term for each decoder layer, `(L,)`. The loss is the sum of them all.

        Args:
            predictions: The network's output.
            boxes: `(B, G, 6)`, the true boxes. G may be 0, or exceed the number of queries.
            labels: `(B, G)`, their classes, padded with -1.
            extent: `(B, 3)`, from `scene_bounds`.
            num_boxes: The true boxes in a batch, averaged over the processes.
        """
        layers, scenes, queries, rows = match(predictions, boxes, labels)
        logits = predictions.class_logits
        background = logits.shape[3] - 1
        targets = labels.new_full(logits.shape[:3], background)
        targets[layers, scenes, queries] = labels[scenes, rows]
        weights = torch.where(targets == background, self.background, 1.0)
        entropies = F.cross_entropy(logits.movedim(3, 1), targets, reduction="none")
        classification = (weights * entropies).sum(dim=(1, 2)) / weights.sum(dim=(1, 2))

        # Every layer has equally many pairs.
        shape = len(logits), len(layers) // len(logits)
        found, true = predictions.boxes[layers, scenes, queries], boxes[scenes, rows]
        center, size = ((found - true).abs().view(-1, 2, 3) / extent[scenes, None]).sum(dim=2).T
        giou = 1 - generalized_iou(found, true)
        center, size, giou = (
            errors.reshape(shape).sum(dim=1) / num_boxes.clamp_min(1)
            for errors in (center, size, giou)
        )
        return {
            "classification": self.classification * classification,
            "center": self.center * center,
            "size": self.size * size,
            "giou": self.giou * giou,
        }
