"""A point cloud as a file holds it, whatever the format."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from pcdet3d.errors import InputError

Columns = dict[str, np.ndarray]  # per-point values by name, each (N,)

XYZ, RGB = ("x", "y", "z"), ("red", "green", "blue")
_COORDINATE_NAMES = [
    XYZ,
    *(tuple(f"{word}{axis}" for axis in XYZ) for word in ("pos", "position", "point", "coord")),
    *(tuple(f"{axis}{word}" for axis in XYZ) for word in ("m", "mm", "coord", "coordinate")),
    *(("easting", "northing", up) for up in ("elevation", "height", "z")),
    ("points0", "points1", "points2"),  # ParaView's
]
_COLOR_NAMES = [
    *(tuple(f"{word}{name}" for name in RGB) for word in ("", "diffuse", "color", "scalar")),
    ("r", "g", "b"),
    ("rf", "gf", "bf"),  # CloudCompare's, from 0 to 1
]
Units = Literal["m", "cm", "mm", "ft", "in"]
UNIT_IN_NAME = re.compile(r"\s*(\[[^]]*]|\([^)]*\))")


@dataclass(frozen=True)
class Scan:
    """The points of a file, in its own frame and order. Rows without a position are NaN."""

    points: np.ndarray  # (N, 3) float64
    colors: np.ndarray | None = None  # (N, 3) uint8
    fields: Columns = field(default_factory=dict)  # all other per-point values
    class_names: dict[int, str] | None = None  # of the ids in the field `label`
    # What it takes to write the file again without loss:
    stored: Columns = field(default_factory=dict, repr=False)  # in the file's names and types
    header: Any = field(default=None, repr=False)  # each format has its own
    units: Units | None = None  # if the file states them

    @classmethod
    def from_columns(cls, columns: Columns, **details: Any) -> Self:
        """Find the coordinates and the colours among a file's named columns."""
        if (axes := coordinate_names(columns)) is None:
            raise InputError(f"has no fields x, y and z, only {', '.join(columns)}")
        channels = _find(_COLOR_NAMES, columns) or []
        for name in (*axes, *channels):
            if columns[name].dtype.kind not in "iuf" or columns[name].ndim != 1:
                raise InputError(f"the field {name} must hold one number for each point")
        points = np.stack([columns[name] for name in axes], axis=1, dtype=np.float64)
        colors = file_colors([columns[name] for name in channels]) if channels else None
        fields = {name: values for name, values in columns.items() if name not in axes + channels}
        stored = columns | {
            name: points[:, axis]  # the same values, held once
            for axis, name in enumerate(axes)
            if columns[name].dtype == np.float64
        }
        return replace(cls(points, colors, fields, stored=stored), **details)

    def columns(self) -> Columns:
        """All per-point values, under the names that every format understands."""
        colors = {} if self.colors is None else dict(zip(RGB, self.colors.T, strict=True))
        return dict(zip(XYZ, self.points.T, strict=True)) | colors | self.fields


def byte_colors(colors: np.ndarray) -> np.ndarray:
    """(N, 3) colours as uint8, whether they run up to 1 (as floats), to 255 or to 65535."""
    colors = np.asarray(colors)
    if colors.dtype == np.uint8 or not colors.size:
        return colors.astype(np.uint8, copy=False)
    low, high = np.fmin.reduce(colors, axis=None), np.fmax.reduce(colors, axis=None)
    if low < 0 or high > 65535:
        raise InputError(f"colours run from {low:g} to {high:g}, not within 0 to 65535")
    if colors.dtype.kind != "f":
        return (colors >> 8 if high > 255 else colors).astype(np.uint8)
    scaled = np.multiply(colors, 255 if high <= 1.001 else 1, dtype=np.float32)
    np.rint(np.fmax(scaled, 0, out=scaled), out=scaled)  # NaN becomes black
    return byte_colors(scaled.astype(np.uint16))


def file_colors(channels: Sequence[np.ndarray]) -> np.ndarray | None:
    """(N, 3) uint8 from three channels. Writers fill them with zeros where there is no colour."""
    colors = byte_colors(np.stack(channels, axis=1))
    return colors if colors.any() else None


def coordinate_names(names: Iterable[str]) -> list[str] | None:
    """Those of a file's column names that stand for x, y and z."""
    return _find(_COORDINATE_NAMES, names)


def as_records(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """The columns as one structured array (N,)."""
    layout = [(name, values.dtype, values.shape[1:]) for name, values in columns.items()]
    records = np.empty(len(next(iter(columns.values()))), layout)
    step = 1 << 14  # rows that stay in the processor's cache while each column is filled in
    for start in range(0, len(records), step):
        for name, values in columns.items():
            records[name][start : start + step] = values[start : start + step]
    return records


def as_columns(records: np.ndarray) -> Columns:
    """Views of the fields of a structured array (N,)."""
    return {name: records[name] for name in records.dtype.names or ()}


def _find(spellings: Iterable[Sequence[str]], names: Iterable[str]) -> list[str] | None:
    """The first triple that is among `names`, whatever their case, punctuation and units."""
    plain: dict[str, str] = {}
    for name in names:
        plain.setdefault(re.sub(r"[\W_]", "", UNIT_IN_NAME.sub("", name)).lower(), name)
    found = (triple for triple in spellings if plain.keys() >= set(triple))
    return next(([plain[name] for name in triple] for triple in found), None)
