"""Reading one ScanNet scan, as downloaded or as VoteNet has prepared it."""

import csv
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pcdet3d import io
from pcdet3d.data.scenes import Scene, bounding_box
from pcdet3d.errors import InputError

# The last is "otherfurniture" in NYU40; detection papers call it "garbage bin".
NYU40_IDS = {
    "cabinet": 3,
    "bed": 4,
    "chair": 5,
    "sofa": 6,
    "table": 7,
    "door": 8,
    "window": 9,
    "bookshelf": 10,
    "picture": 11,
    "counter": 12,
    "desk": 14,
    "curtain": 16,
    "refrigerator": 24,
    "shower_curtain": 28,
    "toilet": 33,
    "sink": 34,
    "bathtub": 36,
    "garbage_bin": 39,
}
CLASSES = tuple(NYU40_IDS)
RAW_SUFFIXES = ("_vh_clean_2.ply", "_vh_clean_2.0.010000.segs.json", ".aggregation.json", ".txt")
V1_ADVICE = "The benchmark uses ScanNet v2, which was labelled anew: download that release"
_LABELS = {nyu40: label for label, nyu40 in enumerate(NYU40_IDS.values())}


def read_label_table(file: Path) -> dict[str, int]:
    """The NYU40 id of each raw category."""
    with _reading(file, "ScanNet's label table"), file.open(encoding="utf-8-sig") as lines:
        rows = csv.DictReader(lines, delimiter="\t")
        if {"category", "raw_category"} & set(rows.fieldnames or ()) == {"category"}:
            raise InputError(f"{file}: this is the label table of ScanNet v1. {V1_ADVICE}")
        return {row["raw_category"]: int(row["nyu40id"]) for row in rows}


def read_raw(
    table: Mapping[str, int], mesh: Path, segmentation: Path, aggregation: Path, info: Path
) -> Scene:
    """Align a scan with the axes, and put a box around each object of the 18 classes."""
    matrix = _read_alignment(info)
    x, y, z, *channels = io.read_ply(mesh, ("x", "y", "z", "red", "green", "blue")).values()
    points = np.column_stack([a * x + b * y + c * z + d for a, b, c, d in matrix[:3]])
    points = points.astype(np.float32)
    with _reading(segmentation, "a ScanNet segmentation"):
        segments = np.array(json.loads(segmentation.read_bytes())["segIndices"], dtype=np.int64)
    if segments.shape != x.shape:
        raise InputError(
            f"{segmentation}: describes {segments.size} vertices, but {mesh.name} has {len(x)}"
        )
    objects, owners = _read_objects(aggregation, table), np.full(len(segments), -1)
    for index, (_, members) in enumerate(objects):
        owners[np.isin(segments, members)] = index  # as in VoteNet, the last claim wins
    boxes, labels = [], []
    for index, (nyu40, _) in enumerate(objects):
        if nyu40 in _LABELS and (inside := owners == index).any():
            boxes.append(bounding_box(points[inside]))
            labels.append(_LABELS[nyu40])
    return _checked(mesh, points, np.column_stack(channels), np.reshape(boxes, (-1, 6)), labels)


def read_votenet(vertices: Path, box_file: Path) -> Scene:
    table, boxes = io.read_npy(vertices), io.read_npy(box_file)
    if table.ndim != 2 or table.shape[1] < 6:
        raise InputError(f"{vertices}: expected rows of 'x y z r g b', found shape {table.shape}")
    if boxes.size and boxes.shape[1:] != (7,):
        raise InputError(
            f"{box_file}: expected rows of a centre, a size and a class, found shape {boxes.shape}"
        )
    boxes = boxes.reshape(-1, 7)
    if not np.isfinite(boxes).all() or (boxes[:, 3:6] < 0).any():
        raise InputError(f"{box_file}: some boxes are not finite, or have a negative size")
    if unknown := set(boxes[:, 6].tolist()) - _LABELS.keys():
        raise InputError(f"{box_file}: {min(unknown):g} is the NYU40 id of none of the 18 classes")
    labels = [_LABELS[nyu40] for nyu40 in boxes[:, 6]]
    return _checked(vertices, table[:, :3], table[:, 3:6], boxes[:, :6], labels)


@contextmanager
def _reading(file: Path, content: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{file}: damaged, or not {content} ({error!r})") from error


def _read_alignment(file: Path) -> np.ndarray:
    with _reading(file, "a ScanNet scan's description"):
        for line in file.read_text(encoding="utf-8-sig").splitlines():
            key, _, numbers = line.partition("=")
            if key.strip() == "axisAlignment":
                return np.array(numbers.split(), dtype=np.float64).reshape(4, 4)
    raise InputError(f"{file}: has no axisAlignment, as in ScanNet v1. {V1_ADVICE}")


def _read_objects(file: Path, table: Mapping[str, int]) -> list[tuple[int, list[int]]]:
    """Each object's NYU40 id and segments."""
    with _reading(file, "a ScanNet annotation"):
        annotation = json.loads(file.read_bytes())
        if annotation.get("appId") == "Aggregator.v1":
            raise InputError(f"{file}: this is an annotation of ScanNet v1. {V1_ADVICE}")
        groups = annotation["segGroups"]
        if unknown := {group["label"] for group in groups} - table.keys():
            raise InputError(
                f"{file}: the label table lacks '{min(unknown)}', so this is probably an "
                f"annotation of ScanNet v1. {V1_ADVICE}"
            )
        return [(table[group["label"]], group["segments"]) for group in groups]


def _checked(
    source: Path, points: np.ndarray, colors: np.ndarray, boxes: np.ndarray, labels: list[int]
) -> Scene:
    if not len(points) or not np.isfinite(points).all():
        raise InputError(f"{source}: holds no points, or some that are not finite")
    if not 0 <= colors.min() <= colors.max() <= 255:
        raise InputError(
            f"{source}: colours run from {colors.min():g} to {colors.max():g}, not within 0 to 255"
        )
    return Scene(
        points.astype(np.float32),
        colors.round().astype(np.uint8),
        boxes.astype(np.float32),
        np.array(labels, dtype=np.int64),
    )
