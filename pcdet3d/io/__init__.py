"""Files in and out."""

from pcdet3d.io.arrays import read_npy, read_pickled_arrays, read_torch_arrays
from pcdet3d.io.atomic import replacing
from pcdet3d.io.boxes import Boxes, read_boxes, write_boxes
from pcdet3d.io.formats import SCAN_SUFFIXES, labelled_suffix, read_scan, write_labelled
from pcdet3d.io.ply import read_ply
from pcdet3d.io.scan import Scan, byte_colors
from pcdet3d.io.text import read_table

__all__ = [
    "SCAN_SUFFIXES",
    "Boxes",
    "Scan",
    "byte_colors",
    "labelled_suffix",
    "read_boxes",
    "read_npy",
    "read_pickled_arrays",
    "read_ply",
    "read_scan",
    "read_table",
    "read_torch_arrays",
    "replacing",
    "write_boxes",
    "write_labelled",
]
