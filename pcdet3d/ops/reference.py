"""The ops in plain torch, with the same signatures: test oracles and benchmark baselines.

They are brute force and do not check their arguments.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from pcdet3d.ops import Ball, Inverse, Neighbors, Normalization, Subsampled, box_iou
from pcdet3d.ops._dtypes import compute_dtype


def _usable(points: Tensor, lengths: Tensor | None) -> Tensor:
    """`(B, N)`: finite, and within the cloud's length."""
    finite = points.isfinite().all(-1)
    if lengths is None:
        return finite
    return finite & (torch.arange(points.shape[1], device=points.device) < lengths[:, None])


def _squared_distances(points: Tensor, queries: Tensor) -> Tensor:
    """`(B, M, N)`, by the one expression that all back ends use."""
    dtype = compute_dtype(points, queries)
    dx, dy, dz = (queries.to(dtype)[:, :, None] - points.to(dtype)[:, None]).unbind(-1)
    return (dx * dx + dy * dy) + dz * dz


def furthest_point_sample(
    points: Tensor, num_samples: int, *, lengths: Tensor | None = None, start: int = 0
) -> Tensor:
    remaining = _usable(points, lengths)
    nearest = torch.full_like(remaining, torch.inf, dtype=compute_dtype(points))
    clouds = torch.arange(len(points), device=points.device)
    samples = clouds.new_empty(len(points), num_samples)
    for step in range(num_samples):
        pick = nearest.where(remaining, -1).argmax(1)
        if step == 0:
            pick = torch.where(remaining[:, start], start, pick)
        samples[:, step] = pick.where(remaining.any(1), -1)
        remaining[clouds, pick] = False
        nearest = nearest.minimum(_squared_distances(points, points[clouds, pick, None])[:, 0])
    return samples


def knn(
    points: Tensor,
    queries: Tensor,
    k: int,
    *,
    lengths: Tensor | None = None,
    query_lengths: Tensor | None = None,
) -> Neighbors:
    usable = _usable(points, lengths)[:, None] & _usable(queries, query_lengths)[:, :, None]
    squared = _squared_distances(points.nan_to_num(0, 0, 0), queries.nan_to_num(0, 0, 0))
    squared, indices = squared.where(usable, torch.nan).sort(stable=True)  # NaN sorts last
    squared, indices = squared[..., :k], indices[..., :k]
    empty = squared.isnan()
    distances = squared.where(squared > 0, 1).sqrt().where(squared > 0, 0)  # a finite gradient at 0
    return Neighbors(distances.masked_fill(empty, torch.inf), indices.masked_fill(empty, -1))


def three_nn(
    points: Tensor,
    queries: Tensor,
    *,
    lengths: Tensor | None = None,
    query_lengths: Tensor | None = None,
) -> Neighbors:
    return knn(points, queries, 3, lengths=lengths, query_lengths=query_lengths)


def ball_query(
    points: Tensor,
    queries: Tensor,
    radius: float,
    k: int,
    *,
    lengths: Tensor | None = None,
    query_lengths: Tensor | None = None,
) -> Ball:
    squared = _squared_distances(points, queries)
    inside = squared < squared.new_tensor(radius).square()
    inside &= _usable(points, lengths)[:, None] & _usable(queries, query_lengths)[:, :, None]
    size = points.shape[1]
    candidates = torch.arange(size, device=points.device).where(inside, size)
    lowest = F.pad(candidates, (0, k), value=size).topk(k, largest=False).values
    padded = lowest.where(lowest < size, lowest[..., :1])
    return Ball(padded.where(padded < size, -1), (lowest < size).sum(-1))


def group(features: Tensor, indices: Tensor) -> Tensor:
    clouds = torch.arange(len(features), device=features.device)
    return F.pad(features, (0, 0, 0, 1))[clouds.view(-1, *[1] * (indices.dim() - 1)), indices]


def three_interpolate(features: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    dtype = compute_dtype(features)
    weights = weights.to(dtype).where(indices >= 0, 0)
    return (group(features.to(dtype), indices) * weights[..., None]).sum(2).to(features.dtype)


def invert_indices(indices: Tensor, num_points: int) -> Inverse:
    targets, slots = indices.flatten(1).long().contiguous().sort(stable=True)
    points = torch.arange(num_points + 1, device=indices.device).repeat(len(indices), 1)
    return Inverse(torch.searchsorted(targets, points).int(), slots.int())


def neighbor_max(features: Tensor, indices: Tensor, *, inverse: Inverse | None = None) -> Tensor:
    first_filled = indices.gather(2, (indices >= 0).byte().argmax(2, keepdim=True))
    padded = indices.where(indices >= 0, first_filled)
    return group(features.to(compute_dtype(features)), padded).max(2).values.to(features.dtype)


def batch_norm(features: Tensor, norm: Normalization) -> Tensor:
    normalized = F.batch_norm(
        features.reshape(-1, features.shape[-1]).to(compute_dtype(features)),
        norm.running_mean,
        norm.running_var,
        norm.weight,
        norm.bias,
        norm.training,
        norm.momentum,
        norm.eps,
    )
    return F.leaky_relu(normalized, norm.negative_slope).view(features.shape)


def edge_terms(features: Tensor, points: Tensor, weight: Tensor) -> Tensor:
    dtype = compute_dtype(features)
    projected = (points.to(dtype)[:, :, None, :, None] * weight.to(dtype)).sum(3)
    return torch.cat([torch.stack([features, -features], 2).to(dtype), projected], 3)


def edge_attention(
    terms: Tensor,
    neighbors: Neighbors,
    distance_weight: Tensor,
    score_weight: Tensor,
    norm: Normalization,
    *,
    inverse: Inverse | None = None,
) -> Tensor:
    filled = neighbors.indices >= 0
    s, t = terms.to(compute_dtype(terms)).unbind(2)
    distances = neighbors.distances.where(filled, 0)[..., None]
    values = group(s, neighbors.indices) + t[:, :, None] + distance_weight * distances
    edges = torch.zeros_like(values).index_put((filled,), batch_norm(values[filled], norm))
    scores = (edges @ score_weight).where(filled, torch.finfo(edges.dtype).min)
    return (scores.softmax(2)[..., None] * edges).sum(2)


def grid_subsample(
    points: Tensor, cell_size: float, features: Tensor | None = None, labels: Tensor | None = None
) -> Subsampled:
    finite = points.isfinite().all(1)
    shifted = points[finite].detach().double()
    if len(shifted):
        shifted = shifted - shifted.amin(0)
    # CUDA divides by a Python number through its reciprocal, which rounds differently.
    coordinates = (shifted / shifted.new_tensor(cell_size)).floor().long()
    _, cells, sizes = coordinates.unique(dim=0, return_inverse=True, return_counts=True)

    def mean(values: Tensor) -> Tensor:
        sums = shifted.new_zeros(len(sizes), values.shape[1])
        return (sums.index_add(0, cells, values[finite].double()) / sizes[:, None]).to(values.dtype)

    def majority(labels: Tensor) -> Tensor:
        names, ranks = labels[finite].long().unique(return_inverse=True)
        votes = cells.new_zeros(len(sizes), len(names) + 1)
        votes.index_put_((cells, ranks), torch.ones_like(cells), accumulate=True)
        return names[votes.argmax(1)]

    return Subsampled(
        mean(points),
        None if features is None else mean(features),
        None if labels is None else majority(labels),
        cells.new_full(finite.shape, -1).index_put((finite,), cells),
    )


def nms(
    boxes: Tensor, scores: Tensor, iou_threshold: float, *, labels: Tensor | None = None
) -> Tensor:
    suppresses = box_iou(boxes, boxes) > iou_threshold
    if labels is not None:
        suppresses &= labels[:, :, None] == labels[:, None]
    remaining = boxes.isfinite().all(-1) & (scores > -torch.inf)
    keep = torch.zeros_like(remaining)
    scenes = torch.arange(len(boxes), device=boxes.device)
    for best in scores.argsort(dim=1, descending=True, stable=True).T:
        keep[scenes, best] = remaining[scenes, best]
        remaining &= ~(suppresses[scenes, best] & keep[scenes, best, None])
    return keep
