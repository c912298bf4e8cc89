"""Class probabilities for a whole scene, from a network that sees one crop at a time."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from pcdet3d.data.crops import crop_around, cut_out, input_features
from pcdet3d.inference.tiling import EVERYWHERE, Region, storey_tiles

Network = Callable[[Tensor, Tensor], Tensor]

CONTEXT = 2.0  # metres that a crop may reach beyond its tile
_CROPS_PER_TILE = 4  # a tile with no more points than these is not worth halving
_VOTES_PER_POINT = 3  # on average
_LEAST_WEIGHT = 1e-3  # of a vote from the very rim of a crop
_POINTS_PER_CALL = 32768  # smaller crops are batched up to this


@torch.no_grad()
def vote(
    network: Network,
    points: np.ndarray,
    colors: np.ndarray,
    num_points: int,
    device: torch.device | str = "cpu",
    *,
    core: Region = EVERYWHERE,
    advance: Callable[[int], object] = lambda count: None,
) -> Tensor:
    """Cover a scene with overlapping crops and average their predictions, the same way each time.

    A crop's vote on a point weighs more the nearer the point is to its centre, where the network
    sees the most context. Each crop keeps to one storey, and measures height from its floor.

    Args:
        network: In eval mode; maps points (B, n, 3) and features to logits (B, n, C).
        points: (M, 3) float32 grid points, in metres with z up.
        colors: (M, 3) from 0 to 255.
        num_points: The size of the crops that the network was trained on.
        device: Where the network is.
        core: Where the points that need a result lie, at least one. The others are context.
        advance: Is told how many more of those points are done.

    Returns:
        Probabilities (M, C) on that device. Rows outside `core` may be NaN.
    """
    votes = None
    for tile, floor in storey_tiles(points, core, CONTEXT, _CROPS_PER_TILE * num_points):
        positions, own_colors = points.take(tile.rows, axis=0), colors.take(tile.rows, axis=0)
        wanted = np.flatnonzero(tile.core.holds(positions))
        positions[:, 2] -= floor
        count = min(-(-_VOTES_PER_POINT * len(wanted) // num_points), len(wanted))
        patches = list(_patches(positions, wanted, count))
        step = max(_POINTS_PER_CALL // num_points, 1)
        for batch in (patches[start : start + step] for start in range(0, count, step)):
            crops = [_crop(positions, own_colors, patch, num_points) for patch in batch]
            indices, weights, inputs = map(np.stack, zip(*crops, strict=True))
            features = torch.from_numpy(inputs).to(device)
            weighted = network(features[..., :3], features).float().softmax(dim=-1)
            weighted *= torch.from_numpy(weights).to(device)[..., None]
            if votes is None:
                votes = weighted.new_zeros(len(points), weighted.shape[-1])
            # Crop by crop, since no row then repeats and the sums have one order on any device.
            rows = torch.from_numpy(tile.rows[indices]).to(device)
            for crop_rows, crop_votes in zip(rows, weighted, strict=True):
                votes.index_add_(0, crop_rows, crop_votes)
            advance(sum(map(len, batch)))
    assert votes is not None
    return votes.div_(votes.sum(dim=1, keepdim=True))


def _patches(points: np.ndarray, rows: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Divide `rows` into `count` compact patches of equal size."""
    if count == 1:
        yield rows
    elif count > 1:
        axes = points.take(rows, axis=0).T
        low, high = np.quantile(axes[:, :: len(rows) // 4096 + 1], [0.1, 0.9], axis=1)
        first = len(rows) * (count // 2) // count
        order = axes[(high - low).argmax()].argpartition(first)
        yield from _patches(points, rows[order[:first]], count // 2)
        yield from _patches(points, rows[order[first:]], count - count // 2)


def _crop(
    points: np.ndarray, colors: np.ndarray, patch: np.ndarray, num_points: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A patch with its surroundings: the indices (n,), their votes' weights, and their features."""
    centre = np.median(points[patch], axis=0)
    indices, closeness = crop_around(points, centre, num_points, including=patch)
    order = indices.argsort()  # the network's random levels depend on the order
    indices, weights = indices[order], closeness[order] + _LEAST_WEIGHT
    return indices, weights, input_features(*cut_out(points, colors, indices, centre))
