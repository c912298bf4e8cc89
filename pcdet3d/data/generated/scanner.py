"""Turns a scene into points. Coordinates are `(3, N)` inside, so that each row is contiguous."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pcdet3d.data.generated.scene import Label, Scene, bounds

_SWEEP_DENSITY = 2000  # denser scans take several sweeps, which bounds the working memory
_PROBE = 0.005  # a surface is hidden where a solid lies this close in front of it


class GeneratedRoom(NamedTuple):
    """A scanned room."""

    points: np.ndarray  # (N, 3) float32, in metres, z up
    colors: np.ndarray  # (N, 3) uint8
    labels: np.ndarray  # (N,) uint8, in the order of S3DIS
    instances: np.ndarray  # (N,) int32, one id per object


def scan(scene: Scene, density: float, rng: Generator) -> GeneratedRoom:
    """Sample the scene's visible surfaces at about `density` points per square metre."""
    scanner, count = _Scanner(scene, rng), math.ceil(density / _SWEEP_DENSITY)
    sweeps = [scanner.sweep(density / count) for _ in range(count)]
    return GeneratedRoom(*map(np.concatenate, zip(*sweeps, strict=True)))


class _Field:
    """A smooth random function of position, with mean 0 and variance 1."""

    def __init__(self, rng: Generator, wavelength: float, channels: int = 1) -> None:
        self.waves = np.float32(rng.normal(0, 4 / wavelength, (6, 3)))
        self.phases = np.float32(rng.uniform(0, 2 * np.pi, (6, 1)))
        mix = rng.normal(size=(channels, 6))
        self.mix = np.float32(mix * np.sqrt(2 / (mix**2).sum(axis=1, keepdims=True)))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.mix @ np.sin(self.waves @ points + self.phases)


def _radius(cube: np.ndarray, roundness: np.ndarray) -> np.ndarray:
    """Distance from a solid's upright axis, in the norm in which its outline lies at 1."""
    square = np.maximum(np.abs(cube[0]), np.abs(cube[1]))
    return square + roundness * (np.sqrt(cube[0] ** 2 + cube[1] ** 2) - square)


class _Scanner:
    def __init__(self, scene: Scene, rng: Generator) -> None:
        self.rng, self.solids = rng, scene.solids
        self.to_cube = np.linalg.inv(self.solids["axes"])
        x, y, _ = scene.size
        spots = np.array([[0.2, 0.3], [0.8, 0.3], [0.2, 0.7], [0.8, 0.7]]) * (x, y)
        stations = np.c_[spots + rng.normal(0, 0.1, (4, 2)), rng.uniform(1.3, 1.7, 4)]
        self.stations = stations.astype(np.float32)

        # Each solid has six faces; only those that are turned towards a station are kept.
        solid, axis, sign = np.indices((len(self.solids), 3, 2)).reshape(3, -1)
        sign = (2 * sign - 1).astype(np.float32)
        axes, normal = self.solids["axes"][solid], self.to_cube[solid, axis] * sign[:, None]
        area = 4 * np.abs(np.linalg.det(axes)) * np.linalg.norm(normal, axis=1)
        normal = normal / np.linalg.norm(normal, axis=1, keepdims=True)
        middle = self.solids["center"][solid] + self.solids["axes"][solid, :, axis] * sign[:, None]
        facing = ((stations[:, None] - middle) * normal).sum(axis=2).max(axis=0) > 0
        seen = facing & ~self.solids["void"][solid]
        self.faces = solid[seen], axis[seen], sign[seen], normal[seen], area[seen]

        self.coverage, self.light = _Field(rng, 1.6), _Field(rng, 3.0, channels=4)
        self.grain = _Field(rng, 0.25, channels=4)
        self.noise = rng.uniform(0.001, 0.005)
        self.exposure = np.float32(255 * rng.uniform(0.85, 1.05) * rng.normal(1, 0.02, (3, 1)))

    def sweep(self, density: float) -> GeneratedRoom:
        rng = self.rng
        points, normals, solid = self._sample(1.2 * density)  # a margin for what is lost below
        coverage = self.coverage(points)[0]
        distance = np.min([((points - s[:, None]) ** 2).sum(axis=0) for s in self.stations], axis=0)
        chance = (coverage > -1.9) * (1.1 + 0.1 * coverage) / (1 + 0.08 * distance)
        lost = rng.random(len(solid), np.float32) > chance
        kept = np.flatnonzero(~(lost | self._hidden(points + _PROBE * normals, solid)))
        points, normals, solid = points.take(kept, 1), normals.take(kept, 1), solid[kept]

        labels, grain, light = self.solids["label"][solid], self.grain(points), self.light(points)
        jitter = rng.standard_normal((2, len(solid)), np.float32)
        rough = np.where(labels >= Label.TABLE, np.float32(1), np.float32(0.3))
        rough[labels == Label.BOARD] = 0.3
        # Light comes from above, and fades towards the floor.
        shade = 0.83 + 0.16 * normals[2] + 0.07 * np.minimum(points[2], 1.6) + 0.06 * light[3]
        shade *= 1 + 0.08 * rough * grain[3] + 0.025 * jitter[0]
        albedo = self.solids["color"].T.take(solid, 1)
        colors = self.exposure * (albedo * shade * (1 + 0.015 * light[:3]) + 0.01 * grain[:3])
        points += 0.006 * rough * grain[:3] + 0.003 * light[:3] + self.noise * jitter[1] * normals
        colors = np.ascontiguousarray(colors.clip(0, 255).T, np.uint8)
        return GeneratedRoom(points.T.copy(), colors, labels, self.solids["instance"][solid])

    def _sample(self, density: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Uniform points `(3, N)` on the faces, their normals, and their solids `(N,)`."""
        solid, axis, sign, normal, area = self.faces
        counts = self.rng.poisson(density * area)
        cube = 2 * self.rng.random((3, counts.sum()), np.float32) - 1
        cube[axis.repeat(counts), np.arange(cube.shape[1])] = sign.repeat(counts)
        center, axes, roundness = (
            np.moveaxis(self.solids[name][solid], 0, -1).repeat(counts, axis=-1)
            for name in ("center", "axes", "roundness")
        )
        cube[:2] *= np.abs(cube[:2]).max(axis=0) / np.maximum(_radius(cube, roundness), 1e-6)
        points = center + np.einsum("ijn,jn->in", axes, cube)
        return points, normal.T.repeat(counts, axis=1), solid.repeat(counts)

    def _hidden(self, probes: np.ndarray, owner: np.ndarray) -> np.ndarray:
        """Which probes `(3, N)` lie inside a solid, or belong to wall or floor inside a void."""
        # Sorted into slabs 1 cm thick along x, the candidates for each solid form one slice.
        slabs = (100 * probes[0]).astype(np.int16)
        order = slabs.argsort(kind="stable")
        slabs, probes = slabs[order], probes.take(order, 1)
        is_shell = self.solids["label"] <= Label.WALL
        low, high = bounds(self.solids)
        starts = slabs.searchsorted((100 * low[:, 0]).astype(np.int16))
        stops = slabs.searchsorted((100 * high[:, 0]).astype(np.int16), side="right")
        hidden = np.zeros(len(owner), bool)
        for i in np.flatnonzero(~is_shell):
            solid, (_, y, z) = self.solids[i], probes[:, starts[i] : stops[i]]
            in_box = (y > low[i, 1]) & (y < high[i, 1]) & (z > low[i, 2]) & (z < high[i, 2])
            near = starts[i] + in_box.nonzero()[0]
            cube = self.to_cube[i] @ (probes.take(near, 1) - solid["center"][:, None])
            inside = order[near[(_radius(cube, solid["roundness"]) < 1) & (np.abs(cube[2]) < 1)]]
            hidden[inside[is_shell[owner[inside]]] if solid["void"] else inside] = True
        return hidden
