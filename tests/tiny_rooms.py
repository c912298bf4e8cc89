"""Rooms of a few hundred points, and writing them as S3DIS is downloaded."""

import numpy as np

from pcdet3d.data.rooms import Room
from pcdet3d.data.s3dis_readers import CLASSES


def tiny_room(seed=0, per_class=200):
    """A ceiling, a floor and a wall, in the order in which their files sort."""
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, 1, (3, per_class, 3))
    points[0, :, 2], points[1, :, 2], points[2, :, 0] = 1, 0, 0
    labels = np.repeat(np.arange(3), per_class)
    colors = rng.integers(0, 60, (len(labels), 3)) + 90 * labels[:, None]
    return Room(points.reshape(-1, 3).round(3), colors.astype(np.uint8), labels)


def write_annotations(folder, room):
    (folder / "Annotations").mkdir(parents=True)
    for label in np.unique(room.labels):
        rows = np.column_stack([room.points, room.colors])[room.labels == label]
        file = folder / "Annotations" / f"{CLASSES[label]}_1.txt"
        np.savetxt(file, rows, fmt="%.3f %.3f %.3f %d %d %d")


def write_areas(root):
    """Three areas with one, two and three rooms, the first of which has half a wall."""
    write_annotations(root / "Area_1/office_1", Room(*(array[:500] for array in tiny_room(11))))
    for area in (2, 3):
        for office in range(1, area + 1):
            write_annotations(root / f"Area_{area}/office_{office}", tiny_room(10 * area + office))
    return root
