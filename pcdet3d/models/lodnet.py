"""LOD-Net: 3DETR with multi-scale attention. docs/lodnet.md has the reading built."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

import torch
from torch import Tensor, nn

from pcdet3d import ops
from pcdet3d.models.official_3detr import translate_3detr
from pcdet3d.nn import (
    Attention,
    DecoderLayer,
    Dropout,
    EncoderLayer,
    FourierEmbedding,
    Linear,
    Memory,
    MultiScaleAttention,
    Pointwise,
    SetAbstraction,
    radius_mask,
)
from pcdet3d.nn.feature_propagation import inverse_distance_weights

_SMALLEST_EXTENT = 0.1  # metres


class BoxPredictions(NamedTuple):
    """A box for each of Q queries in B scenes, from each of L decoder layers, first to last."""

    class_logits: Tensor  # (L, B, Q, classes + 1), the background last
    centers: Tensor  # (L, B, Q, 3)
    sizes: Tensor  # (L, B, Q, 3)

    @property
    def boxes(self) -> Tensor:
        """`(L, B, Q, 6)`."""
        return torch.cat([self.centers, self.sizes], dim=3)


def scene_bounds(points: Tensor) -> tuple[Tensor, Tensor]:
    """The lowest corner and the extent of scenes `(B, N, 3)`, each `(B, 3)`."""
    low, high = points.mT.contiguous().aminmax(dim=2)
    return low, (high - low).clamp_min(_SMALLEST_EXTENT)


def upsample(values: Tensor, points: Tensor, dense_points: Tensor) -> Tensor:
    """`values` `(B, N, C)` from the three nearest `points`, weighted by 1 / distance²."""
    distances, indices = ops.three_nn(points, dense_points)
    return ops.three_interpolate(values, indices, inverse_distance_weights(distances, indices, 2))


class LODNet(nn.Module):
    """Detects axis-aligned boxes in scenes. The defaults are the paper's 3DETR + MSA.

    Args:
        in_channels: Features of each point, beside its coordinates.
        num_classes: Object classes, without the background.
        encoder: `vanilla` is 3DETR's. `masked` is 3DETR-m's, whose tokens attend within
            `mask_radii` and are halved after the first layer.
        dense_memory: What the first decoder layer also attends to, at twice as many points as the
            encoder returns: `coordinates` as in the paper, `features`, or `none` for plain 3DETR.
        dense_attention: `split` gives each memory half of the heads, as the paper says. `fused`
            runs all heads on both and merges them with an MLP.
        width: Channels of each token.
        heads: Attention heads.
        num_tokens: Points that enter the encoder.
        num_queries: Boxes proposed for each scene.
        radius: Of the ball that a token summarises, in metres.
        neighbors: Points taken from that ball.
        encoder_layers: The encoder's depth.
        decoder_layers: The decoder's depth.
        mask_radii: The reach of each layer of the masked encoder, in metres.
        max_offset: How far along each axis a box's centre can lie from its query, in metres.
        query_features: Start each query from the memory at its own point, not from zero as in the
            papers. Short runs then learn several times faster.
        encoder_dropout: By default 0.1, or 0.3 for the masked encoder.
        decoder_dropout: In the decoder's layers.
        head_dropout: In the MLPs that make boxes.
    """

    def __init__(
        self,
        in_channels: int = 0,
        num_classes: int = 18,
        encoder: Literal["vanilla", "masked"] = "vanilla",
        dense_memory: Literal["none", "coordinates", "features"] = "coordinates",
        dense_attention: Literal["split", "fused"] = "split",
        width: int = 256,
        heads: int = 4,
        num_tokens: int = 2048,
        num_queries: int = 256,
        radius: float = 0.2,
        neighbors: int = 64,
        encoder_layers: int = 3,
        decoder_layers: int = 8,
        mask_radii: Sequence[float] = (0.16, 0.64, 1.44),
        max_offset: float = 0.5,
        query_features: bool = False,
        encoder_dropout: float | None = None,
        decoder_dropout: float = 0.1,
        head_dropout: float = 0.3,
    ) -> None:
        super().__init__()
        _check_choice("encoder", encoder, "vanilla", "masked")
        _check_choice("dense_memory", dense_memory, "none", "coordinates", "features")
        _check_choice("dense_attention", dense_attention, "split", "fused")
        masked = encoder == "masked"
        self.in_channels, self.dense_memory, self.max_offset = in_channels, dense_memory, max_offset
        self.num_tokens, self.num_queries = num_tokens, num_queries
        self.query_features = query_features
        self.memory_size = num_tokens // 2 if masked else num_tokens
        self.mask_radii = mask_radii if masked else None
        if not 0 < num_queries <= self.memory_size:
            raise ValueError(
                f"num_queries must be from 1 to the {self.memory_size} tokens that the encoder "
                f"returns, but is {num_queries}"
            )
        if min(encoder_layers, decoder_layers) < 1 or width < 4 or width % 4:
            raise ValueError("encoder and decoder need a layer each, and width a multiple of 4")
        if masked and (len(mask_radii) != encoder_layers or min(mask_radii) <= 0):
            raise ValueError(f"mask_radii must be {encoder_layers} radii, but are {mask_radii}")
        if encoder_dropout is None:
            encoder_dropout = 0.3 if masked else 0.1

        widths = width // 4, width // 2, width
        self.pre_encoder = _set_abstraction(in_channels, widths, radius, neighbors)
        self.encoder = nn.ModuleList(
            EncoderLayer(width, heads, encoder_dropout) for _ in range(encoder_layers)
        )
        self.downsampling = None
        if masked:
            self.downsampling = _set_abstraction(width, [width] * 3, 2 * radius, -(-neighbors // 2))
        self.projection = nn.Sequential(
            *(Pointwise(width, width, 0) for _ in range(2 if masked else 3))
        )
        self.embedding = FourierEmbedding(width)
        self.query_mlp = nn.Sequential(
            Linear(width, width), nn.ReLU(), Linear(width, width), nn.ReLU()
        )
        if dense_memory == "coordinates":
            self.dense_mlp = nn.Sequential(
                Linear(3, width // 2, bias=False), nn.ReLU(), Linear(width // 2, width)
            )
        sizes = width, heads, decoder_dropout
        self.decoder = nn.ModuleList(
            DecoderLayer(*sizes, MultiScaleAttention(*sizes, dense_attention))
            if depth == 0 and dense_memory != "none"
            else DecoderLayer(*sizes, Attention(*sizes))
            for depth in range(decoder_layers)
        )
        self.decoder_norm = nn.LayerNorm(width)
        self.class_head, self.center_head, self.size_head = (
            _head(width, outputs, head_dropout) for outputs in (num_classes + 1, 3, 3)
        )

    @classmethod
    def from_3detr(cls, state_dict: Mapping[str, Any], **settings: Any) -> Self:
        """The network that official 3DETR weights, or a whole checkpoint, belong to.

        `settings` override what the weights imply. With a `dense_memory`, the result is a LOD-Net
        that starts from 3DETR, and only its additional layers are new.
        """
        implied, weights = translate_3detr(state_dict.get("model", state_dict))
        network = cls(**implied | settings)
        network.load_weights(weights)
        return network

    def load_weights(self, weights: Mapping[str, Tensor]) -> list[str]:
        """Load a state dict that may lack the layers of a dense memory, and name those it lacks."""
        own = self.state_dict()
        new = {key for key in own.keys() - weights if "dense_mlp." in key or ".fuse." in key}
        for key in sorted((own.keys() | weights) - new):
            found, wanted = (tuple(s[key].shape) if key in s else "absent" for s in (weights, own))
            if found != wanted:
                raise ValueError(f"{key} is {found} in the weights, but {wanted} in this network")
        self.load_state_dict(own | dict(weights))
        return sorted({key.rsplit(".", 2)[0] for key in new})

    def forward(self, points: Tensor, features: Tensor | None = None) -> BoxPredictions:
        """`points` `(B, N, 3)` are finite, in metres and shuffled; `features` `(B, N, C)`."""
        given = points.new_empty(*points.shape[:2], 0) if features is None else features
        if points.shape[2:] != (3,) or given.shape != (*points.shape[:2], self.in_channels):
            raise ValueError(
                f"this LODNet takes points (B, N, 3) and features (B, N, {self.in_channels}), "
                f"but got {tuple(points.shape)} and {tuple(given.shape)}"
            )
        low, extent = (bound.unsqueeze(1) for bound in scene_bounds(points))
        # Each prefix of a furthest point sample is one itself, so one run gives every point set.
        wanted = self.num_tokens if self.dense_memory == "none" else 2 * self.memory_size
        samples = ops.group(points, ops.furthest_point_sample(points, min(wanted, points.shape[1])))
        tokens = self.pre_encoder(points, features, centers=samples[:, : self.num_tokens]).features
        encoded, skip = self._encode(tokens, samples)

        embedded = self.embedding((samples - low) / extent)
        values = self.projection(encoded)
        memories = [Memory(values + embedded[:, : self.memory_size], values)]
        if self.dense_memory != "none":
            dense = self._dense_values(samples - (low + extent / 2), values, skip)
            memories.append(Memory(dense + embedded, dense))
        decoded = self._decode(self.query_mlp(embedded[:, : self.num_queries]), memories)

        logits, offsets, sizes = (
            head(decoded).to(points.dtype)  # half precision is too coarse for boxes
            for head in (self.class_head, self.center_head, self.size_head)
        )
        centers = samples[:, : self.num_queries] + self.max_offset * (2 * offsets.sigmoid() - 1)
        return BoxPredictions(logits, centers, sizes.sigmoid() * extent)

    def _encode(self, tokens: Tensor, samples: Tensor) -> tuple[Tensor, Tensor | None]:
        """The encoder's output and, if it downsamples, its tokens before that."""
        skip = None
        for depth, layer in enumerate(self.encoder):
            points = samples[:, : tokens.shape[1]]
            bias = radius_mask(points, self.mask_radii[depth]) if self.mask_radii else None
            tokens = layer(tokens, bias)
            if depth == 0 and self.downsampling is not None:
                skip, centers = tokens, samples[:, : self.memory_size]
                tokens = self.downsampling(points, tokens, centers=centers).features
        return tokens, skip

    def _dense_values(self, samples: Tensor, values: Tensor, skip: Tensor | None) -> Tensor:
        """The dense memory at all `samples`, from the memory's `values` at the first of them."""
        points = samples[:, : self.memory_size]
        if self.dense_memory == "coordinates":
            return self.dense_mlp(upsample(points, points, samples))
        dense = upsample(values, points, samples)
        return dense if skip is None else dense + skip

    def _decode(self, queries: Tensor, memories: list[Memory]) -> Tensor:
        """Each decoder layer's normalised output, `(L, B, Q, width)`."""
        own = memories[0].values[:, : self.num_queries]
        states = [own if self.query_features else torch.zeros_like(own)]
        for depth, layer in enumerate(self.decoder):
            states.append(layer(states[-1], queries, *(memories[:1] if depth else memories)))
        return self.decoder_norm(torch.stack(states[1:]))


def _check_choice(name: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, but is {value!r}")


def _set_abstraction(
    in_channels: int, widths: Sequence[int], radius: float, neighbors: int
) -> SetAbstraction:
    layer = SetAbstraction(in_channels, widths, radius, neighbors)
    for module in layer.modules():
        if isinstance(module, nn.Linear):
            nn.init.kaiming_normal_(module.weight)
    return layer


def _head(width: int, outputs: int, dropout: float) -> nn.Sequential:
    hidden = [part for _ in range(2) for part in (Pointwise(width, width, 0), Dropout(dropout))]
    return nn.Sequential(*hidden, Linear(width, outputs))
