"""PLY files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import plyfile

from pcdet3d.errors import InputError


def read_ply(path: Path, fields: Sequence[str]) -> dict[str, np.ndarray]:
    """Read the named vertex fields, each as an array of shape (N,) in the file's own type."""
    try:
        vertices = plyfile.PlyData.read(path)["vertex"].data
        return {field: np.array(vertices[field]) for field in fields}
    except (plyfile.PlyParseError, KeyError, ValueError) as error:
        raise InputError(f"{path}: not a readable PLY point cloud: {error}") from error
