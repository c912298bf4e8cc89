"""LAS and LAZ files."""

import re
import struct
from copy import deepcopy
from pathlib import Path
from typing import BinaryIO

import laspy
import lazrs
import numpy as np
import torch
from laspy.vlrs.known import GeoKeyDirectoryVlr, WktCoordinateSystemVlr

from pcdet3d.errors import InputError
from pcdet3d.io.labels import Labels, class_names
from pcdet3d.io.scan import RGB, Scan, as_columns, as_records, file_colors

_NOTES = ("pcdet3d", 1)  # the user and the record id of the VLR that names the classes
_UNIT_KEYS, _FEET = (3076, 4099), (9002, 9003)  # GeoTIFF's: horizontal, vertical; two kinds of foot
_CHUNK = 1 << 20


def read(path: Path) -> Scan:
    try:
        with laspy.open(path, laz_backend=_backend()) as reader:
            header = reader.header
            end = header.offset_to_point_data + header.point_count * header.point_format.size
            if not header.are_points_compressed and end > path.stat().st_size:
                raise InputError(f"is cut off before the last of its {header.point_count} points")
            las = reader.read()
        names = class_names(_notes(header))
    except InputError:
        raise
    except (laspy.LaspyException, lazrs.LazrsError, ValueError, struct.error) as error:
        raise InputError(f"not a readable LAS file, or cut off: {error}") from error
    stored = as_columns(las.points.array)
    points = np.empty((len(las.points), 3))
    for axis, name in enumerate("XYZ"):
        points[:, axis] = stored[name] * header.scales[axis] + header.offsets[axis]
    colors = file_colors([stored[name] for name in RGB]) if "red" in stored else None
    others = [name for name in las.point_format.dimension_names if name not in (*"XYZ", *RGB)]
    fields = {name: np.asarray(las[name]) for name in others}
    return Scan(
        points, colors, fields, names, stored, header, "ft" if _is_in_feet(header) else None
    )


def write(scan: Scan, labels: Labels, file: BinaryIO, suffix: str) -> None:
    if not isinstance(scan.header, laspy.LasHeader):
        raise InputError(
            "only a scan from a LAS file has the scale and offset to be written as one"
        )
    header = _with_labels(scan.header, labels)
    columns = labels.added_to(scan.stored)
    with laspy.LasWriter(
        file, header, suffix == ".laz", _backend(), closefd=False, encoding_errors="ignore"
    ) as writer:
        for start in range(0, len(scan.points), _CHUNK):
            records = as_records({name: v[start : start + _CHUNK] for name, v in columns.items()})
            writer.write_points(laspy.PackedPointRecord(records, header.point_format))
        if header.evlrs:
            writer.write_evlrs(header.evlrs)


def _with_labels(original: laspy.LasHeader, labels: Labels) -> laspy.LasHeader:
    """The header with two more extra dimensions, so that `classification` stays the user's."""
    header = deepcopy(original)
    extra = list(header.point_format.extra_dimensions)
    names = [dimension.name for dimension in extra]
    renames = labels.renames(names)
    kept = [
        laspy.ExtraBytesParams(
            renames.get(d.name, d.name), d.dtype, d.description, d.offsets, d.scales, d.no_data
        )
        for d in extra
    ]
    added = [laspy.ExtraBytesParams(name, v.dtype) for name, v in labels.columns.items()]
    header.remove_extra_dims(names)
    header.add_extra_dims(kept + added)
    notes = "\n".join(labels.notes(_notes(original), names)).encode()
    for records in (header.vlrs, header.evlrs or []):
        # The index of a cloud-optimised file would no longer fit its points.
        records[:] = [record for record in records if record.user_id not in (_NOTES[0], "copc")]
    header.vlrs.append(laspy.VLR(*_NOTES, "Class names", notes))
    return header


def _is_in_feet(header: laspy.LasHeader) -> bool:
    """Whether the coordinate system says so, as WKT or as GeoTIFF keys."""
    feet = []
    for record in (*header.vlrs, *(header.evlrs or ())):
        if isinstance(record, WktCoordinateSystemVlr):
            # Earlier units are those of the ellipsoid and the angles.
            units = re.findall(r'UNIT\["([^"]*)"', record.string)[-1:]
            feet += [bool(re.search("foot|feet|ft", unit, re.I)) for unit in units]
        elif isinstance(record, GeoKeyDirectoryVlr):
            feet += [key.value_offset in _FEET for key in record.geo_keys if key.id in _UNIT_KEYS]
    return bool(feet) and all(feet)


def _notes(header: laspy.LasHeader) -> list[str]:
    records = header.vlrs.get_by_id(_NOTES[0], _NOTES[1:])
    return [line for record in records for line in record.record_data.decode().splitlines()]


def _backend() -> laspy.LazBackend:
    # Loader workers have one thread, and would wait forever for their parent's pool.
    return laspy.LazBackend.LazrsParallel if torch.get_num_threads() > 1 else laspy.LazBackend.Lazrs
