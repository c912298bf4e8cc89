"""PLY files."""

import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
from plyfile import PlyData, PlyElement, PlyListProperty, PlyParseError

from pcdet3d.errors import InputError
from pcdet3d.io.formats import read_scan
from pcdet3d.io.labels import Labels, class_names
from pcdet3d.io.scan import XYZ, Columns, Scan, as_columns, as_records

_LONGEST_HEADER = 1 << 20
_HEADER_END = re.compile(rb"(?<=[\r\n])[ \t]*end_header[ \t]*(\r?\n|\r)")
_TRIANGLES = {"vertex_indices": 3, "vertex_index": 3, "texcoord": 6}  # plyfile maps these at once
_FLOAT_TOLERANCE = 1e-5


@dataclass
class _Header:
    """What a file holds beside its vertices."""

    format: str = "format binary_little_endian 1.0"
    notes: list[str] = field(default_factory=list)  # the lines `comment ...` and `obj_info ...`
    others: list[tuple[list[str], bytes]] = field(default_factory=list)  # faces etc., unparsed
    lists: list[PlyListProperty] = field(default_factory=list)  # among the vertices' properties


class _Prefixed(io.BufferedReader):
    """A file that yields `prefix` first, so that plyfile can be shown one element at a time."""

    prefix: BinaryIO

    def read(self, size: int | None = -1) -> bytes:
        return self.prefix.read(size or 0) or super().read(size)


def read_ply(path: Path, fields: Sequence[str]) -> Columns:
    """Read the named vertex fields, each as an array of shape (N,) in the file's own type."""
    stored = read_scan(path).stored
    if missing := [name for name in fields if name not in stored]:
        raise InputError(f"{path}: has no field {missing[0]}")
    return {name: np.ascontiguousarray(stored[name]) for name in fields}


def read(path: Path) -> Scan:
    try:
        with path.open("rb") as file:
            start = file.read(_LONGEST_HEADER)
        if (end := _HEADER_END.search(start)) is None:
            raise ValueError("it has no line 'end_header'")
        lines = start[: end.start()].decode("utf-8-sig", "replace").splitlines()
        header, elements = _split_header(lines)
        if "ascii" in header.format:
            columns = _read_text(path, end.end(), len(lines) + 2, header, elements)
        else:
            columns = _read_binary(path, end.end(), header, elements)
        names = class_names(note.removeprefix("comment ") for note in header.notes)
    except InputError:
        raise
    except (PlyParseError, ValueError, OverflowError) as error:
        raise InputError(f"not a readable PLY point cloud: {error}") from error
    return Scan.from_columns(columns, class_names=names, header=header)


def write(scan: Scan, labels: Labels, file: BinaryIO, suffix: str) -> None:
    is_ply = isinstance(scan.header, _Header)
    header, own = (scan.header, scan.stored) if is_ply else (_Header(), scan.columns())
    columns = labels.added_to(own)
    lists = header.lists
    if not is_ply:
        columns = {re.sub(r"[^!-~]", "_", n): _storable(n, v) for n, v in columns.items()}
    # Binary is smaller and faster, but faces are copied as they are, which binds the format.
    format_ = header.format if header.others else _Header.format
    vertex = PlyElement.describe(
        as_records(columns),
        "vertex",
        {p.name: p.len_dtype for p in lists},
        {p.name: p.val_dtype for p in lists},
    )
    lines = ["ply", format_, *labels.notes(header.notes, own, "comment "), vertex.header]
    lines += [line for description, _ in header.others for line in description]
    file.write("\n".join([*lines, "end_header\n"]).encode("ascii", "backslashreplace"))
    is_text, order = "ascii" in format_, ">" if "big" in format_ else "<"
    if lists and order == ">":  # plyfile would write the other properties in the wrong order
        raise InputError(
            "a big-endian mesh with lists on its vertices: convert it to little-endian"
        )
    if lists:
        whole = io.BytesIO()
        PlyData([vertex], is_text, order).write(whole)
        file.write(whole.getvalue().partition(b"end_header\n")[2])
    elif is_text:
        from pcdet3d.io.table import Dialect, write_rows

        write_rows(file, columns, Dialect())
    else:
        file.write(vertex.data.astype(vertex.dtype(order), copy=False).data)
    file.writelines(body for _, body in header.others)


def _split_header(lines: Sequence[str]) -> tuple[_Header, list[list[str]]]:
    """The header, and each element's own lines."""
    lines = [line.strip() for line in lines if line.strip()]
    notes = [line for line in lines if line.startswith(("comment", "obj_info"))]
    lines = [line for line in lines if not line.startswith(("comment", "obj_info"))]
    if len(lines) < 3 or lines[0] != "ply" or not lines[2].startswith("element"):
        raise ValueError("it does not begin with the lines 'ply', 'format' and 'element'")
    starts = [index for index, line in enumerate(lines) if line.startswith("element")]
    elements = [lines[a:b] for a, b in zip(starts, [*starts[1:], None], strict=True)]
    if [description[0].split()[1:2] for description in elements].count(["vertex"]) != 1:
        raise ValueError("it needs one element 'vertex'")
    return _Header(lines[1], notes), elements


def _alone(header: _Header, description: Sequence[str]) -> bytes:
    """The header of a file with just one element."""
    return "\n".join(["ply", header.format, *description, "end_header\n"]).encode()


def _described(header: _Header, description: Sequence[str]) -> tuple[PlyElement, int]:
    """An element without its rows, and their number."""
    count = description[0].split()[-1]
    if not count.isdecimal():
        raise ValueError(f"{description[0]!r} gives no number of rows")
    return _parsed(header, description, []), int(count)


def _parsed(header: _Header, description: Sequence[str], rows: Sequence[str]) -> PlyElement:
    """An element with just these rows of text."""
    first = f"{description[0].rsplit(maxsplit=1)[0]} {len(rows)}"
    content = _alone(header, [first, *description[1:]]) + "\n".join(rows).encode()
    with warnings.catch_warnings(action="ignore"):  # NumPy warns of each empty list
        return PlyData.read(io.BytesIO(content)).elements[0]


def _read_binary(path: Path, offset: int, header: _Header, elements: list[list[str]]) -> Columns:
    def read_element(description: list[str], **options: object) -> PlyElement:
        file.seek(offset)
        file.prefix = io.BytesIO(_alone(header, description))
        return PlyData.read(file, **options).elements[0]

    with _Prefixed(io.FileIO(path)) as file:
        for description in elements:
            element, count = _described(header, description)
            if element.properties and count > path.stat().st_size:
                raise InputError(f"announces {count} rows of {element.name}, so it is cut off")
            if count and element.properties:
                try:
                    element = read_element(description, known_list_len={element.name: _TRIANGLES})
                except PlyParseError:
                    element = read_element(description)
            size = file.tell() - offset if count and element.properties else 0
            if element.name == "vertex":
                header.lists = _lists(element)
                # A copy in this machine's byte order, since the file may change under a map.
                records = np.array(element.data, element.data.dtype.newbyteorder("="))
            elif size:
                file.seek(offset)
                header.others.append((description, file.read(size)))
            offset += size
        file.seek(offset)
        if file.read().strip(b"\0 \r\n"):
            raise InputError("holds more than its header announces, so one of the two is damaged")
    return as_columns(records)


def _read_text(
    path: Path, offset: int, first_line: int, header: _Header, elements: list[list[str]]
) -> Columns:
    from pcdet3d.io.table import Parser

    with path.open("rb") as raw:
        raw.seek(offset)
        file = io.TextIOWrapper(raw, "utf-8", "replace")
        described = [(lines, *_described(header, lines)) for lines in elements]
        is_mesh = sum(count > 0 for _, _, count in described) > 1
        for description, element, count in described:
            if element.name == "vertex" and not _lists(element):
                types = {p.name: np.dtype(p.val_dtype) for p in element.properties}
                wide = {name: np.dtype(np.float64) for name in XYZ if name in types}
                columns = Parser(types | wide).read(file, first_line, count if is_mesh else None)
                columns |= {name: _narrowed(columns[name], types[name]) for name in wide}
                found = len(next(iter(columns.values()), ()))
            else:
                rows = [line.strip() for line in islice(filter(str.strip, file), count)]
                found, body = len(rows), "\n".join([*rows, ""]).encode()
                if element.name == "vertex":
                    header.lists = _lists(element)
                    columns = as_columns(_parsed(header, description, rows).data)
                elif count:
                    _parsed(header, description, rows[-1:])  # where a cut would show
                    header.others.append((description, body))
            if found != count:
                raise InputError(
                    f"announces {count} rows of {element.name} but holds {found}: is it cut off?"
                )
            first_line += count
        if file.read().strip():
            raise InputError("holds more lines than its header announces")
    return columns


def _narrowed(values: np.ndarray, declared: np.dtype) -> np.ndarray:
    """In the declared type, unless the text has more digits, as georeferenced files often do."""
    with np.errstate(all="ignore"):
        narrow = values.astype(declared)
        return values if (np.abs(narrow - values) > _FLOAT_TOLERANCE).any() else narrow


def _storable(name: str, values: np.ndarray) -> np.ndarray:
    """PLY has no text, no booleans, no half precision and no 64-bit integers."""
    if values.dtype.kind not in "biuf" or values.ndim > 1:
        raise InputError(f"the field {name} is not one number a point, so PLY cannot hold it")
    return values.astype(np.float64) if values.dtype.str[1:] in ("b1", "f2", "i8", "u8") else values


def _lists(element: PlyElement) -> list[PlyListProperty]:
    return [p for p in element.properties if isinstance(p, PlyListProperty)]
