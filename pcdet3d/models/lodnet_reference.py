"""LOD-Net in plain torch, on a `LODNet`'s own parameters and buffers.

It is the oracle of the tests and the baseline of the benchmarks, and calls none of the native ops.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pcdet3d.models.lodnet import BoxPredictions, LODNet
from pcdet3d.models.mdnn_reference import Nearest, _gather
from pcdet3d.ops import reference


class Searches(NamedTuple):
    """The three searches that the network needs. Each returns indices."""

    sample: Callable[[Tensor, int], Tensor] = reference.furthest_point_sample
    ball: Callable[[Tensor, Tensor, float, int], Tensor] = lambda *a: reference.ball_query(*a)[0]
    nearest: Nearest = lambda *arguments: reference.knn(*arguments).indices


def lodnet_predictions(
    net: LODNet, points: Tensor, features: Tensor | None, search: Searches
) -> BoxPredictions:
    """`net(points, features)`."""
    low, high = points.amin(dim=1, keepdim=True), points.amax(dim=1, keepdim=True)
    extent = (high - low).clamp_min(0.1)

    def embed(positions: Tensor) -> Tensor:
        phases = 2 * torch.pi * ((positions - low) / extent) @ net.embedding.frequencies
        return torch.cat([phases.sin(), phases.cos()], dim=-1)

    size = net.num_tokens if net.dense_memory == "none" else 2 * net.memory_size
    dense_points = _gather(points, search.sample(points, size))
    places, skip = dense_points[:, : net.num_tokens], None
    tokens = _set_abstraction(net.pre_encoder, points, features, places, search)
    layer: Any
    for depth, layer in enumerate(net.encoder):
        mask = None
        if net.mask_radii:
            mask = (torch.cdist(places, places) < net.mask_radii[depth]).unsqueeze(1)
        normed = layer.self_norm(tokens)
        update = _attention(layer.self_attention, normed, normed, normed, mask)
        tokens = _residual(layer, tokens, update)
        tokens = _feed_forward(layer.feed_forward, tokens)
        if depth == 0 and net.downsampling is not None:
            skip, finer, places = tokens, places, places[:, : net.memory_size]
            tokens = _set_abstraction(net.downsampling, finer, tokens, places, search)
    memory = _mlp(net.projection, tokens)
    keys = memory + embed(places)

    if net.dense_memory != "none":
        nearest = search.nearest(places, dense_points, 3)
        squared = (_gather(places, nearest) - dense_points.unsqueeze(2)).square().sum(dim=3)
        weights = F.normalize(1 / (squared + 1e-16), p=1, dim=2).unsqueeze(3)
        if net.dense_memory == "coordinates":
            centred = places - (low + extent / 2)
            dense = _mlp(net.dense_mlp, (weights * _gather(centred, nearest)).sum(dim=2))
        else:
            dense = (weights * _gather(memory, nearest)).sum(dim=2) + (0 if skip is None else skip)

    query_points = places[:, : net.num_queries]
    positions = _mlp(net.query_mlp, embed(query_points))
    state, outputs = memory[:, : net.num_queries] * net.query_features, []
    for depth, layer in enumerate(net.decoder):
        normed = layer.self_norm(state)
        placed = normed + positions
        state = _residual(layer, state, _attention(layer.self_attention, placed, placed, normed))
        placed = layer.cross_norm(state) + positions
        if depth == 0 and net.dense_memory != "none":
            memories = (keys, memory), (dense + embed(dense_points), dense)
            update = _multi_scale_attention(layer.cross_attention, placed, *memories)
        else:
            update = _attention(layer.cross_attention, placed, keys, memory)
        state = _feed_forward(layer.feed_forward, _residual(layer, state, update))
        outputs.append(net.decoder_norm(state))

    decoded = torch.stack(outputs)
    offsets = 2 * net.max_offset * (_mlp(net.center_head, decoded).sigmoid() - 0.5)
    sizes = _mlp(net.size_head, decoded).sigmoid() * extent
    return BoxPredictions(_mlp(net.class_head, decoded), query_points + offsets, sizes)


def _linear(layer: Any, values: Tensor) -> Tensor:
    return F.linear(values, layer.weight, layer.bias)


def _norm_relu(layer: Any, values: Tensor) -> Tensor:
    statistics = layer.running_mean, layer.running_var
    return F.batch_norm(values, *statistics, layer.weight, layer.bias, layer.training).relu_()


def _mlp(layers: Any, values: Tensor) -> Tensor:
    for layer in layers:
        if isinstance(layer, torch.nn.Linear):
            values = _linear(layer, values)
        elif isinstance(layer, torch.nn.Dropout):
            values = F.dropout(values, layer.p, layer.training)
        elif isinstance(layer, torch.nn.ReLU):
            values = values.relu()
        else:
            rows = _norm_relu(layer.norm, _linear(layer.linear, values.flatten(0, -2)))
            values = rows.unflatten(0, values.shape[:-1])
    return values


def _set_abstraction(
    layer: Any, points: Tensor, features: Tensor | None, centers: Tensor, search: Searches
) -> Tensor:
    """By channels-last convolutions and pooling, the fastest of torch's spellings."""
    indices = search.ball(points, centers, layer.radius, layer.k)
    values = (_gather(points, indices) - centers.unsqueeze(2)) / layer.radius
    if features is not None:
        values = torch.cat([values, _gather(features, indices)], dim=3)
    values = values.permute(0, 3, 1, 2)
    for unit in layer.mlp:
        values = _norm_relu(unit.norm, F.conv2d(values, unit.linear.weight[:, :, None, None]))
    return F.max_pool2d(values, (1, layer.k)).squeeze(3).mT


def _residual(layer: Any, state: Tensor, update: Tensor) -> Tensor:
    return state + _mlp([layer.dropout], update)


def _feed_forward(layer: Any, state: Tensor) -> Tensor:
    hidden = _linear(layer.expand, layer.norm(state)).relu()
    return _residual(layer, state, _mlp([layer.dropout, layer.reduce], hidden))


def _heads(
    layer: Any, inputs: tuple[Tensor, ...], mask: Tensor | None = None, share: slice = slice(None)
) -> Tensor:
    """`(B, Q, heads, width)` from queries, keys and values, for a `share` of the channels."""
    queries, keys, values = (
        F.linear(given, projection.weight[share], projection.bias[share])
        .unflatten(2, (-1, layer.head_width))
        .transpose(1, 2)
        for given, projection in zip(inputs, (layer.query, layer.key, layer.value), strict=True)
    )
    dropout = layer.dropout * layer.training
    return F.scaled_dot_product_attention(queries, keys, values, mask, dropout).transpose(1, 2)


def _attention(
    layer: Any, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None
) -> Tensor:
    return _linear(layer.out, _heads(layer, (queries, keys, values), mask).flatten(2))


def _multi_scale_attention(layer: Any, queries: Tensor, *memories: tuple[Tensor, Tensor]) -> Tensor:
    half = queries.shape[2] // 2
    shares = (slice(half), slice(half, None)) if layer.fuse is None else (slice(None),) * 2
    maps = [
        _heads(layer, (queries, *memory), share=share)
        for memory, share in zip(memories, shares, strict=True)
    ]
    merged = torch.cat(maps, 2) if layer.fuse is None else _mlp(layer.fuse, torch.cat(maps, 3))
    return _linear(layer.out, merged.flatten(2))
