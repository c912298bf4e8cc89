"""Class probabilities for a whole scene, from a network that sees one crop at a time."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from pcdet3d.data.crops import Coverage, Crop, crop_around, cut_out, input_features

_ENOUGH_COVERAGE = 0.5  # RandLA-Net's: every point has been near the middle of some crop
_POINTS_PER_CALL = 65536  # smaller crops are batched up to this


@torch.no_grad()
def vote(
    network: Callable[[Tensor, Tensor], Tensor],
    points: np.ndarray,
    colors: np.ndarray,
    num_points: int,
    device: torch.device | str = "cpu",
) -> Tensor:
    """Cover a scene with overlapping crops and average their predictions, the same way each time.

    A crop's vote on a point weighs more the nearer the point is to its centre, where the network
    sees the most context.

    Args:
        network: In eval mode; maps points (B, n, 3) and features to logits (B, n, C).
        points: (M, 3) float32 grid points, at least one, with the floor at z = 0.
        colors: (M, 3) uint8.
        num_points: The size of the crops that the network was trained on.
        device: Where the network is.

    Returns:
        Probabilities (M, C) on that device.
    """
    crops = _covering_crops(points, colors, num_points)
    votes = None
    while batch := list(islice(crops, max(_POINTS_PER_CALL // num_points, 1))):
        features = torch.from_numpy(np.stack([inputs for _, inputs in batch])).to(device)
        probabilities = network(features[..., :3], features).float().softmax(dim=-1)
        if votes is None:
            votes = probabilities.new_zeros(len(points), probabilities.shape[-1])
        for (crop, _), prediction in zip(batch, probabilities, strict=True):
            indices, weights = (torch.from_numpy(array).to(device) for array in crop)
            votes[indices] += weights[:, None] * prediction
    assert votes is not None
    return votes.div_(votes.sum(dim=1, keepdim=True))


def _covering_crops(
    points: np.ndarray, colors: np.ndarray, num_points: int
) -> Iterator[tuple[Crop, np.ndarray]]:
    coverage = Coverage(points, np.random.default_rng(0))
    while coverage.values.min() < _ENOUGH_COVERAGE:
        middle = coverage.least_covered()
        crop = crop_around(points, points[middle], num_points)
        if middle not in crop.indices:  # its own duplicates fill the crop
            crop.indices[0] = middle
        coverage.add(crop)
        yield crop, input_features(*cut_out(points, colors, crop.indices, points[middle]))
