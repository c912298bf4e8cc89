"""Files in and out."""

from pcdet3d.io.arrays import read_npy, read_pickled_arrays, read_torch_arrays
from pcdet3d.io.atomic import replacing
from pcdet3d.io.ply import read_ply
from pcdet3d.io.text import read_table

__all__ = [
    "read_npy",
    "read_pickled_arrays",
    "read_ply",
    "read_table",
    "read_torch_arrays",
    "replacing",
]
