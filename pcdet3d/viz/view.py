"""`pcdet3d view`: a scan or a result, in a window or as a page."""

import argparse
import json
from pathlib import Path

import numpy as np

from pcdet3d import io
from pcdet3d.errors import InputError
from pcdet3d.palette import class_colors
from pcdet3d.viz import page, window
from pcdet3d.viz.scene import LEAST_SCORE, Scene, labelled_scene, scan_scene

_MOST_CLASSES = 1000
_BESIDE_FILE = Path()  # stands for --html without a name


def main(args: list[str]) -> None:
    options = _parser().parse_args(args)
    is_boxes = options.file.suffix.lower() == ".json"
    if options.scan and not is_boxes:
        raise InputError(f"--scan goes with a box file (.json), which {options.file} is not")
    if not options.file.exists():
        raise InputError(f"{options.file}: no such file")
    if options.html is None:
        window.require_viewer()
        window.show(_scene(options, is_boxes, window.MOST_POINTS))
    else:
        target = _page_path(options)
        page.write_page(target, _scene(options, is_boxes, page.MOST_POINTS))
        print(f"{options.file} -> {target}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pcdet3d view", description="Look at a scan or a result, in a window or in a browser."
    )
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a scan, a labelled scan or a box file (.json)")
    add(
        "--html",
        type=Path,
        nargs="?",
        const=_BESIDE_FILE,
        metavar="PAGE",
        help="write an interactive page in place of opening a window (default: FILE.html)",
    )
    add("--overwrite", action="store_true", help="replace the page if it exists")
    add("--scan", type=Path, help="a box file's scan (default: the one that it names)")
    add("--min-score", type=float, default=LEAST_SCORE, help="of a box (default: %(default)s)")
    add("--color", metavar="FIELD", help="a field of ids, or rgb (default: label if there, or rgb)")
    add("--up", choices=["x", "y", "z"], default="z", help="if the file does not say (default: z)")
    return parser


def _page_path(options: argparse.Namespace) -> Path:
    target: Path = options.html
    if target is _BESIDE_FILE:
        target = options.file.with_name(f"{options.file.name}.html")
    # No scan that can be read has such a name, so only a link could lead to one.
    if target.suffix.lower() not in (".html", ".htm") or target.is_dir():
        raise InputError(f"--html {target}: a page must be a file whose name ends in .html")
    if not target.parent.is_dir():
        raise InputError(f"--html {target}: there is no folder {target.parent}")
    if target.exists():
        if any(
            path and path.exists() and target.samefile(path)
            for path in (options.file, options.scan)
        ):
            raise InputError(f"--html {target} would replace an input")
        if not options.overwrite:
            raise InputError(f"{target} exists: choose another name, or add --overwrite")
    return target


def _scene(options: argparse.Namespace, is_boxes: bool, most_points: int) -> Scene:
    if is_boxes:
        return _box_scene(options, most_points)
    scan, title = _read_scan(options.file), options.file.name
    field = options.color or ("label" if "label" in scan.fields else "rgb")
    if field == "rgb":
        return scan_scene(scan.points, scan.colors, None, {}, title, options.up, most_points)
    labels, classes = _labels(scan, field, options.file)
    colors = dict(zip(classes, class_colors(classes.values()), strict=True))
    return labelled_scene(scan.points, labels, classes, colors, title, options.up, most_points)


def _box_scene(options: argparse.Namespace, most_points: int) -> Scene:
    if options.color:
        raise InputError(f"--color goes with a scan, and {options.file} is a box file")
    boxes = io.read_boxes(options.file, options.up)
    scan = _read_scan(source := options.scan or _find_scan(options.file))
    names = sorted(set(boxes.classes))
    colors = dict(zip(names, class_colors(names), strict=True))
    title = f"{options.file.name} on {source.name}"
    return scan_scene(
        scan.points, scan.colors, boxes, colors, title, boxes.up, most_points, options.min_score
    )


def _read_scan(path: Path) -> io.Scan:
    scan = io.read_scan(path)
    if not np.isfinite(scan.points).all(axis=1).any():
        raise InputError(f"{path}: no point has a finite position")
    return scan


def _labels(scan: io.Scan, field: str, path: Path) -> tuple[np.ndarray, dict[int, str]]:
    """The ids `(N,)` in a field and their names, which are the ids where the file has none."""
    if field not in scan.fields:
        choices = ", ".join(["rgb", *scan.fields])
        raise InputError(f"{path} has no field {field}: --color may be {choices}")
    labels = scan.fields[field]
    if field == "label" and scan.class_names:
        return labels, scan.class_names
    is_numeric = labels.dtype.kind in "biuf" and labels.ndim == 1
    ids = np.unique(labels[np.isfinite(labels)]) if is_numeric else np.empty(0)
    if not is_numeric or len(ids) > _MOST_CLASSES or (ids % 1).any():
        raise InputError(
            f"{path}: the field {field} does not hold class ids (up to {_MOST_CLASSES:,} "
            "different whole numbers). Use --color rgb, or another field"
        )
    return labels, {label: f"{field} {label}" for label in map(int, ids) if label != -1}


def _find_scan(box_file: Path) -> Path:
    """The one scan that `box_file` names: beside it, one folder up, or in the working folder."""
    name = json.loads(box_file.read_bytes()).get("scan")
    folder = box_file.resolve().parent
    if isinstance(name, str):
        candidates = [place / Path(name).name for place in (folder, folder.parent, Path.cwd())]
    else:
        candidates = [folder / (box_file.stem + suffix) for suffix in io.SCAN_SUFFIXES]
    found = sorted({path.resolve() for path in candidates if path.is_file()})
    if len(found) != 1:
        problem = f"could be {' or '.join(map(str, found))}" if found else "was not found"
        scan = f"scan {name}" if isinstance(name, str) else "scan"
        raise InputError(f"{box_file}: its {scan} {problem}: give it with --scan")
    return found[0]
