"""The PNG that comes with each prediction."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from pcdet3d.io import Boxes, replacing
from pcdet3d.palette import RGB
from pcdet3d.viz.lettering import (
    FAINT_INK,
    INK,
    LEGEND_WIDTH,
    PAPER,
    caption_image,
    fitted,
    font,
    legend_image,
)
from pcdet3d.viz.raster import MOST_POINTS, Camera, render
from pcdet3d.viz.scene import (
    BOX_EDGES,
    MOST_CAPTIONS,
    VIEW_AXES,
    Scene,
    SceneBox,
    labelled_scene,
    scan_scene,
)

WIDTH, HEIGHT = 1280, 800
HEADER, _MARGIN = 64, 24
VIEW_WIDTH = WIDTH - LEGEND_WIDTH - _MARGIN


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
    picture = Image.new("RGB", (WIDTH, HEIGHT), PAPER)
    picture.paste(_view(scene, (VIEW_WIDTH, HEIGHT - HEADER)), (0, HEADER))
    pen = ImageDraw.Draw(picture)
    pen.text((_MARGIN, 14), fitted(scene.title, 22, WIDTH - 2 * _MARGIN), INK, font(22))
    cut = "; ceiling and near walls cut away" if scene.is_cut.any() else ""
    pen.text((_MARGIN, 44), scene.subtitle + cut, FAINT_INK, font(14))
    legend = legend_image(scene.legend, HEIGHT - HEADER - 2 * _MARGIN)
    picture.paste(legend, (VIEW_WIDTH, HEADER + _MARGIN))
    with replacing(path) as draft:
        picture.save(draft, "PNG", compress_level=1)


def _view(scene: Scene, size: tuple[int, int]) -> Image.Image:
    points, colors = (array.compress(~scene.is_cut, 0) for array in (scene.points, scene.colors))
    everything = np.concatenate([points, *(box.corners for box in scene.boxes)])
    camera = Camera.framing(everything, VIEW_AXES, size)
    view = Image.fromarray(render(camera.project(points), colors, size))
    outlines = [(box, camera.project(box.corners)[:2].T) for box in scene.boxes]
    pen = ImageDraw.Draw(view)
    for box, corners in reversed(outlines):
        for edge in corners[BOX_EDGES]:
            pen.line(edge.ravel().tolist(), box.entry.color, 2 if len(outlines) < 200 else 1)
    if len(outlines) <= 3 * MOST_CAPTIONS:
        _hang_captions(view, outlines[:MOST_CAPTIONS])
    for place, text in scene.signs:
        x, y, _ = camera.project(place[None]).ravel().astype(int).tolist()
        view.paste(caption_image(text), (x, y + 4))
    return view


def _hang_captions(view: Image.Image, outlines: list[tuple[SceneBox, np.ndarray]]) -> None:
    """Put each caption on the highest corner of its box at which it covers no other."""
    is_taken = np.zeros(view.size, bool)
    for box, corners in outlines:
        caption = caption_image(box.caption, box.entry.color)
        furthest = np.subtract(view.size, caption.size)
        for corner in corners[corners[:, 1].argsort()]:
            x, y = np.clip(corner - (0, caption.height), 0, furthest).astype(int).tolist()
            if not (area := is_taken[x : x + caption.width, y : y + caption.height]).any():
                area[:] = True
                view.paste(caption, (x, y))
                break
