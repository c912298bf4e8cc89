"""Furnished rooms as a scanner would see them, made from a seed."""

import numpy as np

from pcdet3d.data.generated.layout import furnish
from pcdet3d.data.generated.scanner import GeneratedRoom, scan

__all__ = ["GeneratedRoom", "generate_room"]


def generate_room(seed: int, density: float = 850.0) -> GeneratedRoom:
    """Generate an office, a meeting room or a corridor, with the 13 classes of S3DIS.

    The seed alone decides the room; `density`, in points per square metre of visible surface,
    decides how finely it is scanned. The default gives about 100,000 points. Walls run along x
    and y, and the floor is at z = 0.
    """
    if not 0 < density < np.inf:
        raise ValueError(f"density must be a positive number of points per m², got {density}")
    rng = np.random.default_rng(seed)
    return scan(furnish(rng), density, rng)
