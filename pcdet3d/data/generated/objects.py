"""What stands in a room. Each function draws one object's parts; sizes are in metres."""

import colorsys

import numpy as np
from numpy.random import Generator

from pcdet3d.data.generated.scene import Part, Span

# Ranges of hue, saturation and value. Classes share them, so colour alone settles nothing.
PAINT = ((0.08, 0.17), (0.04, 0.2), (0.6, 0.86))
WOOD = ((0.06, 0.12), (0.3, 0.65), (0.4, 0.85))
CARPET = ((0.05, 0.6), (0.0, 0.25), (0.25, 0.7))
DARK = ((0.0, 1.0), (0.0, 0.3), (0.08, 0.3))
DYED = ((-0.4, 0.35), (0.15, 0.7), (0.25, 0.75))
WHITE = ((0.45, 0.7), (0.0, 0.06), (0.82, 1.0))
SKY = ((0.45, 0.62), (0.1, 0.3), (0.6, 1.15))
ANY = (PAINT, WOOD, CARPET, DARK, DARK, DYED, WHITE)


def color(rng: Generator, *finishes: tuple[Span, Span, Span]) -> np.ndarray:
    """An RGB colour `(3,)` from 0 to 1, in one of the finishes."""
    hue, saturation, value = (rng.uniform(*span) for span in finishes[rng.integers(len(finishes))])
    return np.array(colorsys.hsv_to_rgb(hue % 1, saturation, value))


def _around(middle: float, size: float) -> Span:
    return middle - size / 2, middle + size / 2


def _legs(x: float, y: Span, height: float, paint: np.ndarray) -> list[Part]:
    feet = [(side, end) for side in (-x, x) for end in y]
    return [Part(_around(x, 0.035), _around(y, 0.035), (0, height), paint) for x, y in feet]


def block(width: float, depth: float, z: Span, paint: np.ndarray) -> list[Part]:
    """A plain box: a wall, a beam, a column, a picture, a lamp."""
    return [Part(_around(0, width), (0, depth), z, paint)]


def _lining(width: float, y: Span, z: Span, paint: np.ndarray) -> list[Part]:
    """The sides and the top of an opening."""
    sides = [Part((x, x), y, z, paint) for x in _around(0, width)]
    return [*sides, Part(_around(0, width), y, (z[1], z[1]), paint)]


def door(rng: Generator, width: float) -> list[Part]:
    """A framed opening whose leaf is shut, or swung into the room at either side."""
    height, recess = rng.uniform(2.0, 2.1), rng.uniform(0.07, 0.18)
    leaf, frame = color(rng, *[WOOD] * 6, CARPET), color(rng, WOOD, WOOD, PAINT, CARPET)
    x, z = _around(0, width - 0.14), (0.01, height)
    parts = [Part(x, (-0.01, 0.8), z, None), *_lining(width - 0.14, (-recess, 0), z, frame)]
    parts += [Part(_around(side, 0.07), (0, 0.02), z, frame) for side in _around(0, width - 0.07)]
    parts += block(width, 0.02, (height, height + 0.07), frame)
    if rng.random() < 0.45:
        return [*parts, Part(x, (-recess, -recess), z, leaf)]
    return [*parts, Part(_around(rng.choice(x), 0.04), (0.02, width - 0.12), z, leaf)]


def window(rng: Generator, width: float, top: float) -> list[Part]:
    """A recess with a sill, mullions and a pane or blind."""
    x, z, recess = _around(0, width), (rng.uniform(0.75, 1.05), top), rng.uniform(0.08, 0.22)
    frame, pane = color(rng, PAINT, DARK, CARPET), color(rng, SKY)
    parts = [Part(x, (-0.01, 0.05), z, None), Part(x, (-recess, -recess), z, pane)]
    parts += [Part(x, (-recess, 0), (z[0], z[0]), frame), *_lining(width, (-recess, 0), z, frame)]
    bars = np.linspace(*x, rng.integers(2, 5))[1:-1]
    return parts + [Part(_around(bar, 0.05), (-recess, 0.04 - recess), z, frame) for bar in bars]


def board(rng: Generator, width: float) -> list[Part]:
    """A whiteboard with a rim and a pen tray."""
    low, high, rim = rng.uniform(0.85, 1.0), rng.uniform(1.95, 2.2), color(rng, CARPET, DARK)
    parts = block(width - 0.06, rng.uniform(0.03, 0.05), (low, high), color(rng, WHITE))
    sides = _around(0, width - 0.03)
    parts += [Part(_around(side, 0.03), (0, 0.05), (low, high), rim) for side in sides]
    parts += block(width, 0.05, (high, high + 0.03), rim)
    return parts + block(width, 0.09, (low - 0.03, low), rim)


def table(rng: Generator, width: float, depth: float, height: float, desk: bool) -> list[Part]:
    """A desk, which shadows the corner behind it, or a table that may be round."""
    top, under = color(rng, WOOD, WOOD, WOOD, PAINT), height - rng.uniform(0.03, 0.06)
    x, roundness = _around(0, width), 0.0 if desk else rng.choice([0, 0.3, 1])
    parts = [Part(x, (0, depth), (under, height), top, roundness)]
    if desk and rng.random() < 0.7:
        parts.append(Part(x, (-0.001, rng.uniform(0.1, 0.4)), (-0.001, under), None))
    if desk and rng.random() < 0.6:
        ends = (x[0], x[0] + 0.03), (x[1] - rng.choice([0.03, 0.4]), x[1])
        return parts + [Part(end, (0, depth - 0.03), (0, under), top) for end in ends]
    inset = 0.45 - 0.17 * roundness
    feet = _around(depth / 2, 2 * inset * depth)
    return parts + _legs(inset * width, feet, under, color(rng, DARK, PAINT, WOOD))


def chair(rng: Generator, cover: np.ndarray) -> list[Part]:
    """A chair on legs or on a swivel foot, centred on its seat."""
    width, seat, frame = rng.uniform(0.42, 0.52), rng.uniform(0.43, 0.52), color(rng, DARK, CARPET)
    x, back = _around(0, width), (seat + rng.uniform(0, 0.12), rng.uniform(0.8, 1.08))
    parts = [Part(x, x, (seat - 0.07, seat), cover, rng.uniform(0.2, 0.7))]
    parts.append(Part(x, _around(x[0], 0.06), back, cover, 0.5, lean=-rng.uniform(0.05, 0.25)))
    if rng.random() < 0.6:
        parts += [Part(_around(s, 0.05), (-0.2, 0.12), (0.64, 0.68), frame) for s in x]
    if rng.random() < 0.4:
        return parts + _legs(x[1] - 0.04, _around(0, width - 0.08), seat - 0.07, frame)
    thin, long = _around(0, 0.05), _around(0, 0.56)
    parts += [Part(thin, long, (0.04, 0.1), frame), Part(long, thin, (0.04, 0.1), frame)]
    return [*parts, Part(thin, thin, (0.1, seat - 0.07), frame, 1)]


def sofa(rng: Generator, width: float) -> list[Part]:
    """An upholstered seat with a thick back and arms."""
    depth, seat, arm = rng.uniform(0.75, 0.92), rng.uniform(0.38, 0.46), rng.uniform(0.14, 0.22)
    x, cover = _around(0, width - 2 * arm), color(rng, DYED, DYED, DARK, CARPET)
    parts = [Part(x, (0.2, depth), (0, seat), cover, 0.1)]
    parts.append(Part(x, (0.06, 0.3), (0, rng.uniform(0.75, 0.92)), cover, 0.1, lean=-0.12))
    parts.append(Part(x, (-0.001, 0.2), (-0.001, 0.72), None))  # the gap behind it is unseen
    z, sides = (0, seat + rng.uniform(0.14, 0.22)), _around(0, width - arm)
    return parts + [Part(_around(side, arm), (0, depth), z, cover, 0.3) for side in sides]


def bookcase(rng: Generator, width: float, z: Span) -> list[Part]:
    """Open shelves with runs of books, which S3DIS counts as part of them."""
    depth, wood = rng.uniform(0.28, 0.42), color(rng, WOOD, WOOD, WOOD, PAINT, DARK)
    parts = block(width, 0.02, z, 0.7 * wood)
    parts += [Part(_around(x, 0.02), (0.02, depth), z, wood) for x in _around(0, width - 0.02)]
    levels = np.linspace(z[0] + 0.03, z[1], round((z[1] - z[0]) / rng.uniform(0.32, 0.42)) + 1)
    inner, fullness = _around(0, width - 0.04), rng.uniform(0.3, 1)
    parts += [Part(inner, (0.02, depth), (level - 0.03, level), wood) for level in levels]
    for level in levels[:-1]:
        edges = np.linspace(*inner, 4)
        for run in np.flatnonzero(rng.random(3) < fullness):
            y, top = (0.02, depth * rng.uniform(0.6, 0.95)), level + rng.uniform(0.12, 0.26)
            parts.append(Part(tuple(edges[run : run + 2]), y, (level, top), 0.8 * color(rng, *ANY)))
    return parts


def monitor(rng: Generator) -> list[Part]:
    """A screen on a stand."""
    paint, top = color(rng, DARK, DARK, DARK, WHITE), rng.uniform(0.4, 0.55)
    screen = Part(_around(0, rng.uniform(0.4, 0.65)), (0.04, 0.08), (0.12, top), paint, lean=-0.1)
    return [screen, *block(0.08, 0.06, (0, 0.12), paint)]


def heap(rng: Generator, size: float) -> list[Part]:
    """A pile of boxes, bags, bins or papers, each at most `size` across."""
    parts, level = [], 0.0
    for _ in range(rng.integers(1, 3)):
        width, depth, height = size * rng.uniform((0.5, 0.5, 0.2), 1)
        x, y, z = _around(0, width), _around(0, depth), (level, level + height)
        parts.append(
            Part(x, y, z, color(rng, *ANY), rng.choice([0, 0, 0.5, 1]), rng.normal(0, 0.1))
        )
        level, size = level + height, 0.8 * size
    return parts
