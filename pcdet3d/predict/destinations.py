"""Where results go, so that none replaces an input or another result."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from pcdet3d.errors import InputError


class Destinations:
    """Gives each of `scans` a name of its own in `folder`. One given twice counts once."""

    def __init__(
        self, folder: Path, scans: Sequence[Path], checkpoint: Path, overwrite: bool
    ) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"--out {folder} is a file, not a folder")
        self.folder, self.overwrite = folder, overwrite
        self.scans = list({_located(scan): scan for scan in scans}.values())
        self._stems = _distinct_stems(self.scans)
        self._inputs = {_identity(path) for path in (*scans, checkpoint)}

    def claim(self, scan: Path, *suffixes: str) -> list[Path]:
        """The files for the results of `scan`, if all of them may be written."""
        paths = [self.folder / (self._stems[scan] + suffix) for suffix in suffixes]
        for path in paths:
            if _identity(path) in self._inputs:
                raise InputError(f"{scan}: its result would replace {path}: choose another --out")
            if path.exists() and not self.overwrite:
                raise InputError(f"{scan}: {path} exists: choose another --out, or add --overwrite")
        return paths


def _distinct_stems(scans: Sequence[Path]) -> dict[Path, str]:
    """Scans that share a stem get the folders or the suffixes that tell them apart."""
    namesakes = defaultdict(list)
    for scan in scans:
        namesakes[scan.stem.casefold()].append(scan)  # some file systems ignore case
    stems = {}
    for group in namesakes.values():
        shared = os.path.commonpath([_located(scan).parent for scan in group])
        with_suffix = len({_located(scan).parent for scan in group}) < len(group)
        for scan in group:
            folders = _located(scan).parent.relative_to(shared).parts
            stems[scan] = "_".join([*folders, scan.stem, *[scan.suffix[1:]] * with_suffix])
    owners: dict[str, Path] = {}
    for scan, stem in stems.items():
        if (owner := owners.setdefault(stem.casefold(), scan)) != scan:
            raise InputError(f"the results of {owner} and {scan} would have one name: rename one")
    return stems


def _located(path: Path) -> Path:
    """In full, but under its own name even if it is a link."""
    return path.parent.resolve() / path.name


def _identity(path: Path) -> tuple[int, int] | Path:
    """The same for every path that leads to one file."""
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises in a forbidden folder)
        return _located(path)
    status = path.stat()
    return status.st_dev, status.st_ino
