import torch
from torch import Tensor

from pcdet3d.ops._library import native

_nms = native.nms.default


def nms(
    boxes: Tensor, scores: Tensor, iou_threshold: float, *, labels: Tensor | None = None
) -> Tensor:
    """Greedy non-maximum suppression: from the best score down, the lowest index among equals.

    Args:
        boxes: `(B, P, 6)`, axis-aligned: the centre, then the full size.
        scores: `(B, P)`. A box that scores minus infinity or NaN, or is not finite, is dropped
            and suppresses nothing.
        iou_threshold: A kept box suppresses those whose `box_iou` with it is strictly higher.
        labels: `(B, P)`, integers. If given, only boxes of one label suppress each other.

    Returns:
        A mask `(B, P)` of the boxes to keep.
    """
    if boxes.dim() != 3:
        raise ValueError(f"boxes must have shape (B, P, 6), but has shape {tuple(boxes.shape)}")
    for name, tensor in (("scores", scores), ("labels", labels)):
        if tensor is not None and tensor.shape != boxes.shape[:2]:
            wanted, actual = tuple(boxes.shape[:2]), tuple(tensor.shape)
            raise ValueError(f"{name} must have shape {wanted}, but has shape {actual}")
    order = scores.argsort(dim=1, descending=True, stable=True)
    candidates = boxes.detach().masked_fill(~(scores > -torch.inf).unsqueeze(2), torch.nan)
    ranked = candidates.gather(1, order.unsqueeze(2).expand_as(boxes))
    keep = _nms(ranked, None if labels is None else labels.gather(1, order), iou_threshold)
    return keep.scatter(1, order, keep)


@torch.library.register_fake(_nms)
def _fake(boxes: Tensor, labels: Tensor | None, iou_threshold: float) -> Tensor:
    return boxes.new_empty(boxes.shape[:2], dtype=torch.bool)
