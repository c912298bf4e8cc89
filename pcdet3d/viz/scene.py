"""What a picture, a page and a window all show: a sample of a scan, opened up to be looked into."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from pcdet3d.data.frame import turned, wall_yaw
from pcdet3d.io import Boxes
from pcdet3d.palette import RGB, UNLABELLED_COLOR
from pcdet3d.viz.cutaway import in_the_way, storey_borders

_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
MOST_CAPTIONS = 40  # more would bury the boxes
BOX_EDGES = np.array([(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit])
_HEIGHT_RAMP = np.array([(214, 204, 186), (150, 164, 184), (206, 214, 226)])

_AZIMUTH, _ELEVATION = np.radians([58, 44])
_AWAY = np.array([np.cos(_AZIMUTH), np.sin(_AZIMUTH), -np.tan(_ELEVATION)]) * np.cos(_ELEVATION)
_RIGHT = np.array([np.sin(_AZIMUTH), -np.cos(_AZIMUTH), 0])
VIEW_AXES = np.array([_RIGHT, np.cross(_AWAY, _RIGHT), _AWAY])  # right, down, away from the viewer


class LegendEntry(NamedTuple):
    name: str
    color: RGB
    amount: str  # a share of the points, or a number of boxes


class SceneBox(NamedTuple):
    corners: np.ndarray  # (8, 3), joined by `BOX_EDGES`
    entry: LegendEntry
    score: float

    @property
    def top(self) -> np.ndarray:
        return self.corners[1::2].mean(axis=0)

    @property
    def caption(self) -> str:
        return f"{self.entry.name} {self.score:.2f}"


@dataclass(frozen=True)
class Scene:
    """Coordinates are of the order of 1, with z up from 0 and the walls along x and y."""

    title: str
    subtitle: str
    points: np.ndarray  # (M, 3) float32
    colors: np.ndarray  # (M, 3) uint8
    is_cut: np.ndarray  # (M,) whether a point hides the inside
    legend: list[LegendEntry]
    entries: np.ndarray | None  # (M,) each point's place in the legend, if points are labelled
    boxes: list[SceneBox]  # best first


def labelled_scene(
    points: np.ndarray,
    labels: np.ndarray,
    classes: Mapping[int, str],
    colors: Mapping[int, RGB],
    title: str,
    up: str,
    most_points: int,
) -> Scene:
    """Colour `points` `(N, 3)` by their `labels` `(N,)`. One not in `classes` is unlabelled."""
    stage = _Stage(points, up, most_points, labels)
    ids, places = np.unique(labels[stage.rows], return_inverse=True)
    known = {label: place for place, label in enumerate(i for i in ids.tolist() if i in classes)}
    entries = np.array([known.get(label, len(known)) for label in ids.tolist()], int)[places]
    looks = [(classes[label], colors[label]) for label in known]
    looks.append(("unlabelled", UNLABELLED_COLOR))
    shares = np.bincount(entries) / max(len(entries), 1)
    legend = [
        LegendEntry(name, (red, green, blue), f"{share:.0%}" if share >= 0.01 else "<1%")
        for (name, (red, green, blue)), share in zip(looks, shares, strict=False)
    ]
    point_colors = np.array([color for _, color in looks], np.uint8).take(entries, axis=0)
    return Scene(title, stage.describe(), stage.points, point_colors, stage.is_cut, legend, entries, [])


def scan_scene(
    points: np.ndarray,
    point_colors: np.ndarray | None,
    boxes: Boxes | None,
    colors: Mapping[str, RGB],
    title: str,
    up: str,
    most_points: int,
) -> Scene:
    """Show `points` `(N, 3)` in their own colours `(N, 3)`, or tinted by height, with any boxes."""
    stage = _Stage(points, up, most_points)
    if point_colors is None:
        heights = stage.points[:, 2] / (stage.points[:, 2].max(initial=0) or 1)
        ramp = [np.interp(heights, (0, 0.3, 1), channel) for channel in _HEIGHT_RAMP.T]
        shown_colors = np.stack(ramp, axis=1).astype(np.uint8)
    else:
        shown_colors = point_colors.take(stage.rows, axis=0)
    subtitle, legend, shown_boxes = stage.describe(), {}, []
    if boxes is not None:
        subtitle += f", {_counted(len(boxes.classes), 'box', 'boxes')}"
        for name, count in Counter(boxes.classes).most_common():
            red, green, blue = colors[name]
            legend[name] = LegendEntry(name, (red, green, blue), str(count))
        corners = stage.place_boxes(boxes)
        shown_boxes = [
            SceneBox(corners[index], legend[boxes.classes[index]], float(boxes.scores[index]))
            for index in np.argsort(-boxes.scores, kind="stable")
        ]
    return Scene(
        title, subtitle, stage.points, shown_colors, stage.is_cut, [*legend.values()], None, shown_boxes
    )


class _Stage:
    """A sample of a scan, turned to face the viewer, with its storeys side by side."""

    def __init__(
        self, points: np.ndarray, up: str, most_points: int, labels: np.ndarray | None = None
    ) -> None:
        self._total = len(points)
        self._order = np.roll(range(3), 2 - "xyz".index(up))
        self.rows, sample = _without_strays(*_sample(points, most_points))
        sample = sample.take(self._order, axis=1)
        self._origin, self._size, self._yaw = np.zeros(3), 1.0, 0.0
        if len(sample):
            few = np.random.default_rng(0).integers(len(sample), size=min(len(sample), 30_000))
            self._origin, self._size = sample[0], np.ptp(sample[few], axis=0).max() or 1
            few_labels = np.zeros(len(few)) if labels is None else labels[self.rows[few]]
            self._yaw = _best_yaw(self._placed(sample[few]), few_labels)
        self.points = self._placed(sample)

        self._borders = storey_borders(self.points)
        storeys = np.searchsorted(self._borders, self.points[:, 2])
        self.is_cut = np.zeros(len(sample), bool)
        self._shifts = _side_by_side(self.points, len(self._borders) + 1)
        for storey, shift in enumerate(self._shifts):
            members = self.points.compress(storeys == storey, axis=0)
            self.is_cut[storeys == storey] = in_the_way(members)
            shift[2] = -members[:, 2].min() if len(members) else 0
        self.points += self._shifts.take(storeys, axis=0)

    def describe(self) -> str:
        text = _counted(self._total, "point", "points")
        storeys = len(self._shifts)
        return f"{text}, {storeys} storeys (the lowest in front)" if storeys > 1 else text

    def place_boxes(self, boxes: Boxes) -> list[np.ndarray]:
        """Each box's corners `(8, 3)`."""
        centers, sizes = boxes.centers[:, self._order], boxes.sizes[:, self._order]
        storeys = np.searchsorted(self._borders, self._placed(centers)[:, 2])
        return [
            self._placed(center + turned(_CORNERS * size, yaw)) + self._shifts[storey]
            for center, size, yaw, storey in zip(centers, sizes, boxes.yaws, storeys, strict=True)
        ]

    def _placed(self, points: np.ndarray) -> np.ndarray:
        return turned(((points - self._origin) / self._size).astype(np.float32), self._yaw)


def _sample(points: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `size` finite points and their rows, at a cost that does not grow with the scan."""
    rows = np.arange(min(size, len(points)))
    if len(points) > size:
        # One from each stretch, at random: a fixed stride would beat with a scanner's lines.
        starts = np.arange(size + 1) * len(points) // size
        rows = starts[:-1] + (np.random.default_rng(0).random(size) * np.diff(starts)).astype(int)
    sample = points.take(rows, axis=0).astype(np.float64, copy=False)
    is_finite = _everywhere(np.isfinite(sample))
    return rows[is_finite], sample.compress(is_finite, axis=0)


def _without_strays(rows: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drop the few points so far off that the rest would shrink to a speck."""
    for share, reach in ((0.05, 2), (0.005, 0.15)):
        if not len(points):
            break
        few = points[:: 1 + len(points) // 20_000]
        low, high = np.quantile(few, [share, 1 - share], axis=0, method="nearest")
        margin = reach * np.median(high - low) or reach * (high - low).max() or np.inf
        is_close = _everywhere((points >= low - margin) & (points <= high + margin))
        rows, points = rows[is_close], points.compress(is_close, axis=0)
    return rows, points


def _best_yaw(points: np.ndarray, labels: np.ndarray) -> float:
    """The turn that lays the long walls along x and loses the least of each class to the cut."""
    yaw = -wall_yaw(8 * points[:3000])  # it expects a room in metres
    length, width, _ = np.ptp(turned(points, yaw), axis=0)
    yaw += np.pi / 2 if width > length else 0
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    worth = 1 / np.sqrt(counts[classes])
    return min(yaw, yaw + np.pi, key=lambda yaw: worth[in_the_way(turned(points, yaw))].sum())


def _side_by_side(points: np.ndarray, count: int) -> np.ndarray:
    """Shifts `(count, 3)` that lay out as many copies of a floor plan, about as deep as wide."""
    if count == 1:
        return np.zeros((1, 3), np.float32)
    length, width, _ = np.ptp(points, axis=0)
    gap = 0.12 * length or 1
    columns, rows = np.divmod(range(count), max(1, round(np.sqrt(count * length / (width + gap)))))
    return np.stack([columns * (length + gap), rows * (width + gap), 0 * rows], 1, dtype=np.float32)


def _everywhere(mask: np.ndarray) -> np.ndarray:
    """`mask.all(axis=1)` for `(N, 3)`, which NumPy takes several times as long over."""
    return mask[:, 0] & mask[:, 1] & mask[:, 2]


def _counted(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"
