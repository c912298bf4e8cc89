"""What a picture, a page and a window all show: a sample of a scan, opened up to be looked into."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from pcdet3d.data.frame import turned, wall_yaw
from pcdet3d.io import Boxes
from pcdet3d.palette import RGB, UNLABELLED_COLOR
from pcdet3d.viz.cutaway import in_the_way, storey_borders

_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
LEAST_SCORE = 0.3  # the many weaker boxes count for a benchmark, but would bury a picture
_MOST_BOXES = 2000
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
    boxes: Sequence[SceneBox]  # best first
    signs: list[tuple[np.ndarray, str]]  # the place (3,) and the name of each of several storeys

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lower and the upper corner `(3,)` of a box with room for everything."""
        everything = np.concatenate([self.points, *(box.corners for box in self.boxes)])
        low, high = everything.min(axis=0), everything.max(axis=0)
        margin = 0.03 * (high - low).max() or 1
        return low - margin, high + margin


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
        LegendEntry(name, _rgb(color), f"{share:.0%}" if share >= 0.01 else "<1%")
        for (name, color), share in zip(looks, shares, strict=False)
    ]
    point_colors = np.array([color for _, color in looks], np.uint8).take(entries, axis=0)
    return stage.scene(title, point_colors, legend, entries=entries)


def scan_scene(
    points: np.ndarray,
    point_colors: np.ndarray | None,
    boxes: Boxes | None,
    colors: Mapping[str, RGB],
    title: str,
    up: str,
    most_points: int,
    least_score: float = -np.inf,
) -> Scene:
    """Show `points` `(N, 3)` in their own colours `(N, 3)`, or tinted by height, with any boxes."""
    stage = _Stage(points, up, most_points)
    if point_colors is None:
        heights = stage.points[:, 2] / (stage.points[:, 2].max(initial=0) or 1)
        ramp = [np.interp(heights, (0, 0.3, 1), channel) for channel in _HEIGHT_RAMP.T]
        shown_colors = np.stack(ramp, axis=1).astype(np.uint8)
    else:
        shown_colors = point_colors.take(stage.rows, axis=0)
    if boxes is None:
        return stage.scene(title, shown_colors, [])
    best = [i for i in np.argsort(-boxes.scores, kind="stable") if boxes.scores[i] >= least_score]
    best = best[:_MOST_BOXES]
    counts = Counter(boxes.classes[index] for index in best).most_common()
    legend = {name: LegendEntry(name, _rgb(colors[name]), str(count)) for name, count in counts}
    shown = [
        SceneBox(stage.corners(boxes, i), legend[boxes.classes[i]], boxes.scores[i]) for i in best
    ]
    if shown:
        shown_colors = _tinted(stage.points, shown_colors, shown)
    note = _counted(len(best), "box", "boxes")
    if weaker := len(boxes.scores) - len(best):
        note += f" ({weaker:,} with lower scores left out)"
    return stage.scene(title, shown_colors, [*legend.values()], boxes=shown, note=note)


def _tinted(points: np.ndarray, colors: np.ndarray, boxes: Sequence[SceneBox]) -> np.ndarray:
    """Pale colours `(M, 3)`, but for each box's contents, which lean towards the box's colour."""
    tinted = colors // 2 + 115
    order = points[:, 0].argsort()
    x, y, _ = points.take(order, axis=0).T.copy()
    for box in reversed(boxes):
        low, high = box.corners.min(axis=0), box.corners.max(axis=0)
        strip = slice(*np.searchsorted(x, [low[0], high[0]]))
        near = order[strip][(y[strip] >= low[1]) & (y[strip] <= high[1])]
        edges = box.corners[[1, 2, 4]] - box.corners[0]
        along = edges @ (points.take(near, axis=0) - box.corners[0]).T
        inside = near[((along >= 0) & (along <= np.square(edges).sum(1)[:, None])).all(axis=0)]
        tinted[inside] = colors.take(inside, axis=0) // 3 + np.array(box.entry.color) // 2 + 40
    return tinted


class _Stage:
    """A sample of a scan, turned to face the viewer, with its storeys side by side."""

    def __init__(
        self, points: np.ndarray, up: str, most_points: int, labels: np.ndarray | None = None
    ) -> None:
        self._order = np.roll(range(3), 2 - "xyz".index(up))
        self.rows, sample = _without_strays(*_sample(points, most_points))
        self._amount = _counted(len(points), "point", "points")
        if len(sample) < len(points):
            self._amount += f" ({len(sample):,} drawn)"
        sample = sample.take(self._order, axis=1)
        self._origin, self._size, self._yaw = np.zeros(3), 1.0, 0.0
        if len(sample):
            few = np.random.default_rng(0).choice(
                len(sample), min(len(sample), 30_000), replace=False
            )
            self._origin, self._size = sample[0], max(np.ptp(axis) for axis in sample.T) or 1
            few_labels = np.zeros(len(few)) if labels is None else labels[self.rows[few]]
            self._yaw = _best_yaw(self._placed(sample[few]), few_labels)
        self.points = self._placed(sample)

        self._borders = storey_borders(self.points)
        storeys = np.searchsorted(self._borders, self.points[:, 2])
        self._shifts = _side_by_side(self.points, len(self._borders) + 1)
        self._is_cut, self._signs = np.zeros(len(sample), bool), []
        for storey, shift in enumerate(self._shifts):
            if len(members := self.points.compress(storeys == storey, axis=0)):
                self._is_cut[storeys == storey] = in_the_way(members)
                x, y, z = members.T
                shift[2] = -z.min()
                front = np.array([(x.min() + x.max()) / 2, y.min(), z.min()])
                self._signs.append((front + shift, f"storey {storey + 1}"))
        self.points += self._shifts.take(storeys, axis=0)

    def scene(
        self,
        title: str,
        colors: np.ndarray,
        legend: list[LegendEntry],
        entries: np.ndarray | None = None,
        boxes: Sequence[SceneBox] = (),
        note: str = "",
    ) -> Scene:
        signs = self._signs if len(self._signs) > 1 else []
        storeys = f"{len(signs)} storeys side by side" if signs else ""
        subtitle = ", ".join(filter(None, [self._amount, storeys, note]))
        return Scene(
            title, subtitle, self.points, colors, self._is_cut, legend, entries, boxes, signs
        )

    def corners(self, boxes: Boxes, index: int) -> np.ndarray:
        """`(8, 3)` of one box, which moves with its storey."""
        arms = turned(_CORNERS * boxes.sizes[index, self._order], boxes.yaws[index])
        corners = self._placed(boxes.centers[index, self._order] + arms)
        return corners + self._shifts[np.searchsorted(self._borders, corners[:, 2].mean())]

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
    length, width, height = (np.ptp(axis) for axis in points.T)
    gap = max(0.1 * length, 0.8 * height / count)
    columns, rows = np.divmod(range(count), max(1, round(np.sqrt(count * length / (width + gap)))))
    return np.stack([columns * (length + gap), rows * (width + gap), 0 * rows], 1, dtype=np.float32)


def _everywhere(mask: np.ndarray) -> np.ndarray:
    """`mask.all(axis=1)` for `(N, 3)`, which NumPy takes several times as long over."""
    return mask[:, 0] & mask[:, 1] & mask[:, 2]


def _rgb(color: RGB) -> RGB:
    """As a tuple, also from the list that a checkpoint stores."""
    red, green, blue = color
    return red, green, blue


def _counted(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"
