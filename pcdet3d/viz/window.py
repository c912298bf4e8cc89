"""A scene in an Open3D window.

This is the older of Open3D's two viewers. It has no widgets, so text stands in the scene on cards,
but it needs only OpenGL, where the newer one needs Vulkan.
"""

import os
import sys
from contextlib import redirect_stdout
from io import StringIO
from typing import Any

import numpy as np
from PIL import Image

from pcdet3d.errors import InputError
from pcdet3d.viz.lettering import caption_image, legend_image
from pcdet3d.viz.scene import BOX_EDGES, MOST_CAPTIONS, VIEW_AXES, Scene
from pcdet3d.viz.surfaces import brightness, dot_size

MOST_POINTS = 2_000_000
_WIDTH, _HEIGHT = 1280, 800
_FIELD_OF_VIEW = 20  # degrees
_ADVICE = "Add --html to write a page for a browser instead."


def require_viewer() -> None:
    """Say before a long read that there will be no window."""
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        raise InputError(f"there is no display to open a window on. {_ADVICE}")
    try:
        import open3d  # noqa: F401
    except (ImportError, OSError) as error:
        raise InputError(f"Open3D cannot be imported ({error}). {_ADVICE}") from error


def show(scene: Scene) -> None:
    """Return once the window has been closed."""
    from open3d.geometry import AxisAlignedBoundingBox
    from open3d.visualization import VisualizerWithKeyCallback

    viewer = VisualizerWithKeyCallback()
    title = scene.title.encode(errors="replace").decode()
    with redirect_stdout(StringIO()) as log:
        is_open = viewer.create_window(title, _WIDTH, _HEIGHT)
    # On a dead display Open3D goes on without a window, for ever, and only its log says so.
    if not is_open or "offscreen" in log.getvalue():
        viewer.destroy_window()
        raise InputError(f"Open3D cannot open a window on this display. {_ADVICE}")
    viewer.get_render_option().mesh_show_back_face = True
    center, pixel = _framing(scene)
    viewer.get_render_option().point_size = np.clip(dot_size(scene.points) / pixel or 9, 2, 9)
    for geometry in [_cloud(scene, ~scene.is_cut), *_boxes(scene), *_cards(scene, center, pixel)]:
        viewer.add_geometry(geometry)
    room = AxisAlignedBoundingBox(*scene.bounds())  # gives even a single point a size to zoom by
    viewer.add_geometry(room)
    viewer.remove_geometry(room, reset_bounding_box=False)
    _aim(viewer.get_view_control(), center, pixel)
    print(f"{scene.subtitle}. Drag to turn, Ctrl-drag to move, scroll to zoom, Q to close.")
    if scene.is_cut.any():
        _add_switch(viewer, "C", _cloud(scene, scene.is_cut))
        print("C shows or hides the ceiling and the near walls.")
    viewer.run()
    viewer.destroy_window()


def _framing(scene: Scene) -> tuple[np.ndarray, float]:
    """What the window is centred on `(3,)`, and the length of a pixel there."""
    seen = np.concatenate([scene.points[~scene.is_cut], *(box.corners for box in scene.boxes)])
    seen = VIEW_AXES @ seen.T
    low, high = seen.min(axis=1), seen.max(axis=1)
    pixel = 1.22 * ((high - low)[:2] / (_WIDTH - 260, _HEIGHT)).max() or 1 / _HEIGHT
    return ((low + high) / 2 + (130 * pixel if scene.legend else 0, 0, 0)) @ VIEW_AXES, pixel


def _aim(control: Any, center: np.ndarray, pixel: float) -> None:
    control.change_field_of_view((_FIELD_OF_VIEW - control.get_field_of_view()) / 5)
    control.set_lookat(center)
    control.set_front(-VIEW_AXES[2])
    control.set_up(-VIEW_AXES[1])
    # Open3D's zoom is relative to a size that it does not tell, so it is measured.
    control.set_zoom(1)
    distance = (control.convert_to_pinhole_camera_parameters().extrinsic @ [*center, 1])[2]
    control.set_zoom(pixel * _HEIGHT / 2 / np.tan(np.radians(_FIELD_OF_VIEW / 2)) / distance)


def _add_switch(viewer: Any, key: str, geometry: Any) -> None:
    is_shown = False

    def switch(viewer: Any) -> bool:
        nonlocal is_shown
        is_shown = not is_shown
        change = viewer.add_geometry if is_shown else viewer.remove_geometry
        return change(geometry, reset_bounding_box=False)

    viewer.register_key_callback(ord(key), switch)


def _cloud(scene: Scene, mask: np.ndarray) -> Any:
    from open3d import geometry, utility

    cloud = geometry.PointCloud(utility.Vector3dVector(scene.points[mask].astype(float)))
    # Shaded beforehand, since Open3D's lights would leave the backs of surfaces black.
    light = brightness(scene.points[mask])[:, None]
    cloud.colors = utility.Vector3dVector(scene.colors[mask] / 255 * light)
    return cloud


def _boxes(scene: Scene) -> list[Any]:
    from open3d import geometry, utility

    if not scene.boxes:
        return []
    corners = np.concatenate([box.corners for box in scene.boxes], dtype=float)
    edges = (BOX_EDGES + 8 * np.arange(len(scene.boxes))[:, None, None]).reshape(-1, 2)
    lines = geometry.LineSet(utility.Vector3dVector(corners), utility.Vector2iVector(edges))
    colors = np.repeat([box.entry.color for box in scene.boxes], len(BOX_EDGES), axis=0)
    lines.colors = utility.Vector3dVector(colors / 255)
    return [lines]


def _cards(scene: Scene, center: np.ndarray, pixel: float) -> list[Any]:
    cards = [(caption_image(text), place - (0, 45 * pixel, 0)) for place, text in scene.signs]
    for box in scene.boxes[:MOST_CAPTIONS]:
        cards.append((caption_image(box.caption, box.entry.color), box.top))
    if scene.legend:
        legend = legend_image(scene.legend, _HEIGHT - 80)
        place = (_WIDTH / 2 - 20 - legend.width / 2, 40 + legend.height - _HEIGHT / 2, 0)
        cards.append((legend, center + pixel * (place @ VIEW_AXES)))
    return [_card(image, place, pixel) for image, place in cards]


def _card(image: Image.Image, foot: np.ndarray, pixel: float) -> Any:
    """`image`, standing on the point `foot` and facing the viewer's first position."""
    from open3d import geometry, utility

    square, triangles = np.array([(0, 0), (0, 1), (1, 1), (1, 0)], float), [(0, 1, 2), (0, 2, 3)]
    corners = foot + pixel * ((square - (0.5, 1)) * image.size) @ VIEW_AXES[:2]
    card = geometry.TriangleMesh(utility.Vector3dVector(corners), utility.Vector3iVector(triangles))
    card.triangle_uvs = utility.Vector2dVector(square[np.ravel(triangles)])
    card.triangle_material_ids = utility.IntVector([0, 0])
    card.textures = [geometry.Image(np.array(image.convert("RGBA")).data)]
    return card
