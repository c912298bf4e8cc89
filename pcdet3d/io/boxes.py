"""Boxes as JSON."""

import json
import math
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from pcdet3d.errors import InputError
from pcdet3d.io.atomic import replacing

FORMAT_VERSION = 1
Axis = Literal["x", "y", "z"]
_KEYS = ("class", "score", "center", "size", "yaw")


class Boxes(NamedTuple):
    """Upright boxes, in a scan's own frame and units."""

    centers: np.ndarray  # (P, 3) float64
    sizes: np.ndarray  # (P, 3): the full extent along x, y and z before the box is turned
    yaws: np.ndarray  # (P,) radians, anticlockwise about `up` as seen from above
    classes: list[str]
    scores: np.ndarray  # (P,)
    up: Axis = "z"


def write_boxes(path: str | Path, boxes: Boxes, scan_name: str) -> None:
    """Write JSON with a line for each box, which is easy to correct in an editor."""
    numbers = (boxes.scores, boxes.centers, boxes.sizes, boxes.yaws)
    rows = zip(boxes.classes, *(np.asarray(array).tolist() for array in numbers), strict=True)
    lines = [json.dumps(dict(zip(_KEYS, row, strict=True)), ensure_ascii=False) for row in rows]
    head = json.dumps({"format_version": FORMAT_VERSION, "scan": scan_name, "up": boxes.up})
    body = ",".join(f"\n  {line}" for line in lines)
    with replacing(Path(path)) as draft:
        draft.write_text(f'{head[:-1]}, "boxes": [{body}\n]}}\n', encoding="utf-8")


def read_boxes(path: str | Path, up: Axis = "z") -> Boxes:
    """Read what `write_boxes` wrote. Scores default to 1, yaws to 0, and the up axis to `up`."""
    try:
        content = json.loads(Path(path).read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error
    if not isinstance(content, dict) or not isinstance(content.get("boxes"), list):
        raise InputError(f'{path}: not a box file, which has the form {{"boxes": [...]}}')
    if (version := content.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(f"{path} has format {version!r}, but this pcdet3d reads {FORMAT_VERSION}")
    if (up := content.get("up", up)) not in ("x", "y", "z"):
        raise InputError(f'{path}: "up" must be "x", "y" or "z", not {json.dumps(up)}')
    rows = [_row(box, f"{path}, box {n}") for n, box in enumerate(content["boxes"], start=1)]
    table = np.array(rows, dtype=np.float64).reshape(-1, 8)
    classes = [box["class"].strip() for box in content["boxes"]]
    return Boxes(table[:, :3], table[:, 3:6], table[:, 6], classes, table[:, 7], up)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = [key for key, _ in pairs]
    if len(set(keys)) < len(keys):
        raise ValueError(f'"{max(keys, key=keys.count)}" appears twice in one object')
    return {key.lower(): value for key, value in pairs}


def _row(box: Any, place: str) -> list[float]:
    """The centre, size, yaw and score of one box."""

    def require(key: str, is_right: bool, wanted: str) -> None:
        if not is_right:
            found = json.dumps(box[key])[:80] if key in box else "missing"
            raise InputError(f'{place}: "{key}" must be {wanted}, but is {found}')

    if not isinstance(box, dict):
        raise InputError(f'{place}: expected an object with "class", "center" and "size"')
    box = {"yaw": 0, "score": 1} | box
    require("class", isinstance(box.get("class"), str), "a name in quotes")
    for key in ("center", "size"):
        is_triple = isinstance(box.get(key), list) and len(box[key]) == 3
        require(key, is_triple and all(map(_is_number, box[key])), "a list of three numbers")
    require("size", min(box["size"]) >= 0, "0 or more along each axis")
    require("yaw", _is_number(box["yaw"]) and abs(box["yaw"]) < 6.3, "in radians, within one turn")
    require("score", _is_number(box["score"]), "a number")
    return [*box["center"], *box["size"], box["yaw"], box["score"]]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < math.inf
