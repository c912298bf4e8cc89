"""PCD files, the format of the Point Cloud Library."""

import io
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pypcd4 import Encoding, MetaData, PointCloud

from pcdet3d.errors import InputError
from pcdet3d.io.labels import Labels
from pcdet3d.io.scan import RGB, Columns, Scan, as_columns, as_records, file_colors

_MOST_HEADER_LINES = 1000
_PADDING = "#$%&~~"  # how pypcd4's names for the fields `_` begin


def read(path: Path) -> Scan:
    try:
        with path.open("rb") as file:
            header, columns = _read(file)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, RuntimeError, struct.error) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"not a readable PCD file, or cut off: {cause}") from error
    size = len(next(iter(columns.values())))
    if size != header.points:
        raise InputError(f"announces {header.points} points but holds {size}: is it cut off?")
    named = {name: values for name, values in columns.items() if not name.startswith(_PADDING)}
    details = {"stored": columns, "header": header}
    if packed := next((n for n in ("rgb", "rgba") if n in named and named[n].itemsize == 4), None):
        word = named.pop(packed).view(np.uint32)
        details["colors"] = file_colors([(word >> shift).astype(np.uint8) for shift in (16, 8, 0)])
    return Scan.from_columns(named, **details)


def write(scan: Scan, labels: Labels, file: BinaryIO, suffix: str) -> None:
    if isinstance(scan.header, MetaData):
        header, columns = scan.header, scan.stored
    else:
        size, columns = len(scan.points), scan.columns()
        header = MetaData(fields=(), size=(), type=(), count=(), points=size, width=size)
        if scan.colors is not None:
            red, green, blue = (columns.pop(name).astype(np.uint32) for name in RGB)
            columns["rgb"] = (red << 16 | green << 8 | blue).view(np.float32)
        header = _extended(header, columns)
    renames = labels.renames(header.fields)
    header = header.derive(fields=tuple(renames.get(name, name) for name in header.fields))
    records = as_records(labels.added_to(columns))
    file.write(_extended(header, labels.columns).compose_header(Encoding.BINARY).encode())
    file.write(records.data)


def _read(file: io.BufferedReader) -> tuple[MetaData, Columns]:
    lines: list[str] = []
    while not lines or not lines[-1].startswith("DATA"):
        if len(lines) > _MOST_HEADER_LINES:
            raise ValueError("it has no line 'DATA'")
        lines.append(file.readline(1 << 16).decode("utf-8-sig", "replace").strip())
    header = MetaData.parse_header(lines)
    if header.data == Encoding.ASCII:
        from pcdet3d.io.table import Parser

        types = {
            name: empty.dtype
            for name, empty in as_columns(np.empty(0, header.build_dtype())).items()
        }
        with io.TextIOWrapper(file, "utf-8", "replace") as text:
            return header, Parser(types).read(text, len(lines) + 1)
    file.seek(0)
    return header, as_columns(PointCloud.from_fileobj(file).pc_data)


def _extended(header: MetaData, columns: Columns) -> MetaData:
    for name, values in columns.items():
        if values.dtype.kind not in "iuf" or values.ndim > 1 or " " in name:
            raise InputError(f"PCD cannot hold the field {name!r}")
    return header.derive(
        fields=(*header.fields, *columns),
        size=(*header.size, *(values.itemsize for values in columns.values())),
        type=(*header.type, *(values.dtype.kind.upper() for values in columns.values())),
        count=(*header.count, *[1] * len(columns)),
    )
