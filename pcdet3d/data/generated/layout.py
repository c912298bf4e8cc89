"""Floor plans: what goes into a room, and where."""

import numpy as np
from numpy.random import Generator

from pcdet3d.data.generated import objects
from pcdet3d.data.generated.objects import ANY, CARPET, DARK, DYED, PAINT, WOOD, block, color
from pcdet3d.data.generated.scene import Label, Part, Pose, Scene

_ATTEMPTS = 12


def furnish(rng: Generator) -> Scene:
    """Draw an office, a meeting room or a corridor."""
    kind = rng.choice(["office", "meeting room", "corridor"], p=[0.62, 0.26, 0.12])
    length, width = {
        "office": ((3.6, 6.5), (2.7, 4.2)),
        "meeting room": ((5.0, 7.0), (4.0, 5.0)),
        "corridor": ((6.0, 10.0), (1.9, 2.6)),
    }[kind]
    x, y = rng.permutation([rng.uniform(*length), rng.uniform(*width)])
    room = _Room(rng, (x, y, rng.uniform(2.55, 3.2)))
    room.add_structure()
    room.add_openings(doors=3 if kind == "corridor" else 1)
    if kind == "meeting room":
        room.add_table(rng.uniform(1.6, max(x, y) - 3), rng.uniform(0.9, 1.3))
    room.add_wall_furniture(desks=int(rng.integers(2, 4)) if kind == "office" else 0)
    if kind == "office" and x * y > 16:
        room.add_table(*rng.uniform(0.75, 1.1, 2))
    room.add_clutter()
    return room.scene


class _Room:
    """Places objects by trial; one that finds no free spot is left out."""

    def __init__(self, rng: Generator, size: tuple[float, float, float]) -> None:
        self.rng, self.scene = rng, Scene(size)
        self.x, self.y, self.height = x, y, _ = size
        middles = (x / 2, 0), (x, y / 2), (x / 2, y), (0, y / 2)
        self.walls = [Pose(*middle, 0, turn * np.pi / 2) for turn, middle in enumerate(middles)]
        self.lengths = x, y, x, y

    def against_wall(
        self, label: Label, parts: list[Part], gap: float = 0.0, yaw: float = 0.0
    ) -> Pose | None:
        reach = max(part.x[1] for part in parts)
        for side in self.rng.integers(4, size=_ATTEMPTS):
            # Clipping pushes a share of the objects into the corners, as people do.
            along = np.clip(self.rng.uniform(-1.3, 1.3), -1, 1) * (self.lengths[side] / 2 - reach)
            pose = self.walls[side].moved(along, gap, yaw=yaw)
            if self.scene.add(label, parts, pose):
                return pose
        return None

    def add_structure(self) -> None:
        rng, add, top = self.rng, self.scene.add, self.height
        add(Label.CEILING, block(self.x, self.y, (top, top), color(rng, PAINT)), self.walls[0])
        floor = color(rng, CARPET, CARPET, CARPET, WOOD, PAINT)
        add(Label.FLOOR, block(self.x, self.y, (0, 0), floor), self.walls[0])
        wall_paint = color(rng, PAINT)
        for wall, length in zip(self.walls, self.lengths, strict=True):
            paint = color(rng, DYED, PAINT) if rng.random() < 0.08 else wall_paint
            add(Label.WALL, block(length, 0, (0, top), paint), wall)
        paint = wall_paint if rng.random() < 0.5 else color(rng, PAINT)
        under_beam = max(2.18, top - rng.uniform(0.3, 0.8))
        for side in rng.integers(4, size=rng.choice(3, p=[0.12, 0.58, 0.3])):
            beam = block(self.lengths[side], rng.uniform(0.2, 0.6), (under_beam, top), paint)
            gap = rng.uniform(1, self.lengths[side - 1] - 0.8) if rng.random() < 0.25 else 0
            add(Label.BEAM, beam, self.walls[side].moved(0, gap))
        for _ in range(rng.choice(3, p=[0.12, 0.48, 0.4])):
            width, depth = rng.uniform(0.3, 0.55, 2)
            self.against_wall(Label.COLUMN, block(width, depth, (0, top), paint))

    def add_openings(self, doors: int) -> None:
        rng = self.rng
        for _ in range(doors):
            self.against_wall(Label.DOOR, objects.door(rng, rng.uniform(0.95, 1.15)))
        for _ in range(rng.choice(3, p=[0.15, 0.6, 0.25])):
            width = rng.uniform(1, min(2.6, self.x - 0.3, self.y - 0.3))
            top = rng.uniform(2.1, self.height - 0.2)
            self.against_wall(Label.WINDOW, objects.window(rng, width, top))

    def add_wall_furniture(self, desks: int) -> None:
        rng = self.rng
        if rng.random() < 0.85:
            self.against_wall(Label.SOFA, objects.sofa(rng, rng.uniform(1.1, 2.1)))
        for _ in range(desks):
            width, depth, height = rng.uniform((1.2, 0.6, 0.71), (2.4, 0.85, 0.78))
            pose = self.against_wall(Label.TABLE, objects.table(rng, width, depth, height, True))
            if pose:
                seat = pose.moved(rng.uniform(-0.3, 0.3), depth, yaw=np.pi)
                self.add_chair(seat, color(rng, DARK, DARK, DYED, CARPET))
                screen = pose.moved(rng.uniform(-0.3, 0.3), 0.2, height, rng.normal(0, 0.25))
                self.scene.add(Label.CLUTTER, objects.monitor(rng), screen)
                self.litter(pose, width, depth, height, most=12)
        for _ in range(rng.choice(3, p=[0.1, 0.65, 0.25])):
            self.against_wall(Label.BOARD, objects.board(rng, rng.uniform(1.1, 2.2)))
        for _ in range(rng.integers(1, 4)):
            z = ((0, 1.9), (0, 2.1), (0, 1.0), (1.35, 2.0))[rng.integers(4)]
            width, top = rng.uniform(0.7, 1.4), z[1] + rng.uniform(-0.2, 0.3)
            if pose := self.against_wall(Label.BOOKCASE, objects.bookcase(rng, width, (z[0], top))):
                self.litter(pose, width, 0.4, top, most=3)

    def add_table(self, length: float, width: float) -> None:
        """A table near the middle of the room, with chairs along its sides."""
        rng, height = self.rng, self.rng.uniform(0.71, 0.77)
        middle = Pose(self.x / 2, self.y / 2, 0, np.pi / 2 * (self.y > self.x))
        pose = middle.moved(rng.normal(0, 0.3), rng.normal(0, 0.15) - width / 2)
        if self.scene.add(Label.TABLE, objects.table(rng, length, width, height, False), pose):
            cover = color(rng, DARK, DARK, DYED, CARPET, WOOD)
            for x in np.arange(0.4 - length / 2, length / 2 - 0.2, 0.75):
                self.add_chair(pose.moved(x, 0), cover)
                self.add_chair(pose.moved(x, width, yaw=np.pi), cover)
            self.litter(pose, length, width, height, most=4)

    def add_chair(self, edge: Pose, cover: np.ndarray) -> None:
        """A chair at a table's edge, pulled back until it is free."""
        parts, yaw = objects.chair(self.rng, cover), self.rng.normal(0, 0.45)
        for distance in np.linspace(self.rng.uniform(0, 0.3), 0.6, 4):
            if self.scene.add(Label.CHAIR, parts, edge.moved(0, -distance, yaw=yaw)):
                return

    def litter(self, pose: Pose, width: float, depth: float, height: float, most: int) -> None:
        """Small things on top of a piece of furniture."""
        for _ in range(self.rng.integers(most // 3, most)):
            x, y = self.rng.uniform((0.2 - width / 2, 0.18), (width / 2 - 0.2, depth - 0.18))
            heap = objects.heap(self.rng, self.rng.uniform(0.18, 0.42))
            self.scene.add(Label.CLUTTER, heap, pose.moved(x, y, height, self.rng.normal(0, 0.3)))

    def add_clutter(self) -> None:
        """Ceiling lamps, pictures, and things left on the floor."""
        rng, top = self.rng, self.height - self.rng.choice([0, 0, 0.25])
        width, depth, drop = rng.uniform((0.5, 0.2, 0.04), (1.2, 0.6, 0.1))
        lamp = block(width, depth, (top - drop, top), np.full(3, 2.0))  # overexposed
        for x in np.linspace(0, self.x, 2 * round(self.x / 2.2) + 1)[1::2]:
            for y in np.linspace(0, self.y, 2 * round(self.y / 2.2) + 1)[1::2]:
                self.scene.add(Label.CLUTTER, lamp, Pose(x, y - depth / 2))
        for _ in range(rng.integers(1, 6)):
            width, depth, low, tall = rng.uniform((0.25, 0.015, 1.0, 0.3), (1.2, 0.07, 1.5, 0.9))
            self.against_wall(
                Label.CLUTTER, block(width, depth, (low, low + tall), color(rng, *ANY))
            )
        for size in rng.uniform(0.3, 0.75, rng.integers(3, 9)):
            gap = 0.6 * size + rng.exponential(0.1)
            self.against_wall(Label.CLUTTER, objects.heap(rng, size), gap, rng.normal(0, 0.3))
