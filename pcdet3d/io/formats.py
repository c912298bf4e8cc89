"""Scans in and out, by the file's suffix. A format's library is imported only when it is used."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from pcdet3d.errors import InputError
from pcdet3d.io.atomic import replacing
from pcdet3d.io.labels import Labels
from pcdet3d.io.scan import Scan

# Each of these modules has `read(path)` and, if it can hold labels, `write`.
_MODULES = {
    ".ply": "ply",
    ".pcd": "pcd",
    ".las": "las",
    ".laz": "las",
    ".e57": "e57",
    ".npy": "npy",
    ".xyz": "delimited",
    ".pts": "delimited",
    ".txt": "delimited",
    ".csv": "delimited",
    ".asc": "delimited",
    ".bin": "kitti",
}
_WITHOUT_LABELS = (".e57", ".pts", ".bin")
SCAN_SUFFIXES = tuple(_MODULES)


def read_scan(path: str | Path) -> Scan:
    """Read a file with one of `SCAN_SUFFIXES`. Any fault is an `InputError` that names the file."""
    path = Path(path)
    try:
        if path.is_dir():
            raise InputError("is a folder, not a scan")
        if not path.stat().st_size:
            raise InputError("the file is empty")
        if path.suffix.lower() not in _MODULES:
            raise InputError(f"not a known kind of scan, which are {', '.join(SCAN_SUFFIXES)}")
        scan = _module(path).read(path)
        if not len(scan.points):
            raise InputError("holds no points")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    return scan


def labelled_suffix(path: str | Path) -> str:
    """The suffix of a scan's result: its own where that format can hold labels, or else PLY's."""
    suffix = Path(path).suffix
    return suffix if suffix.lower() in _MODULES.keys() - _WITHOUT_LABELS else ".ply"


def write_labelled(
    scan: Scan,
    path: str | Path,
    labels: np.ndarray,
    confidence: np.ndarray,
    classes: Mapping[int, str],
) -> None:
    """Write a scan with two more fields, in the format of `path`, whole or not at all.

    Fields that the scan already has under these names are kept, as `label_original` and
    `confidence_original`.

    Args:
        labels: (N,) ids, or -1 for a point without a label.
        confidence: (N,).
        classes: The name of each id. PLY and LAS have room for them.
    """
    path = Path(path)
    added = {"label": np.asarray(labels, np.int32), "confidence": np.asarray(confidence, "f4")}
    try:
        if labelled_suffix(path) != path.suffix:
            raise InputError("this format cannot hold labels: write a .ply file")
        for name, values in added.items():
            if values.shape != scan.points.shape[:1]:
                raise InputError(f"{len(scan.points)} points, but {name} has shape {values.shape}")
        with replacing(path) as draft, draft.open("wb") as file:
            _module(path).write(scan, Labels(added, classes), file, path.suffix.lower())
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _module(path: Path) -> ModuleType:
    return import_module(f"pcdet3d.io.{_MODULES[path.suffix.lower()]}")
