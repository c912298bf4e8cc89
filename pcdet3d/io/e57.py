"""E57 files. Their scans are joined, each moved by its pose."""

from pathlib import Path
from typing import Any

import numpy as np
import pye57
from pye57 import libe57
from pye57.utils import convert_spherical_to_cartesian

from pcdet3d.errors import InputError
from pcdet3d.io.scan import RGB, XYZ, Columns, Scan

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_COLORS = ("colorRed", "colorGreen", "colorBlue")


def read(path: Path) -> Scan:
    try:
        with pye57.E57(str(path)) as file:
            headers = [file.get_header(index) for index in range(file.scan_count)]
            scans = [_read_scan(file, header) for header in headers if header.point_count]
    except libe57.E57Exception as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"not a readable E57 file, or cut off: {cause}") from error
    if not scans:
        raise InputError("holds no points")
    sizes = [len(scan["x"]) for scan in scans]
    types = {name: values.dtype for scan in scans for name, values in scan.items()}
    columns = {
        name: np.concatenate(
            [s.pop(name, np.zeros(size, kind)) for s, size in zip(scans, sizes, strict=True)]
        )
        for name, kind in types.items()
    }
    if len(scans) > 1:
        columns["scan_index"] = np.repeat(np.arange(len(scans), dtype=np.int32), sizes)
    return Scan.from_columns(columns)


def _read_scan(file: pye57.E57, header: pye57.ScanHeader) -> Columns:
    # pye57's own readers drop invalid points and unknown fields, and refuse 16-bit colours.
    prototype = libe57.StructureNode(header.points.prototype())
    types = {name: _type_of(prototype[name]) for name in header.point_fields}
    columns = {name: np.empty(header.point_count) for name, kind in types.items() if kind}
    buffers = libe57.VectorSourceDestBuffer()
    for name, values in columns.items():
        buffers.append(
            libe57.SourceDestBuffer(file.image_file, name, values, len(values), True, True)
        )
    reader = header.points.reader(buffers)
    reader.read()
    reader.close()

    is_cartesian = _CARTESIAN[0] in columns
    points = np.stack([columns.pop(n) for n in (_CARTESIAN if is_cartesian else _SPHERICAL)], 1)
    if not is_cartesian:
        points = convert_spherical_to_cartesian(points)
    if header.has_pose():
        points = file.to_global(points, header.rotation, header.translation)
    state = "cartesianInvalidState" if is_cartesian else "sphericalInvalidState"
    if state in columns:
        points[columns[state] != 0] = np.nan
    names = dict(zip(_COLORS, RGB, strict=True))
    others = {names.get(n, n): v.astype(types[n], copy=False) for n, v in columns.items()}
    return dict(zip(XYZ, points.T, strict=True)) | others


def _type_of(node: Any) -> Any:
    """The smallest type that holds a field, or None if it is no number."""
    if isinstance(node, libe57.IntegerNode):
        ends = (np.min_scalar_type(node.minimum()), np.min_scalar_type(node.maximum()))
        return np.result_type(*ends).type
    if isinstance(node, libe57.FloatNode) and node.precision() == libe57.E57_SINGLE:
        return np.float32
    return np.float64 if isinstance(node, libe57.FloatNode | libe57.ScaledIntegerNode) else None
