"""3DETR's random changes to a scene and its boxes."""

from dataclasses import dataclass

import numpy as np

from pcdet3d.data.scenes import Scene

_CROP_ATTEMPTS = 100
_LEAST_ASPECT = 0.8  # between the shares of the extent that some two sides of a cuboid take


@dataclass(frozen=True)
class SceneAugmentation:
    """Random changes to a training scene. A value of 0 switches that change off.

    Args:
        crop: The probability of cutting out a cuboid, with sides of half to all of the scene's.
        crop_min_points: The points that such a cuboid must hold.
        flip: The probability of mirroring x, and that of mirroring y.
        rotation: The largest turn about the vertical axis, in degrees, either way.
        color_drop: The probability of making the scene black, as a scan without colour is.
    """

    crop: float = 1.0
    crop_min_points: int = 30000
    flip: float = 0.5
    rotation: float = 5.0
    color_drop: float = 0.2

    def __post_init__(self) -> None:
        if self.rotation < 0:
            raise ValueError(f"augmentation.rotation must be 0 or more, not {self.rotation}")

    def cut(self, scene: Scene, rng: np.random.Generator) -> Scene:
        """A cuboid that keeps a box, if one is found. Boxes stay whole or go by their centres."""
        if rng.random() >= self.crop or len(scene.points) < self.crop_min_points:
            return scene
        axes = scene.points.T.copy()  # NumPy is slow along a last dimension of 3
        extent = np.ptp(axes, axis=1)
        for _ in range(_CROP_ATTEMPTS):
            shares = rng.uniform(0.5, 1, 3)
            ordered = np.sort(shares)
            if (ordered[:2] / ordered[1:]).max() < _LEAST_ASPECT:
                continue
            middle = axes[:, rng.integers(axes.shape[1])]
            reach = (shares * extent / 2).astype(np.float32)
            rows = np.flatnonzero((np.abs(axes - middle[:, None]) <= reach[:, None]).all(axis=0))
            if len(rows) < self.crop_min_points:
                continue
            inside, centers = axes.take(rows, axis=1), scene.boxes[:, :3]
            kept = ((centers >= inside.min(axis=1)) & (centers <= inside.max(axis=1))).all(axis=1)
            if kept.any() or not len(kept):
                return scene.subset(rows)._replace(
                    boxes=scene.boxes[kept], labels=scene.labels[kept]
                )
        return scene

    def move(self, scene: Scene, rng: np.random.Generator) -> Scene:
        """Mirror and turn a scene. Each box becomes the axis-aligned hull of its turned self."""
        angle = np.radians(rng.uniform(-self.rotation, self.rotation))
        mirror = np.where(rng.random(2) < self.flip, -1, 1)
        cos, sin = np.cos(angle), np.sin(angle)
        matrix = (np.array([[cos, -sin], [sin, cos]]) * mirror).astype(np.float32)
        centers, sizes = _mapped(scene.boxes, matrix), _mapped(scene.boxes[:, 3:], np.abs(matrix))
        return scene._replace(
            points=_mapped(scene.points, matrix), boxes=np.hstack([centers, sizes])
        )

    def recolor(self, colors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.zeros_like(colors) if rng.random() < self.color_drop else colors


def _mapped(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The first three columns of `vectors`, with `matrix` (2, 2) applied to x and y."""
    # Written out, since a matrix product would wake BLAS threads that compete with torch's.
    x, y, z = vectors.T[:3]
    return np.stack([*(along_x * x + along_y * y for along_x, along_y in matrix), z], axis=1)
