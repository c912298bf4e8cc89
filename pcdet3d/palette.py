"""The colour of each class."""

import colorsys
from collections.abc import Iterable, Iterator
from itertools import count

RGB = tuple[int, int, int]

UNLABELLED_COLOR: RGB = (60, 60, 66)
# What a room is built of is pale, so that what stands in it catches the eye.
_BUILDING: dict[str, RGB] = {
    "ceiling": (188, 226, 200),
    "floor": (222, 200, 160),
    "wall": (200, 208, 220),
    "clutter": (125, 125, 130),
}
# Most distinct first: classes of other names take the unused ones in this order.
_OBJECTS: dict[str, RGB] = {
    "table": (40, 110, 220),
    "chair": (228, 48, 48),
    "bookcase": (48, 165, 75),
    "beam": (250, 215, 40),
    "sofa": (145, 75, 200),
    "door": (250, 140, 30),
    "window": (80, 205, 240),
    "column": (245, 130, 195),
    "board": (0, 125, 125),
    "cabinet": (145, 90, 45),
    "bed": (200, 20, 130),
    "desk": (25, 45, 135),
    "picture": (165, 210, 40),
    "counter": (130, 20, 35),
    "curtain": (180, 160, 250),
    "refrigerator": (50, 220, 170),
    "toilet": (125, 130, 20),
    "sink": (255, 165, 135),
    "bathtub": (90, 140, 165),
    "garbage_bin": (25, 85, 35),
    "shower_curtain": (95, 30, 95),
}
_GOLDEN_TURN = 0.381966  # hues this far apart never repeat, and neighbours differ most


def class_colors(names: Iterable[str]) -> list[RGB]:
    """A different colour for each name. The names of S3DIS and ScanNet always get the same one."""
    fixed = _BUILDING | _OBJECTS
    colors = [fixed.pop(name.lower().replace("bookshelf", "bookcase"), None) for name in names]
    taken = set(colors)
    spare = (color for color in _candidates() if color not in taken)
    return [color or next(spare) for color in colors]


def _candidates() -> Iterator[RGB]:
    yield from _OBJECTS.values()
    for step in count():
        hue, lightness = step * _GOLDEN_TURN % 1, 0.3 + step * 0.1732 % 0.45
        red, green, blue = colorsys.hls_to_rgb(hue, lightness, 0.7)
        yield round(255 * red), round(255 * green), round(255 * blue)
