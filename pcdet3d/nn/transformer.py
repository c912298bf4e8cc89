"""3DETR's pre-norm transformer layers and its position embedding."""

import torch
from torch import Tensor, nn

from pcdet3d.nn.attention import Attention, Memory
from pcdet3d.nn.standard import Dropout, Linear


class FourierEmbedding(nn.Module):
    """Sines and cosines `(..., channels)` of random projections of positions in the unit cube."""

    frequencies: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("frequencies", torch.randn(3, channels // 2))

    def forward(self, positions: Tensor) -> Tensor:
        # Written out, since autocast and TF32 would round a matrix product's phases.
        x, y, z = (2 * torch.pi * positions).split(1, dim=-1)
        along_x, along_y, along_z = self.frequencies
        phases = (x * along_x).addcmul_(y, along_y).addcmul_(z, along_z)
        return torch.cat([phases.sin(), phases.cos()], dim=-1)


class FeedForward(nn.Module):
    """A residual MLP on `(..., channels)`, behind a layer norm."""

    def __init__(self, channels: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.expand, self.reduce = Linear(channels, hidden), Linear(hidden, channels)
        self.dropout = Dropout(dropout)
        nn.init.xavier_uniform_(self.expand.weight)
        nn.init.xavier_uniform_(self.reduce.weight)

    def forward(self, tokens: Tensor) -> Tensor:
        hidden = self.dropout(self.expand(self.norm(tokens)).relu())
        return tokens + self.dropout(self.reduce(hidden))


class EncoderLayer(nn.Module):
    """Self-attention among tokens `(B, N, channels)`, then an MLP of half that width."""

    def __init__(self, channels: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.self_norm = nn.LayerNorm(channels)
        self.self_attention = Attention(channels, heads, dropout)
        self.dropout = Dropout(dropout)
        self.feed_forward = FeedForward(channels, channels // 2, dropout)

    def forward(self, tokens: Tensor, bias: Tensor | None = None) -> Tensor:
        normed = self.self_norm(tokens)
        tokens = tokens + self.dropout(self.self_attention(normed, Memory(normed, normed), bias))
        return self.feed_forward(tokens)


class DecoderLayer(nn.Module):
    """Self-attention among queries `(B, Q, channels)`, then `cross_attention`, then an MLP."""

    def __init__(
        self, channels: int, heads: int, dropout: float, cross_attention: Attention
    ) -> None:
        super().__init__()
        self.self_norm, self.cross_norm = nn.LayerNorm(channels), nn.LayerNorm(channels)
        self.self_attention = Attention(channels, heads, dropout)
        self.cross_attention = cross_attention
        self.dropout = Dropout(dropout)
        self.feed_forward = FeedForward(channels, channels, dropout)

    def forward(self, state: Tensor, positions: Tensor, *memories: Memory) -> Tensor:
        """`positions` are the queries' embeddings; they steer attention but are not its values."""
        normed = self.self_norm(state)
        placed = normed + positions
        state = state + self.dropout(self.self_attention(placed, Memory(placed, normed)))
        placed = self.cross_norm(state) + positions
        state = state + self.dropout(self.cross_attention(placed, *memories))
        return self.feed_forward(state)


def radius_mask(points: Tensor, radius: float) -> Tensor:
    """An attention bias `(B, 1, N, N)` that admits the pairs of `points` nearer than `radius`."""
    distances = torch.cdist(points, points, compute_mode="donot_use_mm_for_euclid_dist")
    # 0 inside and minus infinity outside, several times faster than `where`.
    return distances.lt_(radius).reciprocal_().neg_().add_(1).unsqueeze(1)
