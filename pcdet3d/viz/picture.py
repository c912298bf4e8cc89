"""The PNG that comes with each prediction."""

from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pcdet3d.io import Boxes, replacing
from pcdet3d.palette import RGB
from pcdet3d.viz.raster import MOST_POINTS, Camera, render
from pcdet3d.viz.scene import BOX_EDGES, MOST_CAPTIONS, VIEW_AXES, Scene, SceneBox, labelled_scene, scan_scene

WIDTH, HEIGHT = 1280, 800
HEADER, LEGEND_WIDTH = 64, 230
_MARGIN = 24
_INK, _FAINT_INK = (30, 32, 38), (110, 114, 124)


def draw_labels(
    path: str | Path,
    points: np.ndarray,
    labels: np.ndarray,
    classes: Mapping[int, str],
    colors: Mapping[int, RGB],
    title: str,
    *,
    up: str = "z",
) -> None:
    """Write a PNG of `points` `(N, 3)`, in any units, coloured by their `labels` `(N,)`."""
    _draw(Path(path), labelled_scene(points, labels, classes, colors, title, up, MOST_POINTS))


def draw_boxes(
    path: str | Path,
    points: np.ndarray,
    point_colors: np.ndarray | None,
    boxes: Boxes,
    colors: Mapping[str, RGB],
    title: str,
) -> None:
    """Write a PNG of `boxes` among `points` `(N, 3)` with `point_colors` `(N, 3)` from 0 to 255."""
    scene = scan_scene(points, point_colors, boxes, colors, title, boxes.up, MOST_POINTS)
    _draw(Path(path), scene)


def _draw(path: Path, scene: Scene) -> None:
    picture = Image.new("RGB", (WIDTH, HEIGHT), "white")
    picture.paste(_view(scene, (WIDTH - LEGEND_WIDTH, HEIGHT - HEADER)), (0, HEADER))
    pen = ImageDraw.Draw(picture)
    pen.text((_MARGIN, 14), _fitted(scene.title, 22, WIDTH - 2 * _MARGIN), _INK, _font(22))
    cut = "; ceiling and near walls cut away" if scene.is_cut.any() else ""
    pen.text((_MARGIN, 44), scene.subtitle + cut, _FAINT_INK, _font(14))
    _draw_legend(pen, scene)
    with replacing(path) as draft:
        picture.save(draft, "PNG", compress_level=1)


def _view(scene: Scene, size: tuple[int, int]) -> Image.Image:
    points, colors = (array.compress(~scene.is_cut, 0) for array in (scene.points, scene.colors))
    everything = np.concatenate([points, *(box.corners for box in scene.boxes)])
    camera = Camera.framing(everything, VIEW_AXES, size)
    if scene.boxes:
        colors = _tinted(points, colors, scene.boxes)
    view = Image.fromarray(render(camera.project(points), colors, size))
    outlines = [(box, camera.project(box.corners)[:2].T) for box in scene.boxes]
    pen = ImageDraw.Draw(view)
    for box, corners in reversed(outlines):
        for edge in corners[BOX_EDGES]:
            pen.line(edge.ravel().tolist(), box.entry.color, 2 if len(outlines) < 200 else 1)
    if len(outlines) <= 3 * MOST_CAPTIONS:
        _draw_captions(pen, outlines[:MOST_CAPTIONS], size)
    return view


def _tinted(points: np.ndarray, colors: np.ndarray, boxes: list[SceneBox]) -> np.ndarray:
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


def _draw_captions(
    pen: ImageDraw.ImageDraw, outlines: list[tuple[SceneBox, np.ndarray]], size: tuple[int, int]
) -> None:
    """Hang each caption on the highest corner of its box at which it covers no other."""
    is_taken = np.zeros(size, bool)
    for box, corners in outlines:
        text = _fitted(box.caption, 13, 200)
        width, height = round(_font(13).getlength(text)) + 8, 18
        for corner in corners[corners[:, 1].argsort()]:
            x, y = np.clip(corner - (0, height), 0, np.subtract(size, (width, height))).astype(int)
            if not (area := is_taken[x : x + width, y : y + height]).any():
                area[:] = True
                pen.rectangle((x, y, x + width - 1, y + height - 1), box.entry.color)
                is_light = np.dot(box.entry.color, (0.3, 0.59, 0.11)) > 140
                pen.text((x + 4, y + 1), text, _INK if is_light else "white", _font(13))
                break


def _draw_legend(pen: ImageDraw.ImageDraw, scene: Scene) -> None:
    left, right, top = WIDTH - LEGEND_WIDTH + 6, WIDTH - _MARGIN, HEADER + _MARGIN
    step, size = (30, 16) if len(scene.legend) <= 22 else (17, 12)
    rows = (HEIGHT - top - _MARGIN) // step
    shown = scene.legend if len(scene.legend) <= rows else scene.legend[: rows - 1]
    for row, (name, color, amount) in enumerate(shown):
        y = top + row * step
        pen.rounded_rectangle((left, y, left + size + 2, y + size + 2), 3, color)
        name = _fitted(name, size, right - left - 34 - _font(size).getlength(amount))
        pen.text((left + 28, y), name, _INK, _font(size))
        pen.text((right, y), amount, _FAINT_INK, _font(size), anchor="ra")
    if rest := len(scene.legend) - len(shown):
        pen.text((left, top + len(shown) * step), f"and {rest} more", _FAINT_INK, _font(size))


def _fitted(text: str, size: int, width: float) -> str:
    """`text` on one line, shortened in the middle to `width` pixels."""
    fitted = text = "".join(char if char.isprintable() else " " for char in text)
    keep = min(len(text), int(width)) // 2
    while _font(size).getlength(fitted) > width and keep > 1:
        keep = min(keep - 1, int(keep * 0.95))
        fitted = f"{text[:keep]}…{text[-keep:]}"
    return fitted


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    # Pillow's own font lacks accented letters. matplotlib ships one, but is slow to import.
    matplotlib = find_spec("matplotlib")
    assert matplotlib is not None
    file = Path(str(matplotlib.origin)).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    return ImageFont.truetype(file, size)
