"""Scans as text with one point a line: XYZ, PTS, TXT, CSV and ASC."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pcdet3d.errors import InputError
from pcdet3d.io.labels import Labels
from pcdet3d.io.preamble import Preamble
from pcdet3d.io.scan import RGB, XYZ, Scan, coordinate_names
from pcdet3d.io.table import MISSING, NUMBER, TEXT, Dialect, Parser, write_rows
from pcdet3d.io.unnamed import name_columns

_FIRST_LINES = 200
_LONGEST_LINE = 1 << 16
_PTS_NAMES = {4: [*XYZ, "intensity"], 7: [*XYZ, "intensity", *RGB]}
_ADVICE = "add a first line that names the columns, such as 'x y z red green blue label'"
_IDENTIFIER = re.compile(r"0\d+|-?\d{16,}")  # as a number, it would lose digits
_GROUPED = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


def read(path: Path) -> Scan:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = list(islice(iter(lambda: file.readline(_LONGEST_LINE), ""), _FIRST_LINES))
        if any("\0" in line for line in lines):
            raise InputError("is binary, or text in UTF-16: save it as UTF-8")
        preamble = Preamble.of(lines)
        file.seek(0)
        for _ in preamble.lines:
            file.readline(_LONGEST_LINE)
        parser = _parser(preamble)
        is_pts = path.suffix.lower() == ".pts"
        if is_pts:  # each of its scans follows a line with its number of points
            parser.counts = [int(line) for line in preamble.lines if line.strip().isdecimal()]
        columns = parser.read(file, len(preamble.lines) + 1)
    texts = ("".join(values) for values in columns.values() if values.dtype == TEXT)
    if any("\ufffd" in text for text in (*columns, *texts)):  # a title is not kept, so it may
        raise InputError("has text that is not UTF-8: save it as UTF-8, in Excel as 'CSV UTF-8'")
    size = len(columns[parser.together[0]])
    counts = parser.counts or ([int(preamble.lines[-1])] if preamble.announces_size else [])
    if counts and sum(counts) != size:
        raise InputError(f"announces {sum(counts)} points but holds {size}: is it cut off?")
    columns = {name: values for name, values in columns.items() if not _is_padding(name, values)}
    if preamble.names is None:
        start, values = list(columns).index(parser.together[0]), list(columns.values())
        names = _PTS_NAMES.get(len(values)) if is_pts and start == 0 else None
        columns = dict(zip(names or name_columns(values, start, _ADVICE), values, strict=True))
    return Scan.from_columns(columns, header=preamble, units=preamble.units)


def write(scan: Scan, labels: Labels, file: BinaryIO, suffix: str) -> None:
    is_csv = suffix == ".csv"
    dialect, mark = Dialect("," if is_csv else " "), "" if is_csv else "#"
    columns = scan.columns()
    if isinstance(scan.header, Preamble):
        columns = scan.stored
        if scan.header.dialect.separator != scan.header.dialect.decimal:
            dialect = scan.header.dialect
        if scan.header.names:
            mark = scan.header.mark
    columns = labels.added_to(columns)
    header = io.StringIO()
    csv.writer(header, delimiter=dialect.separator, lineterminator="\n").writerow(columns)
    file.write((mark + header.getvalue()).encode())
    write_rows(file, columns, dialect)


def _parser(preamble: Preamble) -> Parser:
    """Give each column a type, by its first cells."""
    given = preamble.names or [""] * len(preamble.rows[0])
    names = [name or f"column_{index + 1}" for index, name in enumerate(given)]
    if len(set(names)) < len(names):
        raise InputError(f"the header has two columns named {max(names, key=names.count)!r}")
    cells = dict(zip(names, zip(*preamble.rows, strict=True), strict=True))
    # Without a header, the coordinates follow any names of the points, and any indentation.
    start = next(n for n, name in enumerate(names) if any(map(_starts_as_number, cells[name])))
    axes = coordinate_names(names) or names[start : start + 3]
    _refuse_grouped_digits([cell for name in axes for cell in cells[name]])
    numeric = [name for name in names if name in axes or _are_numbers(cells[name])]
    return Parser(
        {name: np.dtype(np.float64) if name in numeric else TEXT for name in names},
        preamble.dialect,
        together=axes,
        whole=[n for n in numeric if n not in axes and not re.search("[.,]", "".join(cells[n]))],
    )


def _starts_as_number(cell: str) -> bool:
    return bool(re.match(r"[-+\u2212.,(\d]", cell) or NUMBER.fullmatch(cell))


def _are_numbers(cells: Sequence[str]) -> bool:
    """One word among numbers is a fault to report, so the majority decides."""
    filled = [cell for cell in cells if cell not in MISSING]
    numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in filled)
    return 2 * numbers > len(filled) and not any(map(_IDENTIFIER.fullmatch, filled))


def _refuse_grouped_digits(cells: Sequence[str]) -> None:
    """Beside 987, 1,234 may be a decimal fraction as well as a thousand and more."""
    grouped = [cell for cell in cells if _GROUPED.fullmatch(cell)]
    plain = [cell for cell in cells if re.fullmatch(r"-?\d{1,3}", cell)]
    if grouped and len(grouped + plain) == len(cells) and any(abs(int(c)) > 99 for c in plain):
        raise InputError(
            f"{grouped[0]} may have a decimal mark or a thousands separator: "
            "save the file without thousands separators, or with decimals in every coordinate"
        )


def _is_padding(name: str, values: np.ndarray) -> bool:
    """Whether a column comes from a separator at the start or the end of each line."""
    return name.startswith("column_") and values.dtype == TEXT and not "".join(values).strip()
