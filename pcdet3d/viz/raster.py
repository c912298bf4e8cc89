"""Points to pixels, in NumPy."""

from typing import NamedTuple

import numpy as np

from pcdet3d.viz.surfaces import dot_size

_INDEX_BITS = 18
MOST_POINTS = 2**_INDEX_BITS  # a point's index and its depth share 32 bits
_DEPTHS = 2 ** (32 - _INDEX_BITS) - 2
_EMPTY = np.uint32(2**32 - 1)
_WIDEST_DOT = 11


class Camera(NamedTuple):
    """A parallel projection onto pixels: to the right, down, and away from the viewer."""

    matrix: np.ndarray  # (3, 3)
    offset: np.ndarray  # (3,)

    @classmethod
    def framing(cls, points: np.ndarray, axes: np.ndarray, size: tuple[int, int]) -> "Camera":
        """Fill a picture of `size` with `points`, seen along the rows of `axes`."""
        if not len(points):
            return cls(axes, np.zeros(3))
        seen = axes @ points.T
        low, high = seen.min(axis=1), seen.max(axis=1)
        scale = 0.94 / (((high - low)[:2] / size).max() or 1)
        return cls(axes * scale, np.array([*size, 0]) / 2 - scale * (low + high) / 2)

    def project(self, points: np.ndarray) -> np.ndarray:
        """`(N, 3)` to `(3, N)`."""
        return (self.matrix @ points.T + self.offset[:, None]).astype(np.float32)


def render(seen: np.ndarray, colors: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Draw projected points `(3, N)` of `colors` `(N, 3)` on white, as `(H, W, 3)` bytes."""
    width, height = size
    if not seen.size:
        return np.full((height, width, 3), 255, np.uint8)
    depths = seen[2] - seen[2].min()
    depth_step = depths.max() / _DEPTHS or 1
    keys = (depths / depth_step).astype(np.uint32) << _INDEX_BITS
    keys |= np.arange(len(keys), dtype=np.uint32)
    nearest = np.full((height, width), _EMPTY)
    np.minimum.at(nearest.ravel(), seen[1].astype(int) * width + seen[0].astype(int), keys)
    dot = int(np.clip(dot_size(seen.T) or np.inf, 3, _WIDEST_DOT)) | 1
    nearest = _over_squares(np.minimum, nearest, dot)

    is_empty = nearest == _EMPTY
    depth = (nearest >> _INDEX_BITS).astype(np.float32) * np.float32(depth_step)
    light = _light(depth, is_empty, dot)
    picture = colors.take(nearest & (MOST_POINTS - 1), axis=0, mode="clip")
    picture = (picture * light[..., None]).astype(np.uint8)
    picture[is_empty] = 255
    return picture


def _light(depth: np.ndarray, is_empty: np.ndarray, dot: int) -> np.ndarray:
    """Brightness `(H, W)` from 0 to 1: surfaces by the way they face, with shadows at edges."""
    weight = _over_squares(np.add, (~is_empty).astype(np.float32), dot)
    smooth = _over_squares(np.add, depth * ~is_empty, dot) / np.maximum(weight, 1)
    smooth = np.where(weight > 0, smooth, np.float32(np.nan))
    padded = np.pad(smooth, dot, constant_values=np.nan)
    inner, before, after = slice(dot, -dot), slice(None, -2 * dot), slice(2 * dot, None)
    left, right = padded[inner, before] - smooth, padded[inner, after] - smooth
    above, below = padded[before, inner] - smooth, padded[after, inner] - smooth
    # Of the two sides, the gentler slope is the surface's own; the other may cross an edge.
    across = np.nan_to_num(np.where(np.abs(left) < np.abs(right), -left, right)) / dot
    down = np.nan_to_num(np.where(np.abs(above) < np.abs(below), -above, below)) / dot
    facing = (0.85 + 0.35 * across - 0.4 * down) / np.sqrt(1 + across**2 + down**2)
    overhang = -np.fmin(left + right, 0) - np.fmin(above + below, 0)
    shadow = 1 - 0.3 * np.minimum(np.maximum(overhang - 1.5 * dot, 0) / 40, 1)
    return (0.78 + 0.27 * facing.clip(0, 0.8)) * shadow


def _over_squares(combine: np.ufunc, image: np.ndarray, side: int) -> np.ndarray:
    """`combine` the pixels in the square of odd `side` around each one."""
    for _ in range(2):
        source, image = image, image.copy(order="K")
        for shift in range(1, side // 2 + 1):
            combine(image[shift:], source[:-shift], out=image[shift:])
            combine(image[:-shift], source[shift:], out=image[:-shift])
        image = image.T
    return image
