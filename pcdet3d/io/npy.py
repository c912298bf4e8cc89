"""Scans as NumPy arrays: a table (N, 3 or more), or a structured array with named fields."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from pcdet3d.errors import InputError
from pcdet3d.io.labels import Labels
from pcdet3d.io.scan import Scan, as_columns, as_records
from pcdet3d.io.unnamed import name_columns

_MOST_COLUMNS = 64  # a wider table is a transposed one
_ADVICE = "save a structured array, with the fields x, y, z, red, green and blue"


def read(path: Path) -> Scan:
    try:
        with path.open("rb") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, EOFError, MemoryError) as error:
        raise InputError(f"not a readable array of numbers, or cut off: {error}") from error
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.names:
        return Scan.from_columns(as_columns(array.ravel()), header=array.dtype)
    if array.ndim != 2 or not 3 <= array.shape[1] <= _MOST_COLUMNS or array.dtype.kind not in "iuf":
        raise InputError(
            f"expected numbers with a row for each point, (N, 3) or wider, "
            f"but found {array.dtype} of shape {array.shape}"
        )
    if not len(array):
        raise InputError("holds no points")
    columns = list(array.T)
    names = name_columns(columns, 0, _ADVICE)
    return Scan.from_columns(dict(zip(names, columns, strict=True)), header=array.dtype)


def write(scan: Scan, labels: Labels, file: BinaryIO, suffix: str) -> None:
    columns = scan.stored if isinstance(scan.header, np.dtype) else scan.columns()
    columns = {name: v.astype(str) if v.dtype == object else v for name, v in columns.items()}
    np.save(file, as_records(labels.added_to(columns)), allow_pickle=False)
