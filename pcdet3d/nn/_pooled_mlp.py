"""A shared MLP and a maximum over each ball of points, without ever holding all its activations.

Four facts make that cheap:

- A ball's padding repeats its first point, so that point is computed once and counted many times.
- A batch norm's statistics follow from the mean and covariance of its linear layer's input. They
  are gathered in one pass per layer, and the norm is then folded into the layer.
- The last norm and ReLU are monotonic, so they can follow the maximum instead of preceding it.
- Only one point of a ball wins in each channel, so the last layer's backward pass is sparse.

Each pass works on a chunk of rows at a time, and the backward pass makes each chunk again.
"""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from pcdet3d import ops
from pcdet3d.nn.pointwise import Pointwise
from pcdet3d.nn.standard import linear, outer_sum
from pcdet3d.ops._dtypes import compute_dtype
from pcdet3d.ops._library import native
from pcdet3d.ops._normalization import update_running

# Values in a chunk's widest activation: what fits a CPU's cache, and what keeps a GPU busy.
_CPU_CHUNK, _GPU_CHUNK = 1 << 20, 1 << 25
# oneDNN compiles and keeps a kernel for each shape, so chunks come in few sizes.
_ROW_MULTIPLE = 1024


class _Chunk(NamedTuple):
    """The distinct points of some consecutive balls, one in each row, then unused rows."""

    balls: slice
    sources: Tensor  # (R,) each row's point, or -1
    owners: Tensor  # (R,) each row's ball, or -1
    repeats: Tensor  # (R,) how many slots each row fills, or 0
    slots: Tensor  # (M, K) each ball's rows, padded with -1

    def stages(self, inputs: Tensor, centers: Tensor, layers: Sequence[Tensor]) -> list[Tensor]:
        """The rows `(R, .)`, then the same after each layer; `layers` are weights and biases."""
        rows = ops.group(inputs[None], self.sources[None])[0]
        rows[:, :3] -= ops.group(centers[None], self.owners[None])[0]
        stages = [rows]
        for weight, bias in zip(layers[::2], layers[1::2], strict=True):
            stages.append(linear(stages[-1], weight, bias).relu_())
        return stages


def _pack(indices: Tensor, counts: Tensor, rows: int, dtype: torch.dtype) -> list[_Chunk]:
    """Cut the balls `indices` `(M, K)`, of `counts` `(M,)` points, into chunks of up to `rows`."""
    size = indices.shape[1]
    slots = torch.arange(size, device=indices.device)
    filled = slots < counts[:, None]
    owners, ranks = filled.nonzero(as_tuple=True)
    sources = indices[owners, ranks]
    repeats = torch.where(ranks == 0, size + 1 - counts[owners], 1).to(dtype)
    starts = F.pad(counts.cumsum(0), (1, 0))
    host_starts, chunks, first = starts.tolist(), [], 0
    while first < len(counts):
        begin = host_starts[first]
        last = bisect_right(host_starts, begin + max(rows, size)) - 1
        end, balls = host_starts[last], slice(first, last)
        unused = (0, (begin - end) % _ROW_MULTIPLE if end > begin else 1)
        chunks.append(
            _Chunk(
                balls,
                F.pad(sources[begin:end], unused, value=-1),
                F.pad(owners[begin:end], unused, value=-1),
                F.pad(repeats[begin:end], unused),
                (starts[balls, None] - begin + slots).where(filled[balls], -1),
            )
        )
        first = last
    return chunks


class _Pass(torch.autograd.Function):
    """Runs `layers` on all chunks, and reduces their output in either or both of two ways.

    Given the `count` of all slots, it returns the output's mean and covariance, in float64. Given
    a weight `last`, it returns each ball's maximum of the output's product with that.
    """

    @staticmethod
    def forward(
        ctx: Any,
        chunks: list[_Chunk],
        count: Tensor | None,
        last: Tensor | None,
        inputs: Tensor,
        centers: Tensor,
        *layers: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        width = len(layers[-1]) if layers else inputs.shape[1]
        mean = inputs.new_zeros(width, dtype=torch.float64)
        covariance = mean.new_zeros(width, width)
        maxima = inputs.new_empty(len(centers), 0 if last is None else len(last))
        winners = torch.empty_like(maxima, dtype=torch.int16)
        for chunk in chunks:
            rows = chunk.stages(inputs, centers, layers)[-1]
            if last is not None:
                maxima[chunk.balls], winners[chunk.balls] = native.neighbor_max(
                    linear(rows, last)[None], chunk.slots[None], None, None
                )
            if count is not None:
                # About the chunk's own mean, since raw squares would cancel in float32.
                slots = chunk.repeats.sum()
                middle = chunk.repeats @ rows / slots.clamp_min(1)
                rows.sub_(middle).mul_(chunk.repeats.sqrt()[:, None])
                share = middle.double() * slots / count
                mean += share
                covariance.addcdiv_(outer_sum(rows, rows), count).addr_(share, middle.double())
        ctx.chunks = chunks
        ctx.save_for_backward(count, mean, winners, last, inputs, centers, *layers)
        return mean, covariance.addr_(mean, mean, alpha=-1), maxima

    @staticmethod
    @torch.autocast("cpu", enabled=False)
    @torch.autocast("cuda", enabled=False)
    @once_differentiable
    def backward(
        ctx: Any, grad_mean: Tensor, grad_covariance: Tensor, grad_maxima: Tensor
    ) -> tuple[Tensor | None, ...]:
        count, mean, winners, last, inputs, centers, *layers = ctx.saved_tensors
        to_points = any(ctx.needs_input_grad[3:5])
        grad_last = None if last is None else torch.zeros_like(last)
        grad_inputs = torch.zeros_like(inputs) if to_points else None
        grad_centers, *grad_layers = map(torch.zeros_like, (centers, *layers))
        if count is not None:  # through the moments, a slot's gradient is affine in its value
            slope = (grad_covariance + grad_covariance.T) / count
            affine = slope.to(inputs.dtype), (grad_mean / count - slope @ mean).to(inputs.dtype)
        for chunk in ctx.chunks:
            stages = chunk.stages(inputs, centers, layers)
            rows = stages[-1]
            if count is None:
                grad = torch.zeros_like(rows)
            else:
                grad = linear(rows, *affine).mul_(chunk.repeats[:, None])
            if grad_last is not None:
                won = chunk.slots.gather(1, winners[chunk.balls].long().clamp_min(0))
                picks = won.T[None], grad_maxima[chunk.balls].T[None]
                grad_last += ops.three_interpolate(rows[None], *picks)[0]
                grad += native.three_interpolate_grad_features(last[None], *picks, len(rows))[0]
            for depth in reversed(range(len(stages) - 1)):
                grad = torch.ops.aten.threshold_backward(grad, stages[depth + 1], 0)
                grad_layers[2 * depth] += outer_sum(grad, stages[depth])
                grad_layers[2 * depth + 1] += grad.sum(dim=0)
                if depth or to_points:
                    grad = linear(grad, layers[2 * depth].T)
            if grad_inputs is not None:  # an unused row's gradient is 0
                grad_inputs.index_add_(0, chunk.sources.clamp_min(0), grad)
                grad_centers.index_add_(0, chunk.owners.clamp_min(0), -grad[:, :3])
        return None, None, grad_last, grad_inputs, grad_centers, *grad_layers


def _folded_norm(
    norm: ops.Normalization, weight: Tensor, count: Tensor, moments: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """The scale and shift that `norm` amounts to after `weight`, whose input has `moments`."""
    mean, variance = norm.running_mean, norm.running_var
    if norm.training:
        exact = weight.double()
        mean, variance = exact @ moments[0], (exact @ moments[1] * exact).sum(dim=1).clamp_min(0)
        unbiased = variance * count / (count - 1).clamp_min(1)
        update_running(norm, count, mean.detach(), unbiased.detach())
    scale = norm.weight * (variance + norm.eps).rsqrt()
    return scale.to(weight.dtype), (norm.bias - scale * mean).to(weight.dtype)


def pooled_mlp(
    mlp: Sequence[Pointwise], inputs: Tensor, centers: Tensor, ball: ops.Ball, unit: float
) -> Tensor:
    """The maximum of `mlp`, whose activations are ReLUs, over the points of each ball.

    Args:
        inputs: `(B, N, 3 + C)`: each point's coordinates and features.
        centers: `(B, M, 3)`.
        ball: The points around each centre. An empty one gives zeros and is in no statistic.
        unit: `mlp` sees a point's offset from the centre in this unit, then its features.

    Returns:
        `(B, M, out_channels)`, in float32 at least.
    """
    dtype, (batch, size, _) = compute_dtype(inputs), inputs.shape
    weights = [layer.linear.weight.to(dtype) for layer in mlp]
    weights[0] = torch.cat([weights[0][:, :3] / unit, weights[0][:, 3:]], dim=1)
    indices = ball.indices + size * torch.arange(batch, device=inputs.device)[:, None, None]
    widest = max(max(weight.shape) for weight in weights)
    rows = (_CPU_CHUNK if inputs.is_cpu else _GPU_CHUNK) // widest // _ROW_MULTIPLE * _ROW_MULTIPLE
    chunks = _pack(indices.flatten(0, 1), ball.counts.flatten(), rows, dtype)
    count = ball.counts.count_nonzero().double() * indices.shape[2]
    flat = inputs.flatten(0, 1).to(dtype), centers.flatten(0, 1).to(dtype)

    def run(norm: ops.Normalization, last: Tensor | None) -> tuple[Tensor, ...]:
        slots = count.clamp_min(1) if norm.training else None
        return _Pass.apply(chunks, slots, last, *flat, *layers)

    layers: list[Tensor] = []
    *hidden_norms, last_norm = (layer.norm.state for layer in mlp)
    with torch.autocast(inputs.device.type, enabled=False):
        for weight, norm in zip(weights, hidden_norms, strict=False):
            scale, shift = _folded_norm(
                norm, weight, count, run(norm, None) if norm.training else ()
            )
            layers += [weight * scale[:, None], shift]
        sign = torch.where(last_norm.weight < 0, -1, 1)  # a negative scale picks the minimum
        *moments, maxima = run(last_norm, weights[-1] * sign[:, None])
        scale, shift = _folded_norm(last_norm, weights[-1], count, moments)
    pooled = torch.addcmul(shift, maxima.unflatten(0, centers.shape[:2]), sign * scale).relu()
    return pooled * (ball.counts > 0).unsqueeze(2)
