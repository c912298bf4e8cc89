"""Attention on the CPU, one cache-sized block of the map at a time.

torch's fused CPU kernel has no dropout: with it, torch stores several whole maps for each layer.
Here the backward pass makes each block and its mask again. For large maps this is the quicker way
without dropout too, since its products go through `linear`.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pcdet3d.nn.standard import dropout_mask, is_eager_on_cpu, linear, outer_sum

_BLOCK_SIZE = 1 << 20  # attention weights


def _blocks(
    queries: Tensor, keys: Tensor, bias: Tensor | None, dropout: float, seed: int
) -> Iterator[tuple[tuple[int, int, slice], Tensor, Tensor]]:
    """Each block's place among the scaled `queries`, and its weights before and after dropout."""
    generator = torch.Generator().manual_seed(seed)
    batch, heads, size, _ = queries.shape
    step = max(_BLOCK_SIZE // keys.shape[2], 1)
    for cloud, head, start in product(range(batch), range(heads), range(0, size, step)):
        rows = slice(start, start + step)
        weights = linear(queries[cloud, head, rows], keys[cloud, head])
        if bias is not None:
            weights += bias[cloud, 0, rows]
        torch.softmax(weights, dim=1, out=weights)
        kept = dropout_mask(weights, dropout, generator).mul_(weights) if dropout else weights
        yield (cloud, head, rows), weights, kept


class _BlockwiseAttention(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu", cast_inputs=torch.float32)
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None, dropout: float
    ) -> Tensor:
        ctx.dropout, ctx.seed = dropout, int(torch.randint(1 << 62, ())) if dropout else 0
        result = torch.empty_like(queries)
        for place, _, kept in _blocks(queries, keys, bias, dropout, ctx.seed):
            result[place] = linear(kept, values[place[:2]].T)
        ctx.save_for_backward(queries, keys, values, bias, result)
        return result

    @staticmethod
    @torch.amp.custom_bwd(device_type="cpu")
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys, values, bias, result = ctx.saved_tensors
        grad_queries, grad_keys, grad_values = map(torch.zeros_like, (queries, keys, values))
        row_means = (grad * result).sum(dim=3, keepdim=True)
        grad = grad.contiguous()
        for place, weights, kept in _blocks(queries, keys, bias, ctx.dropout, ctx.seed):
            head = place[:2]
            grad_values[head] += outer_sum(kept, grad[place])
            grad_scores = linear(grad[place], values[head]).mul_(kept)
            grad_scores.addcmul_(weights, row_means[place], value=-1)
            grad_queries[place] = linear(grad_scores, keys[head].T)
            grad_keys[head] += outer_sum(grad_scores, queries[place])
        return grad_queries, grad_keys, grad_values, None, None


def suits_blocks(queries: Tensor, keys: Tensor, dropout: float) -> bool:
    """Whether `blockwise_attention` beats torch's own, for `(B, H, ., D)`."""
    large = queries.dtype == torch.float32 and queries.shape[2] * keys.shape[2] >= _BLOCK_SIZE
    return is_eager_on_cpu(queries) and (dropout > 0 or large)


def blockwise_attention(
    queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None, dropout: float
) -> Tensor:
    """`scaled_dot_product_attention` on `(B, H, ., D)`, with an additive `bias` `(B, 1, Q, K)`."""
    scaled = queries * queries.shape[3] ** -0.5
    return _BlockwiseAttention.apply(
        scaled.contiguous(), keys.contiguous(), values.contiguous(), bias, dropout
    )
