import json

import numpy as np
import pytest
from laspy.vlrs.known import WktCoordinateSystemVlr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from pcdet3d.data.folder import BoxedScans, LabelledScans
from pcdet3d.errors import InputError
from pcdet3d.io import Scan, write_labelled
from tests.tiny_files import OFFSET, las_of, write_file
from tests.tiny_rooms import tiny_room

CLASSES = {4: "ceiling", 12: "floor", 65: "wall"}
ROOM = tiny_room()
IDS = np.array([4, 12, 65], np.int32)[ROOM.labels]
BOX = {"class": "table", "center": [2, 1, 0.4], "size": [1.6, 0.8, 0.8]}


def prepared(kind, folder, **settings):
    """The arrays of the scan `a`."""
    settings = {"classes": CLASSES if kind is LabelledScans else ["chair", "table"]} | settings
    data = kind(folder, val_rooms="a", cache_dir=folder / ".cache", **settings)
    return data.held_out_rooms[0].arrays


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".laz", ".npy", ".txt", ".csv"])
def test_any_format_and_any_ids(tmp_path, suffix):
    ids = np.where(np.arange(600) % 7, IDS, 0).astype(np.int32)
    write_file(tmp_path / f"a{suffix}", ROOM.points + OFFSET, ROOM.colors, label=ids)
    room = prepared(LabelledScans, tmp_path, ignore_ids=[0])
    assert_array_equal(room["full_labels"], np.where(ids, ROOM.labels, -1))
    assert_allclose(room["points"][room["nearest"]], ROOM.points, atol=0.05)


def test_a_scan_as_cloudcompare_saves_it_in_millimetres_and_y_up(tmp_path):
    x, y, z = np.r_[ROOM.points, [[np.nan] * 3]].T * 1000
    ids = np.r_[np.nan, IDS[1:], 99].astype(np.float32)
    write_file(tmp_path / "a.ply", np.c_[x, z, -y], scalar_Label=ids)
    with pytest.raises(InputError, match=r"a\.ply is .* units high.*--data\.units"):
        prepared(LabelledScans, tmp_path)
    room = prepared(LabelledScans, tmp_path, units="mm", up="y")
    assert_array_equal(room["full_labels"], [-1, *ROOM.labels[1:]])
    assert_allclose(room["points"][room["nearest"]], ROOM.points, atol=0.05)
    assert (room["colors"] == 128).all()


@pytest.mark.parametrize(("unit", "metres"), [("US survey foot", 0.3048), ("metre", 1)])
def test_a_las_file_may_state_its_units(tmp_path, unit, metres):
    las = las_of(ROOM.points / metres, label=IDS)
    las.vlrs.append(
        WktCoordinateSystemVlr(f'PROJCS["a",GEOGCS[UNIT["degree",1]],UNIT["{unit}",1]]')
    )
    las.write(tmp_path / "a.las")
    room = prepared(LabelledScans, tmp_path)
    assert_allclose(room["points"][room["nearest"]], ROOM.points, atol=0.05)


def test_labels_may_be_names(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,z,label\n0,0,0,floor\n1,0,1,wall\n1,1,1,\n")
    assert prepared(LabelledScans, tmp_path)["full_labels"].tolist() == [1, 2, -1]


def test_changed_classes_never_meet_a_stale_cache(tmp_path):
    write_file(tmp_path / "a.ply", ROOM.points, label=IDS)
    for classes, labels in (
        ({4: "a", 12: "b", 65: "a"}, [0, 1, 0]),
        ({4: "a", 12: "b", 65: "b"}, [0, 1, 1]),
    ):
        assert (
            prepared(LabelledScans, tmp_path, classes=classes)["full_labels"][::200].tolist()
            == labels
        )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classes": {4: "a", 12: "b"}}, r"a\.ply: .* does not declare: 65\."),
        ({"label_field": "kind"}, r"a\.ply has no field 'kind'.*label, confidence"),
        ({"classes": {4: "floor", 12: "ceiling", 65: "wall"}}, r"a\.ply: id 4 is ceiling here"),
        ({"ignore_ids": [4]}, "has the id 4, which is ignored"),
        ({"classes": ["floor"]}, "two classes or more"),
    ],
)
def test_faults_in_labels_are_named(tmp_path, settings, message):
    write_labelled(Scan(ROOM.points), tmp_path / "a.ply", IDS, np.ones(600), CLASSES)
    with pytest.raises(InputError, match=message):
        prepared(LabelledScans, tmp_path, **settings)


def test_finding_and_splitting(tmp_path):
    with pytest.raises(InputError, match=r"no scans .*--data\.root"):
        LabelledScans(tmp_path, CLASSES).find_rooms()
    for name in ("a.PLY", "b.1.las", "up/a.ply", "._a.ply", ".trash/c.ply", "a.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    data = LabelledScans(tmp_path, CLASSES)
    assert data.training_names | data.held_out_names == {"a", "b.1", "up/a"}
    assert len(data.held_out_names) == 1
    (tmp_path / "a.las").touch()
    with pytest.raises(InputError, match="have one name"):
        LabelledScans(tmp_path, CLASSES).find_rooms()


def test_boxes_are_turned_with_their_room(tmp_path):
    turn, points = Rotation.from_euler("z", 0.5), ROOM.points * [6, 4, 3]
    write_file(tmp_path / "a.ply", turn.apply(points) + OFFSET)
    box = BOX | {"center": list(turn.apply(BOX["center"]) + OFFSET), "yaw": 0.5}
    boxes = [box, box | {"class": "bin"}, box | {"class": "chair", "yaw": 0.5 + np.pi / 2}]
    (tmp_path / "a.json").write_text(json.dumps({"boxes": boxes}))
    scene = prepared(BoxedScans, tmp_path, ignore_classes=["bin"])
    assert_allclose(scene["points"], points, atol=0.03)
    expected = [[2, 1, 0.4, 1.6, 0.8, 0.8], [2, 1, 0.4, 0.8, 1.6, 0.8]]
    assert_allclose(scene["boxes"], expected, atol=0.03)
    assert scene["labels"].tolist() == [1, 0]


def test_a_room_may_be_empty(tmp_path):
    write_file(tmp_path / "a.ply", ROOM.points)
    (tmp_path / "a.json").write_text('{"boxes": []}')
    assert prepared(BoxedScans, tmp_path)["boxes"].shape == (0, 6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, r"a\.ply has no a\.json"),
        ({"boxes": [BOX | {"class": "bin"}]}, r"a\.json .* does not declare: bin"),
        ({"boxes": [BOX], "up": "y"}, r"a\.json has y up, but data\.up is z"),
        ({"boxes": [BOX, BOX | {"center": [2000, 1000, 400]}]}, r"a\.json, box 2: lies outside"),
    ],
)
def test_faults_in_boxes_are_named(tmp_path, content, message):
    write_file(tmp_path / "a.ply", ROOM.points * [6, 4, 3])
    if content:
        (tmp_path / "a.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        prepared(BoxedScans, tmp_path)
