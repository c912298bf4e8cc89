"""Legends and captions as images."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pcdet3d.palette import RGB
from pcdet3d.viz.scene import LegendEntry

INK, FAINT_INK, PAPER = (30, 32, 38), (110, 114, 124), (255, 255, 255)
LEGEND_WIDTH = 220


def caption_image(text: str, color: RGB = PAPER) -> Image.Image:
    text = fitted(text, 13, 200)
    image = Image.new("RGB", (round(font(13).getlength(text)) + 8, 18), color)
    ImageDraw.Draw(image).text((4, 1), text, ink_on(color), font(13))
    return image


def ink_on(color: RGB) -> RGB:
    return INK if np.dot(color, (0.3, 0.59, 0.11)) > 140 else PAPER


def legend_image(legend: Sequence[LegendEntry], most_height: int) -> Image.Image:
    step, size = (30, 16) if 30 * len(legend) <= most_height else (17, 12)
    rows = min(len(legend), most_height // step)
    shown = legend if len(legend) == rows else legend[: rows - 1]
    image = Image.new("RGB", (LEGEND_WIDTH, rows * step), PAPER)
    pen = ImageDraw.Draw(image)
    for row, (name, color, amount) in enumerate(shown):
        y = row * step
        pen.rounded_rectangle((0, y, size + 2, y + size + 2), 3, color)
        name = fitted(name, size, LEGEND_WIDTH - 34 - font(size).getlength(amount))
        pen.text((28, y), name, INK, font(size))
        pen.text((LEGEND_WIDTH, y), amount, FAINT_INK, font(size), anchor="ra")
    if rest := len(legend) - len(shown):
        pen.text((0, len(shown) * step), f"and {rest} more", FAINT_INK, font(size))
    return image


def fitted(text: str, size: int, width: float) -> str:
    """`text` on one line, shortened in the middle to `width` pixels."""
    text = "".join(char if char.isprintable() else " " for char in text)
    keep = min(len(text), int(width)) // 2
    short = text if len(text) <= width else f"{text[:keep]}…{text[-keep:]}"
    while font(size).getlength(short) > width and keep > 1:
        keep = min(keep - 1, int(keep * 0.95))
        short = f"{text[:keep]}…{text[-keep:]}"
    return short


@cache
def font(size: int) -> ImageFont.FreeTypeFont:
    # Pillow's own font lacks accented letters. matplotlib ships one, but is slow to import.
    matplotlib = find_spec("matplotlib")
    assert matplotlib is not None
    file = Path(str(matplotlib.origin)).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    return ImageFont.truetype(file, size)
