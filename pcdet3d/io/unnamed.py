"""Names for the columns of a table that has none, from what they hold."""

from collections.abc import Sequence

import numpy as np

from pcdet3d.errors import InputError
from pcdet3d.io.scan import RGB, XYZ

NORMALS = ("nx", "ny", "nz")
_SAMPLE_SIZE = 10_000


def name_columns(columns: Sequence[np.ndarray], start: int, advice: str) -> list[str]:
    """x, y and z from column `start`, then normals and colours if any. Others are `column_7` etc.

    Where the columns allow two readings, the error ends with `advice`.
    """
    names = [f"column_{index + 1}" for index in range(len(columns))]
    names[start : start + 3] = XYZ
    if len(columns) > start + 3 and _counts_rows(columns[start]):
        raise InputError(f"column {start + 1} may be x or the point's number: {advice}")
    rows = np.unique(np.linspace(0, len(columns[0]) - 1, _SAMPLE_SIZE).astype(np.intp))
    triples = {
        first: triple[np.isfinite(triple).all(axis=1)]
        for first in range(start + 3, len(columns) - 2)
        if all(column.dtype.kind in "iuf" for column in columns[first : first + 3])
        for triple in [np.stack([c[rows] for c in columns[first : first + 3]], 1, dtype=float)]
    }
    triples = {first: triple for first, triple in triples.items() if triple.any()}
    if normals := [first for first, triple in triples.items() if _are_normals(triple)]:
        names[normals[0] : normals[0] + 3] = NORMALS
        triples = {first: t for first, t in triples.items() if abs(first - normals[0]) >= 3}
    colors = [first for first, triple in triples.items() if _may_be_colors(triple)]
    if len(colors) > 1:
        best, second = sorted(_unevenness(triples[first]) for first in colors)[:2]
        if best <= 4 < second or (best <= 1.25 and second > 2):
            colors = [min(colors, key=lambda first: _unevenness(triples[first]))]
    if len(colors) > 1:
        readings = " or ".join(f"{first + 1} to {first + 3}" for first in colors[:3])
        raise InputError(f"the colours may be columns {readings}: {advice}")
    for first in colors:
        names[first : first + 3] = RGB
    return names


def _counts_rows(column: np.ndarray) -> bool:
    """Point numbers may have gaps, where points were deleted."""
    return len(column) > 3 and bool((column % 1 == 0).all() and (np.diff(column) > 0).all())


def _are_normals(triple: np.ndarray) -> bool:
    lengths = np.linalg.norm(triple, axis=1)
    return np.mean(np.abs(lengths[lengths > 0] - 1) < 0.02) > 0.9


def _may_be_colors(triple: np.ndarray) -> bool:
    highest = 65535 if (triple % 1 == 0).all() else 255
    return triple.min() >= 0 and triple.max() <= highest


def _unevenness(triple: np.ndarray) -> float:
    """Near 1 for colours, whose channels share a range and a type, unlike a label beside them."""
    tops, is_whole = triple.max(axis=0), (triple % 1 == 0).all(axis=0)
    return tops.max() / tops.min() if tops.all() and len(set(is_whole)) == 1 else np.inf
