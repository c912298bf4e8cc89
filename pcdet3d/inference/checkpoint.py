"""What a checkpoint says about its model."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pcdet3d.errors import InputError
from pcdet3d.io import read_torch_arrays

FORMAT_VERSION = 1
_KEY = "pcdet3d"


@dataclass(frozen=True)
class ModelCard:
    """All that is needed, beside the weights, to use a model. It is stored as plain values."""

    task: str
    classes: list[str]
    network: dict[str, Any]  # the network's settings
    preprocessing: dict[str, Any]  # the data settings that it was trained with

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

    @classmethod
    def from_file(cls, path: Path) -> "ModelCard":
        return cls.read(read_torch_arrays(path), path)
