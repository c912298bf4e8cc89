"""Text files with one point a line."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pcdet3d.errors import InputError, InputWarning

_STRAY_BYTE = re.compile(r"[^\t -~]")
_READ_AS_SPACE = b"\x0b\x0c\x1c\x1d\x1e\x1f"  # by NumPy, so it would miss these stray bytes
# S3DIS has one damaged line in a file at most. Many of them mean that the file is something else.
_MAX_DAMAGED_LINES = 10


def read_table(path: Path, columns: Sequence[str]) -> np.ndarray:
    """Read lines of whitespace-separated numbers as float64 of shape (N, len(columns)).

    A line in which one stray byte has replaced a space is repaired. Where it has replaced anything
    else the value is unknown, so the line is left out. Both raise an `InputWarning` that names the
    file and the line; any other fault is an `InputError` that does.
    """
    content = path.read_bytes()
    if (
        not any(byte in content for byte in _READ_AS_SPACE)
        and (table := _parse(path, len(columns))) is not None
    ):
        return table
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    damaged = [index for index, line in enumerate(lines) if _is_damaged(line)]
    if len(damaged) <= _MAX_DAMAGED_LINES:
        for index in damaged:
            lines[index] = _repair(lines[index], len(columns), f"{path}, line {index + 1}")
    if not any(line.strip() for line in lines):
        raise InputError(f"{path}: holds no points")
    table = _parse(lines, len(columns))
    if table is None:
        index = _first_bad_line(lines, len(columns))
        raise InputError(
            f"{path}, line {index + 1}: expected the numbers '{' '.join(columns)}' as plain text "
            f"with spaces between them, found {lines[index][:80]!r}"
        )
    return table


def _parse(source: Path | list[str], width: int) -> np.ndarray | None:
    """The table, or None unless every line is blank or holds `width` finite numbers."""
    try:
        with warnings.catch_warnings(action="ignore"):  # NumPy warns when all lines are blank
            table = np.loadtxt(source, comments=None, ndmin=2, encoding="utf-8-sig")
    except ValueError:
        return None
    return table if table.shape[1] == width and np.isfinite(table).all() else None


def _is_damaged(line: str) -> bool:
    return len(line) > 1 and len(_STRAY_BYTE.findall(line)) == 1


def _repair(line: str, width: int, place: str) -> str:
    spaced = _STRAY_BYTE.sub(" ", line)
    was_a_space = len(_STRAY_BYTE.sub("0", line).split()) == width - 1
    repaired = was_a_space and _parse([spaced], width) is not None
    outcome = "read as a space" if repaired else "so the line is left out"
    warnings.warn(f"{place}: a stray byte in {line!r}, {outcome}", InputWarning, stacklevel=3)
    return spaced if repaired else ""


def _first_bad_line(lines: list[str], width: int) -> int:
    """Bisect with the parser itself, whose own errors do not count blank lines."""
    low, high = 0, len(lines)
    while high - low > 1:
        middle = (low + high) // 2
        part = [line for line in lines[low:middle] if line.strip()]
        low, high = (low, middle) if part and _parse(part, width) is None else (middle, high)
    return low
