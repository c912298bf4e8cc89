"""A user's scan with its labels or boxes, brought into the networks' frame and classes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcdet3d.data.crops import NO_COLOR
from pcdet3d.data.frame import Frame, turned, wall_yaw
from pcdet3d.data.rooms import UNLABELLED, Room
from pcdet3d.data.scenes import Scene
from pcdet3d.errors import InputError
from pcdet3d.io import Scan, read_boxes, read_scan

_MOST_NAMED = 10
_MARGIN = 0.5  # metres by which the centre of a partly scanned object may lie outside the scan


@dataclass(frozen=True)
class LabelReader:
    frame: Frame
    names: dict[int, str]
    ignore_ids: list[int]
    label_field: str

    def read(self, path: Path) -> Room:
        scan = read_scan(path)
        rows, points = _placed(scan, self.frame, path)
        field = self._find_field(scan, path)
        values, inverse = np.unique(scan.fields[field][rows], return_inverse=True)
        labels = self._class_indices(values.tolist(), path, field)[inverse]
        for id_, name in (scan.class_names or {}).items() if field == "label" else ():
            if id_ in values and self.names.get(id_, name) != name and name in self.names.values():
                raise InputError(
                    f"{path}: id {id_} is {name} here, {self.names[id_]} in data.classes"
                )
        return Room(points, _colors(scan, rows, round(255 * NO_COLOR)), labels)

    def _find_field(self, scan: Scan, path: Path) -> str:
        wanted = self.label_field.lower()
        alike = [name for name in scan.fields if name.lower() in (wanted, f"scalar_{wanted}")]
        if self.label_field in scan.fields:
            return self.label_field
        if len(alike) == 1:  # as CloudCompare renames it
            return alike[0]
        raise InputError(
            f"{path} has no field {self.label_field!r}: set data.label_field to one of its fields, "
            f"which are: {', '.join(scan.fields) or 'none but position and colour'}"
        )

    def _class_indices(self, values: list[float | str], path: Path, field: str) -> np.ndarray:
        by_name = {name: index for index, name in enumerate(dict.fromkeys(self.names.values()))}
        by_id = dict.fromkeys((-1, *self.ignore_ids), UNLABELLED)
        by_id |= {id_: by_name[name] for id_, name in self.names.items()}
        by_text = {str(id_): index for id_, index in by_id.items()} | by_name | {"": UNLABELLED}
        indices = [
            by_text.get(value.strip())
            if isinstance(value, str)
            else by_id.get(-1 if np.isnan(value) else value)  # type: ignore[arg-type]
            for value in values
        ]
        if unknown := [v for v, index in zip(values, indices, strict=True) if index is None]:
            named = ", ".join(repr(value).removesuffix(".0") for value in unknown[:_MOST_NAMED])
            raise InputError(
                f"{path}: its field {field!r} holds ids that the recipe does not declare: {named}. "
                "Add them to data.classes or to data.ignore_ids"
            )
        return np.array(indices, dtype=np.int16)


@dataclass(frozen=True)
class BoxReader:
    frame: Frame
    classes: list[str]
    ignore_classes: list[str]

    def read(self, scan_path: Path, box_path: Path) -> Scene:
        """Turned to its walls, as in prediction. A box askew to those becomes its upright hull."""
        boxes = read_boxes(box_path, self.frame.up)
        if boxes.up != self.frame.up:
            raise InputError(f"{box_path} has {boxes.up} up, but data.up is {self.frame.up}")
        if unknown := sorted(set(boxes.classes).difference(self.classes, self.ignore_classes)):
            raise InputError(
                f"{box_path} has classes that the recipe does not declare: "
                f"{', '.join(unknown[:_MOST_NAMED])}. "
                "Add them to data.classes or to data.ignore_classes"
            )
        scan = read_scan(scan_path)
        rows, points = _placed(scan, self.frame, scan_path)
        boxes = self.frame.of(scan).boxes_to_metres_z_up(boxes)
        yaw = wall_yaw(points)
        points, centers = turned(points, -yaw), turned(boxes.centers, -yaw)
        low, high = points.min(axis=0), points.max(axis=0)
        kept = np.isin(boxes.classes, self.classes)
        outside = kept & ((centers < low - _MARGIN) | (centers > high + _MARGIN)).any(axis=1)
        if outside.any():
            raise InputError(
                f"{box_path}, box {outside.argmax() + 1}: lies outside {scan_path.name}. "
                "Boxes must be in the frame and the units of their scan"
            )
        cos, sin = np.abs(np.cos(boxes.yaws - yaw)), np.abs(np.sin(boxes.yaws - yaw))
        length, width, height = boxes.sizes.T
        sizes = [cos * length + sin * width, sin * length + cos * width, height]
        labels = [self.classes.index(name) for name in boxes.classes if name in self.classes]
        return Scene(
            (points - low).astype(np.float32),
            _colors(scan, rows, 0),
            np.column_stack([centers - low, *sizes])[kept].astype(np.float32),
            np.array(labels, dtype=np.int64),
        )


def _placed(scan: Scan, frame: Frame, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Which rows have a position (N,), and those positions in metres with z up."""
    rows = np.isfinite(scan.points).all(axis=1)
    if not rows.any():
        raise InputError(f"{path}: has no finite point")
    frame = frame.of(scan)
    frame.check(scan.points, path, "--data.units")
    return rows, frame.to_metres_z_up(scan.points[rows])


def _colors(scan: Scan, rows: np.ndarray, missing: int) -> np.ndarray:
    if scan.colors is None or (scan.colors == scan.colors[0]).all():  # as in prediction
        return np.full((rows.sum(), 3), missing, np.uint8)
    return scan.colors[rows]
