"""KITTI's sweeps: float32 x, y, z and reflectance, with no header."""

from pathlib import Path

import numpy as np

from pcdet3d.errors import InputError
from pcdet3d.io.scan import XYZ, Scan, as_columns

_POINT = np.dtype([(name, "<f4") for name in (*XYZ, "reflectance")])


def read(path: Path) -> Scan:
    records = np.fromfile(path, _POINT)
    # Many programs name their files .bin; read with the wrong stride, values end up anywhere.
    is_plausible = ((records["reflectance"] >= 0) & (records["reflectance"] <= 255)).all()
    if path.stat().st_size % _POINT.itemsize or not is_plausible:
        raise InputError(
            "is cut off, or not KITTI's float32 x, y, z and reflectance: export it as PLY or LAS"
        )
    return Scan.from_columns(as_columns(records))
