"""The ops on features, forward plus backward, against each spelling that plain torch offers."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.ops.contest import COPY, OURS, Attempt, Case, Op, spread
from benchmarks.ops.interop import flat_offsets
from benchmarks.ops.neighbors import source_count
from pcdet3d import ops
from pcdet3d.ops import reference

CHANNELS = 32
INTERPOLATED_CHANNELS = 128
_SLOPE = 0.2


class Layer(NamedTuple):
    """One function of `leaves`, as pcdet3d and as torch spell it; no leaves, no backward pass."""

    leaves: Sequence[Tensor]
    ours: Callable[[], Tensor]
    spellings: dict[str, Callable[[], Tensor]]

    def step(self, forward: Callable[[], Tensor]) -> Callable[[], tuple[Tensor, ...]]:
        if not self.leaves:
            return lambda: (forward(),)
        output = self.ours()
        grad = _random(output, *output.shape[-2:]).detach().expand_as(output).contiguous()

        def forward_and_backward() -> tuple[Tensor, ...]:
            output = forward()
            return output, *torch.autograd.grad(output, self.leaves, grad.view_as(output))

        return forward_and_backward


def _random(like: Tensor, *shape: int) -> Tensor:
    generator = torch.Generator(like.device).manual_seed(sum(shape))
    return torch.randn(shape, generator=generator, device=like.device, requires_grad=True)


def _k(case: Case) -> int:
    return case.k or min(16, case.size)


def _gathers(features: Tensor, indices: Tensor) -> dict[str, Callable[[], Tensor]]:
    """Ways to gather `(B * M, K, C)`, from indices that are flattened beforehand."""
    rows = (indices + flat_offsets(features)[:-1, None, None]).flatten(0, 1)
    flat, channels = rows.flatten(), features.shape[-1]
    wide, shape = flat[:, None].expand(-1, channels), (*rows.shape, channels)
    return {
        "index_select": lambda: features.flatten(0, 1).index_select(0, flat).view(shape),
        "gather": lambda: features.flatten(0, 1).gather(0, wide).view(shape),
        "embedding": lambda: F.embedding(rows, features.flatten(0, 1)),
        "indexing": lambda: features.flatten(0, 1)[rows],
    }


def _features_and_neighbors(case: Case, points: Tensor) -> tuple[Tensor, Tensor]:
    return _random(points, *points.shape[:2], CHANNELS), ops.knn(points, points, _k(case)).indices


def _group(case: Case, points: Tensor) -> Layer:
    features, indices = _features_and_neighbors(case, points)
    return Layer([features], partial(ops.group, features, indices), _gathers(features, indices))


def _group_forward(case: Case, points: Tensor) -> Layer:
    features, indices = _features_and_neighbors(case, points)
    features = features.detach()
    return Layer([], partial(ops.group, features, indices), _gathers(features, indices))


def _group_traffic(case: Case) -> float:
    """Each feature and index is read once and the output written; a copy moves the output twice."""
    output = _k(case) * CHANNELS * 4
    return (CHANNELS * 4 + _k(case) * 8 + output) / (2 * output)


def _three_interpolate(case: Case, points: Tensor) -> Layer:
    sources = spread(points, source_count(case))
    distances, indices = ops.three_nn(sources, points)
    weights = F.normalize(1 / (distances + 1e-8), p=1, dim=-1)
    features = _random(points, *sources.shape[:2], INTERPOLATED_CHANNELS)
    rows = (indices + flat_offsets(features)[:-1, None, None]).flatten(0, 1)
    flat_weights, gather = weights.flatten(0, 1), _gathers(features, indices)["index_select"]
    spellings = {
        "embedding_bag": lambda: F.embedding_bag(
            rows, features.flatten(0, 1), per_sample_weights=flat_weights, mode="sum"
        ),
        "index_select, bmm": lambda: flat_weights[:, None] @ gather(),
        "index_select, sum": lambda: (gather() * flat_weights[..., None]).sum(1),
    }
    return Layer([features], partial(ops.three_interpolate, features, indices, weights), spellings)


def _neighbor_max(case: Case, points: Tensor) -> Layer:
    features, indices = _features_and_neighbors(case, points)
    rows = (indices + flat_offsets(features)[:-1, None, None]).flatten(0, 1)
    gather = _gathers(features, indices)["index_select"]
    spellings = {
        "embedding_bag": lambda: F.embedding_bag(rows, features.flatten(0, 1), mode="max"),
        "index_select, max": lambda: gather().max(1).values,
    }
    return Layer([features], partial(ops.neighbor_max, features, indices), spellings)


def _normalization(like: Tensor) -> ops.Normalization:
    weight, bias = _random(like, 2, CHANNELS).detach()
    running = like.new_zeros(CHANNELS), like.new_ones(CHANNELS)
    return ops.Normalization(
        weight.requires_grad_(), bias.requires_grad_(), *running, True, negative_slope=_SLOPE
    )


def _normalized(values: Tensor, norm: ops.Normalization) -> Tensor:
    rows = values.view(-1, CHANNELS)
    rows = F.batch_norm(rows, norm.running_mean, norm.running_var, norm.weight, norm.bias, True)
    return F.leaky_relu_(rows, _SLOPE).view(values.shape)


def _batch_norm(case: Case, points: Tensor) -> Layer:
    features, norm = _random(points, *points.shape[:2], CHANNELS), _normalization(points)
    return Layer(
        [features, norm.weight, norm.bias],
        partial(ops.batch_norm, features, norm),
        {"batch_norm, leaky_relu_": partial(_normalized, features, norm)},
    )


def _edge_attention(case: Case, points: Tensor) -> Layer:
    neighbors, norm = ops.knn(points, points, _k(case)), _normalization(points)
    terms = _random(points, *points.shape[:2], 2, CHANNELS)
    distance_weight, score_weight = (
        w.requires_grad_() for w in _random(points, 1, 2, CHANNELS).detach()[0]
    )
    rows = (neighbors.indices + flat_offsets(points)[:-1, None, None]).flatten()
    distances = neighbors.distances.flatten(0, 1)[..., None]

    def plain() -> Tensor:
        s, t = terms.flatten(0, 1).unbind(1)
        values = s.index_select(0, rows).view(len(t), -1, CHANNELS) + t[:, None]
        edges = _normalized(values.addcmul_(distances, distance_weight), norm)
        return (edges @ score_weight).softmax(1)[:, None] @ edges

    return Layer(
        [terms, distance_weight, score_weight, norm.weight, norm.bias],
        partial(ops.edge_attention, terms, neighbors, distance_weight, score_weight, norm),
        {"index_select, bmm": plain},
    )


def _invert_indices(case: Case, points: Tensor) -> Layer:
    indices = ops.knn(points, points, _k(case)).indices
    return Layer(
        [],
        lambda: ops.invert_indices(indices, case.size).slots,
        {"sort, searchsorted": lambda: reference.invert_indices(indices, case.size).slots},
    )


def _ours(layer: Layer) -> Iterator[Attempt]:
    yield Attempt("", layer.step(layer.ours))


def _torch(layer: Layer) -> Iterator[Attempt]:
    for name, forward in layer.spellings.items():
        yield Attempt(name, layer.step(forward))


def _copy(layer: Layer) -> Iterator[Attempt]:
    yield Attempt("clone", layer.ours().detach().clone)


def _agrees(layer: Layer, results: tuple[Tensor, ...]) -> bool:
    """Loose enough for torch's float32 batch statistics, which flip a few leaky ReLUs."""
    output, *grads = (result.detach().flatten() for result in results)
    expected, *expected_grads = (result.detach().flatten() for result in layer.step(layer.ours)())
    if not expected.is_floating_point():
        return torch.equal(output, expected)
    return bool(output.dist(expected) <= 1e-3 * expected.norm()) and all(
        grad.dist(other) <= 2e-2 * other.norm()
        for grad, other in zip(grads, expected_grads, strict=True)
    )


def _op(prepare: Callable[[Case, Tensor], Layer], describe: Callable[[Case], str]) -> Op:
    return Op(describe, prepare, {OURS: _ours, "torch": _torch}, _agrees)


def _beside_a_copy(op: Op) -> Op:
    return op._replace(contenders={**op.contenders, COPY: _copy})


def _edges(case: Case) -> str:
    return f"{case.size:,} x {_k(case)} x {CHANNELS}"


def _interpolated(case: Case) -> str:
    return f"{source_count(case):,} -> {case.size:,} x {INTERPOLATED_CHANNELS}"


OPS = {
    "group": _beside_a_copy(_op(_group, _edges)),
    "group_forward": _beside_a_copy(_op(_group_forward, _edges))._replace(traffic=_group_traffic),
    "three_interpolate": _beside_a_copy(_op(_three_interpolate, _interpolated)),
    "neighbor_max": _op(_neighbor_max, _edges),
    "edge_attention": _op(_edge_attention, _edges),
    "batch_norm": _op(_batch_norm, lambda case: f"{case.size:,} x {CHANNELS}"),
    "invert_indices": _op(_invert_indices, lambda case: f"{case.size:,} x {_k(case)}"),
}
