"""The clouds to time on: a scan brought to any size, and shapes that trouble spatial indexes."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.random import Generator


def read_scan(path: Path) -> np.ndarray:
    """The finite points `(N, 3)` of a file, moved to the origin so that float32 resolves them."""
    if not path.is_file():
        raise ValueError("no such file")
    if path.suffix.lower() == ".npy":
        table = np.load(path)
    elif path.suffix.lower() == ".bin":  # KITTI: x, y, z, reflectance
        table = np.fromfile(path, np.float32).reshape(-1, 4)
    elif path.suffix.lower() == ".txt":
        table = np.loadtxt(path, usecols=(0, 1, 2), ndmin=2)
    else:
        import open3d

        table = np.asarray(open3d.io.read_point_cloud(path).points)
    if table.ndim != 2 or table.shape[1] < 3:
        raise ValueError(f"expected rows that start with x, y, z, got shape {table.shape}")
    points = table[np.isfinite(table[:, :3]).all(1), :3]
    if not len(points):
        raise ValueError("no points could be read")
    return (points - points.min(0)).astype(np.float32)


def _resized(scan: np.ndarray, size: int, rng: Generator) -> np.ndarray:
    """A shuffled subset of the scan or, where it is too small, of copies side by side."""
    copies = math.ceil(size / len(scan))
    rows, columns = np.divmod(np.arange(copies), math.ceil(math.sqrt(copies)))
    shifts = np.stack([rows, columns, 0 * rows], 1).astype(np.float32) * np.ptp(scan, axis=0) * 1.05
    tiled = (shifts[:, None] + scan).reshape(-1, 3)
    return tiled.take(rng.permutation(len(tiled))[:size], axis=0)


def _lattice(scan: np.ndarray, size: int, rng: Generator) -> np.ndarray:
    """Nearly every distance ties: the spacing is exact in float32."""
    side = math.ceil(size ** (1 / 3))
    return np.stack(np.unravel_index(rng.permutation(size), (side,) * 3), 1) / 16


def _duplicates(scan: np.ndarray, size: int, rng: Generator) -> np.ndarray:
    """Four points in five repeat one of four places, as padding and missing returns do."""
    points = _resized(scan, size, rng)
    repeats = rng.permutation(size)[: size * 4 // 5]
    points[repeats] = points[rng.integers(min(4, size), size=len(repeats))]
    return points


def _outlier(scan: np.ndarray, size: int, rng: Generator) -> np.ndarray:
    """One stray return, 10 km away along each axis."""
    points = _resized(scan, size, rng)
    points[size // 2] = 1e4
    return points


KINDS: dict[str, Callable[[np.ndarray, int, Generator], np.ndarray]] = {
    "scan": _resized,
    "lattice": _lattice,
    "duplicates": _duplicates,
    "outlier": _outlier,
}


def make_clouds(kind: str, scan: np.ndarray, batch: int, size: int) -> np.ndarray:
    """`(batch, size, 3)` in float32, the same on every run."""
    rng = np.random.default_rng(0)
    return np.stack([KINDS[kind](scan, size, rng) for _ in range(batch)], dtype=np.float32)
