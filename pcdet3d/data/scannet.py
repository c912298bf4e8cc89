"""Finding the ScanNet scans, the label table and the split lists under a folder."""

import logging
from collections.abc import Collection
from functools import partial
from pathlib import Path

from pcdet3d.data import scannet_readers as readers
from pcdet3d.data.scenes import SceneSource
from pcdet3d.errors import InputError

log = logging.getLogger(__name__)

_NOT_FOUND = """\
no ScanNet scans in {root}
  Get it:    https://github.com/ScanNet/ScanNet, release v2, after agreeing to its terms of use
  Put it:    `scans` and the label table into that folder, or name another with --data.root
  Meanwhile: `lightning fit --config lodnet_demo` runs without it"""
_LISTS = "https://github.com/ScanNet/ScanNet/tree/master/Tasks/Benchmark"
_SCAN = "scene[0-9][0-9][0-9][0-9]_[0-9][0-9]"
_TABLE, _V1_TABLE = "scannetv2-labels.combined.tsv", "scannet-labels.combined.tsv"
_MOST_NAMED = 20


def find_scans(root: Path) -> list[SceneSource]:
    """List the scans, named like `scene0000_00`. One that is there in both forms is read raw."""
    prepared = {
        file.name.removesuffix("_vert.npy"): file
        for folder in (root / "scannet_train_detection_data", root)
        for file in folder.glob(f"{_SCAN}_vert.npy")
    }
    raw = {
        path.name: [path / f"{path.name}{suffix}" for suffix in readers.RAW_SUFFIXES]
        for folder in (root / "scans", root)
        for path in folder.glob(_SCAN)
    }
    scans, lacking = {}, {}
    for name, vertices in prepared.items():
        files = [vertices, vertices.with_name(f"{name}_bbox.npy")]
        if files[1].exists():
            scans[name] = SceneSource(name, files, partial(readers.read_votenet, *files))
        else:
            lacking[name] = files[1].name
    complete = {}
    for name, files in raw.items():
        if absent := [file.name for file in files if not file.exists()]:
            lacking[name] = absent[0]
        else:
            complete[name] = files
    if complete:
        table_file = _find_table(root)
        table = readers.read_label_table(table_file)
        for name, files in complete.items():
            read = partial(readers.read_raw, table, *files)
            scans[name] = SceneSource(name, [*files, table_file], read)
    if incomplete := [lacking[name] for name in lacking.keys() - scans.keys()]:
        message = f"{len(incomplete)} scans in {root} lack a file: {_named(incomplete)}"
        if not scans:
            raise InputError(message)
        log.warning("%s. They are left out", message)
    if not scans:
        raise InputError(_NOT_FOUND.format(root=root.absolute()))
    return [scans[name] for name in sorted(scans)]


def official_split(root: Path, split: str, present: Collection[str]) -> set[str]:
    """Those scans of the list `train` or `val` that are `present`. The others are reported."""
    name = f"scannetv2_{split}.txt"
    advice = "choose the scans to hold out with --data.val_rooms"
    if (file := _find_beside_scans(root, name)) is None:
        raise InputError(f"no {name} in {root}: get it from {_LISTS}, or {advice}")
    listed = set(file.read_text(encoding="utf-8-sig", errors="replace").split())
    missing = listed.difference(present)
    if missing == listed:
        raise InputError(f"{root} holds none of the {len(listed)} scans of {file.name}: {advice}")
    if missing:
        log.warning(
            "%d of the %d scans of %s are missing, so scores will not be the benchmark's: %s",
            *(len(missing), len(listed), file.name, _named(missing)),
        )
    return listed - missing


def _find_table(root: Path) -> Path:
    if file := _find_beside_scans(root, _TABLE):
        return file
    if file := _find_beside_scans(root, _V1_TABLE):
        raise InputError(f"{file}: this is the label table of ScanNet v1. {readers.V1_ADVICE}")
    raise InputError(f"no {_TABLE} in {root}: ScanNet's download script gets it with --label_map")


def _find_beside_scans(root: Path, name: str) -> Path | None:
    """In `root` or its `meta_data`, and likewise one level up: `root` may be `scans` itself."""
    places = (
        folder / sub for folder in (root, root.absolute().parent) for sub in ("", "meta_data")
    )
    return next((place / name for place in places if (place / name).exists()), None)


def _named(names: Collection[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(sorted(names)[:_MOST_NAMED]) + more
