"""Random changes to a training crop."""

from dataclasses import dataclass

import numpy as np

from pcdet3d.data.crops import NO_COLOR


@dataclass(frozen=True)
class Augmentation:
    """Random changes to a training crop. A value of 0 switches that change off.

    Args:
        rotation: The largest turn about the vertical axis, in degrees, either way.
        scale: The largest relative change of size.
        flip: The probability of mirroring the crop.
        jitter: The standard deviation of the noise on each coordinate, in metres.
        color_contrast: The probability of stretching the colours towards their full range.
        color_drop: The probability of making the crop grey, as a scan without colour is.
    """

    rotation: float = 180.0
    scale: float = 0.1
    flip: float = 0.5
    jitter: float = 0.005
    color_contrast: float = 0.2
    color_drop: float = 0.2

    def move(self, positions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Turn, mirror, scale and jitter float32 positions (n, 3) about the origin."""
        angle = np.radians(rng.uniform(-self.rotation, self.rotation))
        scale = 1 + rng.uniform(-self.scale, self.scale)
        mirror = -1 if rng.random() < self.flip else 1
        cos, sin = float(scale * np.cos(angle)), float(scale * np.sin(angle))
        # Written out, since a matrix product would wake BLAS threads that compete with torch's.
        x, y, z = positions.T
        moved = np.stack([mirror * (cos * x - sin * y), sin * x + cos * y, scale * z], axis=1)
        return moved + self.jitter * rng.standard_normal(moved.shape, dtype=np.float32)

    def recolor(self, colors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Stretch or drop float32 colours (n, 3) that run from 0 to 1."""
        if rng.random() < self.color_drop:
            return np.full_like(colors, NO_COLOR)
        if rng.random() < self.color_contrast:
            low, extent = colors.min(axis=0), np.ptp(colors, axis=0)
            stretched = np.divide(colors - low, extent, out=colors.copy(), where=extent > 0)
            return colors + rng.random() * (stretched - colors)
        return colors
