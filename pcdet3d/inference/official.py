"""The checkpoints that facebookresearch/3detr publishes for ScanNet."""

from collections.abc import Mapping
from typing import Any

from pcdet3d.data.scannet_readers import CLASSES
from pcdet3d.models import LODNet
from pcdet3d.models.official_3detr import is_3detr, translate_3detr

# What 3DETR's weights do not reveal, by its name among the stored arguments.
_ARGUMENTS = {"preenc_npoints": "num_tokens", "nqueries": "num_queries", "dec_nhead": "heads"}


def is_official(stored: Any) -> bool:
    """Whether `stored` is what 3DETR saves, or the state dict within that."""
    return isinstance(stored, Mapping) and is_3detr(stored.get("model", stored))


def convert_official(stored: Mapping[str, Any]) -> tuple[LODNet, dict[str, Any], dict[str, Any]]:
    """The network, its settings and its preprocessing. Weights that do not fit are a ValueError."""
    weights, arguments = stored.get("model", stored), getattr(stored.get("args"), "__dict__", {})
    settings = {
        ours: arguments[theirs] for theirs, ours in _ARGUMENTS.items() if theirs in arguments
    }
    settings |= translate_3detr(weights)[0]
    network = LODNet.from_3detr(weights, **settings)
    if settings.pop("num_classes") != len(CLASSES):
        raise ValueError(f"it was not trained on the {len(CLASSES)} classes of ScanNet")
    if arguments.get("enc_nhead") != arguments.get("dec_nhead"):
        raise ValueError("its encoder and its decoder have different numbers of heads")
    if arguments.get("enc_activation", "relu") != "relu":
        raise ValueError(f"its encoder uses {arguments['enc_activation']}, not ReLU")
    use_color = settings.pop("in_channels") == 3
    return network, settings, {"num_points": 40000, "use_color": use_color, "use_height": False}
