"""What the first lines of a text file say about its rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from pcdet3d.errors import InputError
from pcdet3d.io.scan import UNIT_IN_NAME, Units, coordinate_names
from pcdet3d.io.table import COMMENT_MARKS, NUMBER, Dialect, is_named_row, is_row

_SEPARATORS = ";,\t| "  # in the order in which they win a tie
_UNIT_OF_X = re.compile(r"\b(?:x|easting)\s*[\[(]\s*(\w+)\s*[])]", re.I)
_UNITS: dict[str, Units] = {"m": "m", "cm": "cm", "mm": "mm", "ft": "ft", "in": "in"}
_UNITS |= {"feet": "ft", "usft": "ft", "inch": "in", "inches": "in"}
_SPACED_DIGITS = re.compile(r"-?\d{1,3}(\s\d{3})+([.,]\d+)?")


@dataclass(frozen=True)
class Preamble:
    """How a file begins: any titles, comments and counts, perhaps a header, and then rows."""

    dialect: Dialect
    lines: Sequence[str]  # those before the first row
    rows: list[list[str]]  # the first rows' cells
    names: list[str] | None  # of the columns
    mark: str = ""  # what makes the header a comment, such as CloudCompare's //

    @property
    def units(self) -> Units | None:
        """Those in the header, as in `X (ft)`."""
        stated = _UNIT_OF_X.findall("".join(self.lines)) if self.names else []
        return _UNITS.get(stated[-1].lower()) if stated else None

    @property
    def announces_size(self) -> bool:
        """CloudCompare can write the number of points under its header."""
        return self.mark == "//" and self.lines[-1].strip().isdecimal()

    @classmethod
    def of(cls, lines: Sequence[str]) -> Self:
        for number, line in enumerate(lines, start=1):
            first_cells = line.strip().split("\t")[:3] if line.count("\t") > 1 else []
            for cell in filter(_SPACED_DIGITS.fullmatch, first_cells):
                raise InputError(
                    f"line {number} has {cell!r}, which may be one number or several: "
                    "save the file without thousands separators"
                )
        dialect, rows = _dialect_and_rows(lines)
        width = len(rows[0])
        has_names = not NUMBER.fullmatch(rows[0][0])
        start = next(
            number
            for number, line in enumerate(lines)
            if _is_data(line, dialect, width)
            or (has_names and line.strip() and is_named_row(dialect.cells(line), width))
        )
        before = lines[:start]
        for line in reversed(before):
            mark = next(filter(line.startswith, COMMENT_MARKS), "")
            if names := _names(line.removeprefix(mark), dialect, width, commented=bool(mark)):
                return cls(dialect, before, rows, names, mark)
        for number, line in enumerate(before, start=1):
            cells = dialect.cells(line)
            is_header = len(cells) == width and sum(map(bool, cells)) >= 3
            # With just three columns there is nothing to confuse.
            if is_header and width > 3 and not line.startswith(COMMENT_MARKS):
                raise InputError(
                    f"line {number} looks like a header, but names no columns x, y and z: "
                    f"rename them, or delete the line {line.strip()[:80]!r}"
                )
        return cls(dialect, before, rows, None)


def _dialect_and_rows(lines: Sequence[str]) -> tuple[Dialect, list[list[str]]]:
    """The separator that makes the most numbers of `lines`, in rows of one width."""
    readings = {}
    for separator in _SEPARATORS:
        split = [Dialect(separator).cells(line) for line in lines if is_row(line)]
        split = [cells for cells in split if _count_numbers(cells) >= 3]
        for width, _ in Counter(map(len, split)).most_common(1):
            readings[separator] = [cells for cells in split if len(cells) == width]
    if not readings:
        found = next((line.strip() for line in reversed(lines) if is_row(line)), "")
        raise InputError(f"holds no points: no line has three numbers, such as {found[:80]!r}")
    separator = max(readings, key=lambda key: sum(map(_count_numbers, readings[key])))
    numbers = "".join(cell for row in readings[separator] for cell in row if NUMBER.fullmatch(cell))
    return Dialect(separator, max(".,", key=numbers.count)), readings[separator]


def _is_data(line: str, dialect: Dialect, width: int) -> bool:
    """Damaged rows count too: they must be reported, not passed over as titles."""
    if not is_row(line):
        return False
    cells = dialect.cells(line)
    numbers = _count_numbers(cells)
    if len(cells) == width and (numbers >= 3 or 2 * numbers > width):
        return True
    pieces = re.split(r"[\s,;|]+", line.strip(" \t\n,;|"))
    return len(pieces) > 1 and _count_numbers(pieces) == len(pieces)


def _names(line: str, dialect: Dialect, width: int, commented: bool) -> list[str] | None:
    """The `width` names in a header, or None for a line that names no coordinates."""
    line = re.sub(r"^[\w ]+: ", "", line)  # as in "columns: x y z"
    spaced = re.split(r"[\s,;|]+", UNIT_IN_NAME.sub("", line).strip())
    readings = [names for names in (dialect.cells(line), spaced) if coordinate_names(names)]
    for names in readings:
        while len(names) > width and not names[-1]:
            names.pop()
        if len(names) == width:
            return names
    if not readings or width == 3:
        return None
    names = readings[0]
    if len(names) < width and coordinate_names(names[:3]):
        return names + [""] * (width - len(names))
    if commented:  # a sentence that mentions the axes
        return None
    raise InputError(
        f"the header names {len(names)} columns, but the rows have {width} "
        f"(a name with a space needs quotes): {line.strip()[:80]!r}"
    )


def _count_numbers(cells: Sequence[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
