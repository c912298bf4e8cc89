"""Finding the S3DIS rooms under a folder, in whichever form they are stored."""

import logging
import math
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pcdet3d.data import s3dis_readers as readers
from pcdet3d.data.rooms import RoomSource
from pcdet3d.errors import InputError

log = logging.getLogger(__name__)

_NOT_FOUND = """\
no S3DIS rooms in {root}
  Get it:    http://buildingparser.stanford.edu/dataset.html, Stanford3dDataset_v1.2_Aligned_Version
  Put it:    unpack it into that folder, or name another with --data.root
  Meanwhile: `lightning fit --config mdnn_demo` runs without it"""
_AREA = re.compile(r"Area_\d+")
_FLAT_NAME = re.compile(r"(Area_\d+)_(.+)")
_COPY_MARK = re.compile(r" \(\d+\)$")
_GRID_FOLDER = re.compile(r"input_(\d+\.\d+)")


def find_rooms(root: Path, cell_size: float) -> list[RoomSource]:
    """List the rooms, named like `Area_5/office_1`, in `root` or else in one of its subfolders."""
    if rooms := _rooms_in(root, cell_size):
        return rooms
    # RandLA-Net keeps its full and its subsampled rooms beside the download that they came from.
    subfolders = [folder for folder in _visible(root, "*") if folder.is_dir()]
    prepared = [root / "original_ply", root / f"input_{cell_size:.3f}"]
    others = [f for f in subfolders if f not in prepared and not _GRID_FOLDER.fullmatch(f.name)]
    found = {folder: rooms for folder in others if (rooms := _rooms_in(folder, cell_size))}
    if len(found) > 1:
        names = " and ".join(folder.name for folder in found)
        raise InputError(f"{root} holds S3DIS more than once ({names}): choose with --data.root")
    for folder in [*found, *prepared, *subfolders]:
        if rooms := found.get(folder) or _rooms_in(folder, cell_size):
            return rooms
    raise InputError(_NOT_FOUND.format(root=root.absolute()))


def _rooms_in(folder: Path, cell_size: float) -> list[RoomSource]:
    rooms: dict[str, RoomSource] = {}
    for room in (*_rooms_by_area(folder), *_flat_rooms(folder, cell_size)):
        rooms.setdefault(room.name, room)
    return [rooms[name] for name in sorted(rooms)]


def _rooms_by_area(folder: Path) -> Iterator[RoomSource]:
    """The download's and Pointcept's layouts."""
    for path in _visible(folder, "Area_*/*"):
        if not _AREA.fullmatch(path.parent.name):  # its rooms would escape val_rooms, into training
            raise InputError(f"{path.parent} looks like a copy of an Area: move it out of {folder}")
        name = f"{path.parent.name}/{path.name.removesuffix('.pth')}"
        if files := _annotation_files(path / "Annotations"):
            yield RoomSource(name, files, partial(readers.read_annotations, files))
        elif (path / "coord.npy").exists():
            files = [path / f"{part}.npy" for part in ("coord", "color", "segment")]
            yield RoomSource(name, files, partial(readers.read_pointcept, *files))
        elif path.suffix == ".pth":
            yield RoomSource(name, [path], partial(readers.read_pointcept_pth, path))
        elif (path / "Annotations").exists() or _visible(path, "*.txt"):
            raise InputError(f"{path}: this room has no Annotations/*.txt; unpack it again")


def _flat_rooms(folder: Path, cell_size: float) -> Iterator[RoomSource]:
    """PointNet's and RandLA-Net's layouts."""
    grid = _GRID_FOLDER.fullmatch(folder.resolve().name)
    for path in _visible(folder, "Area_*"):
        if not (parts := _FLAT_NAME.fullmatch(path.stem)):
            continue
        name = "/".join(parts.groups())
        if path.suffix == ".npy":
            yield RoomSource(name, [path], partial(readers.read_pointnet, path))
        elif path.suffix == ".ply" and not grid:
            yield RoomSource(name, [path], partial(readers.read_randlanet, path))
        elif path.suffix == ".ply" and grid:
            if not math.isclose(float(grid[1]), cell_size):
                raise InputError(f"{folder}: its cells are not of data.cell_size {cell_size}")
            files = [path, path.with_name(f"{path.stem}_proj.pkl")]
            if not files[1].exists():
                log.warning("%s is missing: the room can only be scored on its grid", files.pop())
            yield RoomSource(name, files, partial(readers.read_randlanet_grid, *files))


def _annotation_files(folder: Path) -> list[Path]:
    """One file per object: `wall_3 (1).txt` beside `wall_3.txt` is a stray copy of it."""
    files = _visible(folder, "*.[tT][xX][tT]")
    stems = {file.stem for file in files}
    return [file for file in files if _COPY_MARK.sub("", file.stem) not in stems - {file.stem}]


def _visible(folder: Path, pattern: str) -> list[Path]:
    """Sorted matches, without the likes of `.DS_Store` and `._wall_1.txt`."""
    return sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))
