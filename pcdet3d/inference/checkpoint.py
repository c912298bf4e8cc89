"""What a checkpoint says about its model."""

import inspect
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pcdet3d.data.scannet_readers import CLASSES
from pcdet3d.errors import InputError
from pcdet3d.inference.official import convert_official, is_official
from pcdet3d.io import read_torch_arrays
from pcdet3d.palette import RGB, class_colors

FORMAT_VERSION = 1
_KEY = "pcdet3d"
_NETWORK = "network."


@dataclass(frozen=True)
class ModelCard:
    """All that is needed, beside the weights, to use a model. It is stored as plain values."""

    task: str
    classes: list[str]
    network: dict[str, Any]  # the network's settings
    preprocessing: dict[str, Any]  # the data settings that it was trained with
    label_ids: list[int] | None = None  # the user's id of each class; without them, its index
    colors: list[RGB] = field(default_factory=list)  # of each class; by default the palette's
    # For detection, in metres: how long a typical training scene is, and how high the highest.
    scene_size: list[float] | None = None

    def __post_init__(self) -> None:
        if not self.colors:
            object.__setattr__(self, "colors", class_colors(self.classes))

    def write(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[_KEY] = {"format_version": FORMAT_VERSION, **asdict(self)}

    @classmethod
    def read(cls, checkpoint: Any, source: object = "the checkpoint") -> "ModelCard":
        """Take the card from a loaded checkpoint, which errors will call `source`."""
        if not isinstance(checkpoint, Mapping) or _KEY not in checkpoint:
            raise InputError(f"{source} was not written by pcdet3d")
        fields = dict(checkpoint[_KEY])
        if (version := fields.pop("format_version")) > FORMAT_VERSION:
            raise InputError(f"{source} has format {version}, which needs a newer pcdet3d")
        return cls(**fields)


def read_checkpoint(path: Path) -> Any:
    """Load a checkpoint without running code from it. One of 3DETR is given this package's form."""
    stored = read_torch_arrays(path)
    if not is_official(stored):
        return stored
    try:
        network, settings, preprocessing = convert_official(stored)
    except ValueError as error:
        raise InputError(f"{path} is a 3DETR checkpoint that cannot be used: {error}") from error
    checkpoint = {"state_dict": network.state_dict(prefix=_NETWORK)}
    settings = with_defaults(type(network), settings)
    ModelCard("detection", list(CLASSES), settings, preprocessing).write(checkpoint)
    return checkpoint


def network_weights(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """The state dict of the network that a checkpoint predicts with."""
    weights = checkpoint["state_dict"].items()
    return {key.removeprefix(_NETWORK): value for key, value in weights if key.startswith(_NETWORK)}


def with_defaults(network: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    """All of a network's settings, so that a checkpoint does not depend on a release's defaults."""
    bound = inspect.signature(network).bind_partial(**settings)
    bound.apply_defaults()
    return {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in bound.arguments.items()
        if key not in ("in_channels", "num_classes")  # these follow from the rest of the card
    }
