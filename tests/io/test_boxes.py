import json

import numpy as np
import pytest

from pcdet3d.errors import InputError
from pcdet3d.io import Boxes, read_boxes, write_boxes

BOX = {"class": "Tür", "score": 0.5, "center": [4500000.001, 2, 3], "size": [1, 2, 3], "yaw": 0.25}
FORMAT_1 = {"format_version": 1, "scan": "a.ply", "up": "y", "boxes": [BOX, BOX]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_format_1_is_read_and_written(tmp_path, encoding):
    (tmp_path / "a.json").write_text(json.dumps(FORMAT_1, ensure_ascii=False), encoding)
    write_boxes(tmp_path / "b.json", read_boxes(tmp_path / "a.json"), "a.ply")
    assert json.loads((tmp_path / "b.json").read_bytes()) == FORMAT_1


def test_a_file_without_boxes(tmp_path):
    empty = Boxes(np.empty((0, 3)), np.empty((0, 3)), np.empty(0), [], np.empty(0))
    write_boxes(tmp_path / "a.json", empty, "a.ply")
    assert read_boxes(tmp_path / "a.json").centers.shape == (0, 3)


def test_a_file_written_by_hand_needs_little(tmp_path):
    box = {key: BOX[key] for key in ("class", "center", "size")}
    (tmp_path / "a.json").write_text(json.dumps({"boxes": [box]}))
    boxes = read_boxes(tmp_path / "a.json", up="x")
    assert (boxes.yaws.tolist(), boxes.scores.tolist(), boxes.up) == ([0], [1], "x")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not valid JSON"),
        (json.dumps(FORMAT_1)[:-9], "not valid JSON"),
        ('{"boxes": [], "boxes": []}', '"boxes" appears twice'),
        ([BOX], "not a box file"),
        (FORMAT_1 | {"format_version": 2}, "has format 2"),
        (FORMAT_1 | {"up": "w"}, '"up" must be'),
        ({"boxes": [BOX, BOX | {"size": [1, 2]}]}, 'box 2: "size" must be a list of three'),
        ({"boxes": [BOX | {"size": [1, 2, -1]}]}, '"size" must be 0 or more'),
        ({"boxes": [BOX | {"center": [1, 2, np.nan]}]}, '"center" must be'),
        ({"boxes": [BOX | {"yaw": 90}]}, '"yaw" must be in radians'),
        ({"boxes": [{"label": "door"}]}, '"class" must be a name in quotes, but is missing'),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    (tmp_path / "a.json").write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(InputError, match=f"a.json.*{message}"):
        read_boxes(tmp_path / "a.json")
