"""Multi-head attention on one memory, and LOD-Net's multi-scale attention on two."""

from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcdet3d.nn._blockwise_attention import blockwise_attention, suits_blocks
from pcdet3d.nn.standard import Linear, linear


class Memory(NamedTuple):
    """What queries attend to, before its projections. Both are `(B, K, C)`."""

    keys: Tensor
    values: Tensor


class Attention(nn.Module):
    """Multi-head attention on `(B, Q, channels)`, with `dropout` on the attention weights."""

    def __init__(self, channels: int, heads: int, dropout: float = 0.0) -> None:
        super().__init__()
        if heads < 1 or channels % heads:
            raise ValueError(f"{channels} channels cannot be divided among {heads} heads")
        self.head_width, self.dropout = channels // heads, dropout
        self.query, self.key, self.value, self.out = (Linear(channels, channels) for _ in range(4))
        # As in `nn.MultiheadAttention`, which draws the first three as one matrix.
        for layer in (self.query, self.key, self.value, self.out):
            nn.init.xavier_uniform_(layer.weight, gain=1 if layer is self.out else 0.5**0.5)
            nn.init.zeros_(layer.bias)

    def forward(self, queries: Tensor, memory: Memory, bias: Tensor | None = None) -> Tensor:
        """`bias` `(B, 1, Q, K)` is added to the scores: minus infinity forbids a pair."""
        return self.out(self._attend(self.query(queries), memory, bias=bias).flatten(2))

    def _attend(
        self,
        queries: Tensor,
        memory: Memory,
        share: slice = slice(None),
        bias: Tensor | None = None,
    ) -> Tensor:
        """`(B, Q, heads, head_width)`, for the heads in `share` of the projected channels."""
        keys = linear(memory.keys, self.key.weight[share], self.key.bias[share])
        values = linear(memory.values, self.value.weight[share], self.value.bias[share])
        queries, keys, values = (
            part.unflatten(2, (-1, self.head_width)).transpose(1, 2)
            for part in (queries[..., share], keys, values)
        )
        dropout = self.dropout if self.training else 0.0
        if suits_blocks(queries, keys, dropout):
            return blockwise_attention(queries, keys, values, bias, dropout).transpose(1, 2)
        return F.scaled_dot_product_attention(queries, keys, values, bias, dropout).transpose(1, 2)


class MultiScaleAttention(Attention):
    """One set of queries with two attention maps: on a memory, and on a denser one.

    In the `split` form, half of the heads attend to each memory and the results are concatenated.
    In the `fused` form, all heads attend to both, and an MLP that they share merges each pair.
    """

    def __init__(
        self,
        channels: int,
        heads: int,
        dropout: float = 0.0,
        form: Literal["split", "fused"] = "split",
    ) -> None:
        super().__init__(channels, heads, dropout)
        if form == "split" and heads % 2:
            raise ValueError(f"{heads} heads cannot be split between two memories")
        self.fuse, width = None, self.head_width
        if form == "fused":
            self.fuse = nn.Sequential(
                Linear(2 * width, width // 2, bias=False), nn.ReLU(), Linear(width // 2, width)
            )

    def forward(self, queries: Tensor, memory: Memory, dense: Memory) -> Tensor:  # type: ignore[override]
        queries = self.query(queries)
        if self.fuse is None:
            half = queries.shape[2] // 2
            first = self._attend(queries, memory, slice(half))
            merged = torch.cat([first, self._attend(queries, dense, slice(half, None))], dim=2)
        else:
            pair = [self._attend(queries, memory), self._attend(queries, dense)]
            merged = self.fuse(torch.cat(pair, dim=3))
        return self.out(merged.flatten(2))
