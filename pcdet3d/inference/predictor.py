"""A checkpoint and a scan in, a result in the scan's own frame out."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from pcdet3d import io
from pcdet3d.data.frame import Frame, Units, turned, wall_yaw
from pcdet3d.data.rooms import UNLABELLED
from pcdet3d.errors import InputError
from pcdet3d.inference.blocks import finite_mask
from pcdet3d.inference.checkpoint import ModelCard, network_weights, read_checkpoint
from pcdet3d.inference.detection import Detector
from pcdet3d.inference.segmentation import Segmenter
from pcdet3d.inference.tiled_detection import detect_in_tiles
from pcdet3d.io.boxes import Axis

_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


class Labels(NamedTuple):
    """A class for each point of a scan, in the scan's order."""

    labels: np.ndarray  # (N,) ids of `classes`, or -1 for a point that is not finite
    confidence: np.ndarray  # (N,) float32: the probability of that class, or 0
    classes: dict[int, str]


class Predictor:
    """Labels scans or finds boxes in them, whichever the checkpoint was trained for.

    Args:
        checkpoint: One of this package's, or an official one of 3DETR.
        device: Where the network runs. By default on a GPU, if torch sees one.
    """

    def __init__(self, checkpoint: str | Path, device: torch.device | str | None = None) -> None:
        self.device = _usable_device(device)
        stored = read_checkpoint(Path(checkpoint).expanduser())
        self.card = ModelCard.read(stored, checkpoint)
        kind = Detector if self.card.task == "detection" else Segmenter
        self._model = kind.from_card(self.card, network_weights(stored), self.device)

    def __call__(
        self,
        scan: Any,
        colors: Any = None,
        *,
        units: Units | None = None,
        up: Axis = "z",
        name: str | None = None,
        progress: bool = False,
    ) -> Labels | io.Boxes:
        """Predict on one scan, of a room or of a whole building.

        Args:
            scan: A path, an `io.Scan`, an Open3D cloud, or an array `(N, 3)`, or `(N, 6)` with
                colours after the coordinates.
            colors: `(N, 3)` up to 1, 255 or 65535, in place of the scan's own.
            units: Of the coordinates. By default those that the file states, or else metres.
            up: The axis that points up.
            name: What messages call the scan.
            progress: Whether to show a progress bar.

        Returns:
            Labels, or boxes in the scan's own frame and units, best first.
        """
        frame = Frame(units, up)
        if isinstance(scan, str | PathLike):
            name, scan = name or str(scan), io.read_scan(Path(scan).expanduser())
        if isinstance(scan, io.Scan):
            frame = frame.of(scan)
        name = name or "the scan"
        points, colors = _arrays(scan, colors, name)
        frame.check(points, name)
        points = frame.to_metres_z_up(points)
        finite = np.count_nonzero(finite_mask(points))
        if not finite:
            raise InputError(f"{name} has no finite point")
        with tqdm(
            desc=name, total=finite, bar_format=_BAR, leave=False, disable=not progress
        ) as bar:

            def advance(count: float) -> None:
                bar.update(int(count))

            if isinstance(self._model, Segmenter):
                return self._with_ids(*self._model(points, colors, advance))
            return frame.boxes_from_metres_z_up(self._boxes(self._model, points, colors, advance))

    def _with_ids(self, indices: np.ndarray, confidence: np.ndarray) -> Labels:
        ids = self.card.label_ids or range(len(self.card.classes))
        labels = np.array([*ids, UNLABELLED])[indices]  # which is index -1
        return Labels(labels, confidence, dict(zip(ids, self.card.classes, strict=True)))

    def _boxes(
        self,
        detector: Detector,
        points: np.ndarray,
        colors: np.ndarray | None,
        advance: Callable[[float], object],
    ) -> io.Boxes:
        """The network finds axis-aligned boxes, so it is shown the walls along the axes."""
        yaw = wall_yaw(points)
        aligned = turned(points, -yaw) if yaw else points
        found = detect_in_tiles(detector, aligned, colors, advance, self.card.scene_size)
        centers, sizes = np.hsplit(found.boxes.numpy(), 2)
        classes = [detector.classes[label] for label in found.labels.tolist()]
        yaws = np.full(len(classes), yaw)
        return io.Boxes(turned(centers, yaw), sizes, yaws, classes, found.scores.numpy())


def _arrays(scan: Any, colors: Any, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    """Points (N, 3), and uint8 colours unless there are none or all are the same."""
    if hasattr(scan, "to_legacy"):  # Open3D's tensor cloud
        scan = scan.to_legacy()
    if hasattr(scan, "points"):
        points, own = _as_array(scan.points), scan.colors
    else:
        points, own = _as_array(scan), None
        if points.shape[1:] == (6,):
            points, own = points[:, :3], points[:, 3:]
    if points.shape[1:] != (3,) or points.dtype.kind not in "iuf":
        raise InputError(
            f"{name} must be numbers (N, 3) or (N, 6), not {points.dtype} {points.shape}"
        )
    if colors is None and (own is None or not len(own)):
        return points, None
    colors = _as_array(own if colors is None else colors)
    if colors.shape != points.shape:
        raise InputError(f"{name} has points {points.shape}, but colours {colors.shape}")
    colors = io.byte_colors(colors)
    # A single colour is what exporters write for none.
    return points, None if np.array_equal(colors[1:], colors[:-1]) else colors


def _as_array(values: Any) -> np.ndarray:
    return values.numpy(force=True) if torch.is_tensor(values) else np.asarray(values)


def _usable_device(wanted: torch.device | str | None) -> torch.device:
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    usable = ["cpu", *["cuda"] * bool(gpus), *(f"cuda:{index}" for index in range(gpus))]
    if wanted is None:
        return torch.device("cuda" if gpus else "cpu")
    if str(wanted) not in usable:
        raise InputError(f"the device {wanted} is not available here, only {', '.join(usable)}")
    return torch.device(wanted)
