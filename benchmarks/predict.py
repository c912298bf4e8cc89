"""`pcdet3d predict` from file to file, on a generated room and on a building of its copies."""

import argparse
import contextlib
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from io import StringIO
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from plyfile import PlyData, PlyElement

from benchmarks.network_step import peak_resident_bytes
from benchmarks.timing import describe_machine
from pcdet3d import cli, io, viz
from pcdet3d.data.crops import INPUT_CHANNELS
from pcdet3d.data.generated import generate_room
from pcdet3d.data.s3dis_readers import CLASSES
from pcdet3d.inference import ModelCard
from pcdet3d.io.scan import RGB, XYZ, as_records
from pcdet3d.models import MDNN

STAGES = {
    "Reading": (io, "read_scan"),
    "Network": (MDNN, "forward"),
    "Writing": (io, "write_labelled"),
    "Picture": (viz, "draw_labels"),
}
WALL = 0.4  # metres between two rooms


def write_untrained(path: Path) -> None:
    """The network and the preprocessing of `mdnn_s3dis`, whose speed needs no training."""
    checkpoint = {"state_dict": MDNN(INPUT_CHANNELS, len(CLASSES)).state_dict(prefix="network.")}
    preprocessing = {"cell_size": 0.04, "num_points": 40960}
    ModelCard("segmentation", list(CLASSES), {}, preprocessing).write(checkpoint)
    torch.save(checkpoint, path)


def write_building(path: Path, room_points: int, rooms: int) -> None:
    """Copies of one room, in two rows, as a PLY file of float32 coordinates and colours."""
    density = 1.1 * room_points * 1000 / len(generate_room(0, 1000).points)
    room = generate_room(0, density)
    kept = np.sort(np.random.default_rng(0).permutation(len(room.points))[:room_points])
    pitch = np.ptp(room.points, axis=0) + WALL
    places = np.array([(index // 2, index % 2, 0) for index in range(rooms)], np.float32) * pitch
    points = (room.points[kept] + places[:, None]).reshape(-1, 3)
    colors = np.tile(room.colors[kept], (rooms, 1))
    vertices = as_records(dict(zip(XYZ + RGB, [*points.T, *colors.T], strict=True)))
    PlyData([PlyElement.describe(vertices, "vertex")]).write(path)


def run_command(args: list[str]) -> tuple[dict[str, float], int]:
    """The seconds in each of `STAGES`, and the peak memory. It needs a process of its own."""
    seconds = dict.fromkeys(STAGES, 0.0)

    def timed(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            start = time.perf_counter()
            result = function(*args, **kwargs)
            seconds[stage] += time.perf_counter() - start
            return result

        return call

    for stage, (owner, name) in STAGES.items():
        setattr(owner, name, timed(stage, getattr(owner, name)))
    with contextlib.redirect_stdout(StringIO()):
        if cli.main(args):
            raise RuntimeError("the command failed")
    return seconds, peak_resident_bytes()


def in_new_process(function: Callable[..., Any], *args: Any) -> tuple[float, Any]:
    """The seconds from a process's start to its end, and the result of `function` in it."""
    start = time.perf_counter()
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        result = pool.submit(function, *args).result()
    return time.perf_counter() - start, result


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.predict", description=__doc__)
    parser.add_argument("--checkpoint", type=Path, help="by default the full-size MDNN, untrained")
    parser.add_argument("--points", type=int, default=1_000_000, help="in a room")
    parser.add_argument("--rooms", type=int, nargs="+", default=[1, 10])
    options = parser.parse_args()

    print(describe_machine())
    print("| Points | Whole command | " + " | ".join(STAGES) + " | Peak memory |")
    print("|---" * (len(STAGES) + 3) + "|")
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        checkpoint, scan = options.checkpoint or folder / "untrained.ckpt", folder / "scan.ply"
        if not options.checkpoint:
            write_untrained(checkpoint)
        for rooms in options.rooms:
            # Not here, since a child process starts from its parent's peak memory.
            in_new_process(write_building, scan, options.points, rooms)
            args = ["predict", checkpoint, scan, "--out", folder / str(rooms), "--device=cpu"]
            whole, (seconds, peak) = in_new_process(run_command, [*map(str, args), "--overwrite"])
            stages = " | ".join(f"{seconds[stage]:.2f} s" for stage in STAGES)
            print(
                f"| {rooms * options.points:,} | {whole:.1f} s | {stages} | {peak / 1e9:.2f} GB |"
            )


if __name__ == "__main__":
    main()
