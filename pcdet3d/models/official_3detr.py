"""The weights of facebookresearch/3detr, under this package's names."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

# Applied in turn. Both stacks number their modules in threes or fours, with the activations.
_RENAMES: list[tuple[str, Any]] = [
    (r"^module\.", ""),
    (r"^encoder\.interim_downsampling", "downsampling"),
    (r"mlp_module\.layer(\d)\.conv", r"mlp.\1.linear"),
    (r"mlp_module\.layer(\d)\.bn\.bn", r"mlp.\1.norm"),
    (r"^(encoder|decoder)\.layers", r"\1"),
    (r"^(encoder\.\d+)\.norm2|^(decoder\.\d+)\.norm3", r"\1\2.feed_forward.norm"),
    (r"\.norm1", ".self_norm"),
    (r"\.norm2", ".cross_norm"),
    (r"\.linear1", ".feed_forward.expand"),
    (r"\.linear2", ".feed_forward.reduce"),
    (r"\.self_attn", ".self_attention"),
    (r"\.multihead_attn", ".cross_attention"),
    (r"\.out_proj", ".out"),
    (r"^decoder\.norm", "decoder_norm"),
    (r"^pos_embedding\.gauss_B", "embedding.frequencies"),
    (r"^query_projection\.layers", "query_mlp"),
    (
        r"^encoder_to_decoder_projection\.layers\.(\d)",
        lambda found: (
            f"projection.{int(found[1]) // 3}.{'norm' if int(found[1]) % 3 else 'linear'}"
        ),
    ),
    (r"^mlp_heads\.sem_cls", "class"),
    (r"^mlp_heads\.", ""),
    (r"_head\.layers\.8", "_head.4"),
    (
        r"_head\.layers\.(\d)",
        lambda found: f"_head.{int(found[1]) // 2}.{'norm' if int(found[1]) % 4 else 'linear'}",
    ),
]


def is_3detr(state_dict: Any) -> bool:
    return isinstance(state_dict, Mapping) and any(
        str(key).endswith("pos_embedding.gauss_B") for key in state_dict
    )


def translate_3detr(state_dict: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The `LODNet` settings that official weights imply, and the weights as its state dict."""
    if not is_3detr(state_dict):
        raise ValueError("these are not the weights of 3DETR: there is no pos_embedding.gauss_B")
    weights = {}
    for key, value in state_dict.items():
        for pattern, replacement in _RENAMES:
            key = re.sub(pattern, replacement, key)
        tensor = torch.as_tensor(value)
        layer, packed, kind = key.partition("in_proj_")
        if key == "angle_cls_head.4.bias" and len(tensor) > 1:
            raise ValueError(
                "these weights predict rotated boxes, but only ScanNet's are supported"
            )
        if packed:
            for part, third in zip(("query", "key", "value"), tensor.chunk(3), strict=True):
                weights[f"{layer}{part}.{kind}"] = third
        elif not key.startswith("angle_") and not key.endswith("num_batches_tracked"):
            weights[key] = tensor.flatten(1) if tensor.dim() > 2 else tensor

    def depth(stack: str) -> int:
        return len({key.split(".")[1] for key in weights if key.startswith(f"{stack}.")})

    try:
        settings = {
            "in_channels": weights["pre_encoder.mlp.0.linear.weight"].shape[1] - 3,
            "num_classes": len(weights["class_head.4.bias"]) - 1,
            "encoder": "masked" if depth("downsampling") else "vanilla",
            "dense_memory": "none",
            "width": len(weights["decoder_norm.weight"]),
            "encoder_layers": depth("encoder"),
            "decoder_layers": depth("decoder"),
        }
    except KeyError as error:
        raise ValueError(f"these 3DETR weights are incomplete: {error} is missing") from error
    return settings, weights
