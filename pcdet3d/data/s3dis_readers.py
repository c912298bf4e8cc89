"""Reading one S3DIS room, as downloaded or as another project has prepared it."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pcdet3d import io
from pcdet3d.data.rooms import GridRoom, Room, checked_labels
from pcdet3d.errors import InputError, InputWarning

CLASSES = (
    "ceiling",
    "floor",
    "wall",
    "beam",
    "column",
    "window",
    "door",
    "table",
    "chair",
    "sofa",
    "bookcase",
    "board",
    "clutter",
)
_XYZ = ("x", "y", "z")
_RGB = ("red", "green", "blue")


def read_annotations(files: Sequence[Path]) -> Room:
    """Join a room's `<class>_<n>.txt` files."""
    parts = []
    for file in files:
        table = io.read_table(file, _XYZ + _RGB)
        labels = np.full(len(table), _class_of(file), dtype=np.int16)
        parts.append(_checked(file, table[:, :3], table[:, 3:], labels))
    return Room(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def read_pointnet(file: Path) -> Room:
    table = io.read_npy(file)
    if table.ndim != 2 or table.shape[1] != 7:
        raise InputError(f"{file}: expected rows of 'x y z r g b label', found shape {table.shape}")
    return _checked(file, table[:, :3], table[:, 3:6], table[:, 6])


def read_pointcept(coord: Path, color: Path, segment: Path) -> Room:
    return _checked(coord.parent, io.read_npy(coord), io.read_npy(color), io.read_npy(segment))


def read_pointcept_pth(file: Path) -> Room:
    stored = io.read_torch_arrays(file)
    keys = ("coord", "color", "semantic_gt")
    if not isinstance(stored, dict) or not stored.keys() >= set(keys):
        raise InputError(f"{file}: expected a dictionary with the keys {', '.join(keys)}")
    return _checked(file, *(np.asarray(stored[key]) for key in keys))


def read_randlanet(file: Path) -> Room:
    fields = io.read_ply(file, (*_XYZ, *_RGB, "class"))
    points, colors = (np.column_stack([fields[name] for name in names]) for names in (_XYZ, _RGB))
    return _checked(file, points, colors, fields["class"]).with_byte_colors()


def read_randlanet_grid(file: Path, projection: Path | None = None) -> GridRoom:
    """Read a room that is subsampled already; `projection` leads back to the full scan."""
    grid = read_randlanet(file)
    if projection is None:
        return GridRoom.pack(grid, np.arange(len(grid.points)), grid.labels)
    match io.read_pickled_arrays(projection):
        case [np.ndarray() as nearest, np.ndarray() as labels] if (
            nearest.size == labels.size and ((nearest >= 0) & (nearest < len(grid.points))).all()
        ):
            labels = checked_labels(projection, labels, len(CLASSES))
            return GridRoom.pack(grid, nearest.ravel(), labels)
    raise InputError(f"{projection}: does not belong to {file.name}")


def _class_of(file: Path) -> int:
    name = file.stem.split("_")[0].lower()
    if name not in (*CLASSES, "stairs"):  # stairs occur in the data set, but not in its benchmark
        warnings.warn(f"{file}: '{name}' is no S3DIS class: read as clutter", InputWarning, 2)
    return CLASSES.index(name if name in CLASSES else "clutter")


def _checked(source: Path, points: np.ndarray, colors: np.ndarray, labels: np.ndarray) -> Room:
    return Room(points, colors, labels).checked(source, len(CLASSES))
