"""MDNN in plain torch, equation by equation, on an `MDNN`'s own parameters and buffers.

It is the oracle of the tests and the baseline of the benchmarks, and calls none of the native ops.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pcdet3d.models.mdnn import MDNN, RATIOS
from pcdet3d.nn.pyramid import OFFSET_SCALE
from pcdet3d.ops.reference import batch_norm

# (points (B, N, 3), queries (B, M, 3), k) -> indices (B, M, k), nearest first
Nearest = Callable[[Tensor, Tensor, int], Tensor]


class _Level(NamedTuple):
    neighbors: Tensor  # (B, N, K)
    geometry: Tensor  # (B, N, K, 10)


def mdnn_logits(
    net: MDNN, points: Tensor, features: Tensor, shuffle: Tensor, nearest: Nearest
) -> list[Tensor]:
    """`net.all_logits`, for a network of LFAUs whose levels are the prefixes of `shuffle`."""
    clouds = [points[:, shuffle]]
    for ratio in RATIOS[: net.depth]:
        clouds.append(clouds[-1][:, : -(-clouds[-1].shape[1] // ratio)])
    levels = [_level(cloud, nearest, net.neighbors) for cloud in clouds]
    parents = [nearest(clouds[i + 1], clouds[i], 1)[..., 0] for i in range(net.depth)]

    def down(i: int, finer: Tensor) -> Tensor:
        return _max_pool(finer, levels[i - 1].neighbors[:, : clouds[i].shape[1]])

    nodes: dict[tuple[int, int], Tensor] = {}
    node: Any
    for i, node in enumerate(net.encoder):
        given = down(i, nodes[i - 1, 0]) if i else _unit(net.stem, features[:, shuffle])
        nodes[i, 0] = _lfau(node.block, _unit(node.project, given), levels[i])
    for j in range(1, net.depth + 1):
        for i in range(net.depth - j + 1) if net.nested else [net.depth - j]:
            node, neighbors = net.fusion[f"{i}_{j}"], levels[i].neighbors
            b = _unit(node.same, nodes[i, j - 1 if net.nested else 0])
            c = _gather(_unit(node.coarser, nodes[i + 1, j - 1]), parents[i])
            b_max = _max_pool(b, neighbors)
            branches = [
                _lfau(node.block, b, levels[i]),
                c * torch.sigmoid(_max_pool(c, neighbors) * b_max),
            ]
            if net.nested and i > 0:
                a = _unit(node.finer, down(i, nodes[i - 1, j]))
                branches.insert(0, a * torch.sigmoid(_max_pool(a, neighbors) + b_max))
            if net.nested and j >= 4:
                branches.append(nodes[i, 0])
            nodes[i, j] = _unit(node.merge, torch.cat(branches, dim=-1))

    ends = [nodes[i, j] for i, j in nodes if i == 0 and j > 0]
    hidden, dropout, classifier = net.head
    logits = [classifier(dropout(_unit(hidden, ends[-1])))]
    logits += [head(end) for head, end in zip(net.auxiliary_heads, ends, strict=False)]
    rows = shuffle.argsort()
    return [values.index_select(1, rows) for values in logits]


def _level(points: Tensor, nearest: Nearest, k: int) -> _Level:
    neighbors = nearest(points, points, min(k, points.shape[1]))
    p_j = _gather(points, neighbors)
    p_i = points.unsqueeze(2).expand_as(p_j)
    offsets = OFFSET_SCALE * (p_j - p_i)
    distances = offsets.norm(dim=-1, keepdim=True)
    return _Level(neighbors, torch.cat([p_i, p_j, offsets, distances], dim=-1))


def _gather(features: Tensor, indices: Tensor) -> Tensor:
    """By `index_select`, the fastest spelling of a gather and its backward pass."""
    batch, size, channels = features.shape
    starts = torch.arange(batch, device=features.device)[:, None] * size
    rows = (indices.flatten(1) + starts).flatten()
    return features.flatten(0, 1).index_select(0, rows).view(*indices.shape, channels)


def _max_pool(features: Tensor, neighbors: Tensor) -> Tensor:
    return _gather(features, neighbors).max(dim=2).values


def _unit(layer: Any, features: Tensor) -> Tensor:
    return batch_norm(layer.linear(features), layer.norm.state)


def _graph_attention(layer: Any, features: Tensor, level: _Level) -> Tensor:
    differences = _gather(features, level.neighbors) - features.unsqueeze(2)
    edges = torch.cat([layer.feature(differences), layer.position(level.geometry)], dim=-1)
    edges = batch_norm(edges, layer.norm.state)
    attention = (edges @ layer.score).softmax(dim=2)
    return (attention.unsqueeze(-1) * edges).sum(dim=2)


def _lfau(block: Any, features: Tensor, level: _Level) -> Tensor:
    first = _graph_attention(block.first, features, level)
    second = _graph_attention(block.second, first, level)
    return features + _unit(block.merge, torch.cat([features, first, second], dim=-1))
