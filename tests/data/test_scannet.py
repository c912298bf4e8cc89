import numpy as np
import pytest

from pcdet3d.data.detection import ScanNet
from pcdet3d.data.scannet import find_scans, official_split
from pcdet3d.data.scannet_readers import CLASSES
from pcdet3d.errors import InputError
from tests.tiny_scans import BOXES, aligned_points, write_raw, write_votenet

NAME = "scene0001_00"


def test_the_raw_sample_gives_its_27_known_boxes(samples):
    root = samples / "scannet"
    raw, prepared = (find_scans(at)[0] for at in (root, root / "scannet_train_detection_data"))
    assert (raw.files[0].suffix, prepared.files[0].suffix) == (".ply", ".npy")
    raw, prepared = raw.read(), prepared.read()
    assert len(raw.boxes) == 27
    np.testing.assert_array_equal(raw.boxes, prepared.boxes)
    np.testing.assert_array_equal(raw.labels, prepared.labels)
    vertices = {row.tobytes() for row in np.hstack(raw[:2])}
    assert all(row.tobytes() in vertices for row in np.hstack(prepared[:2]))


@pytest.mark.parametrize("write", [write_raw, write_votenet])
@pytest.mark.parametrize("inner", [False, True])
def test_both_forms_give_the_same_scene(tmp_path, write, inner):
    write(tmp_path, NAME)
    root = next(path for path in tmp_path.iterdir() if path.is_dir()) if inner else tmp_path
    (source,) = find_scans(root)
    scene = source.read()
    assert source.name == NAME
    assert scene.points == pytest.approx(aligned_points(), abs=1e-6)
    assert scene.colors[-1].tolist() == [149] * 3
    assert scene.boxes == pytest.approx(BOXES[:, :6], abs=1e-6)
    assert [CLASSES[label] for label in scene.labels] == ["chair", "sofa"]


def test_text_files_saved_on_windows(tmp_path):
    write_raw(tmp_path, NAME)
    (tmp_path / "scannetv2_val.txt").write_text(f"{NAME}\n\n")
    for file in tmp_path.rglob("*.*"):
        if file.suffix != ".ply":
            file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert len(find_scans(tmp_path)[0].read().boxes) == 2
    assert official_split(tmp_path, "val", [NAME]) == {NAME}


@pytest.mark.parametrize(
    ("pattern", "old", "new", "message"),
    [
        ("*.tsv", b"raw_category", b"name", "label table of ScanNet v1"),
        ("*.tsv", b"nyu40id", b"number", "not ScanNet's label table"),
        ("*.aggregation.json", b".v2", b".v1", "annotation of ScanNet v1"),
        ("*.aggregation.json", b"stool", b"stol", "lacks 'stol'.* ScanNet v1"),
        ("*.aggregation.json", b"]}]}", b"", "damaged"),
        ("*_00.txt", b"axisAlignment", b"other", "no axisAlignment, as in ScanNet v1"),
        ("*_00.txt", b" 0 1\n", b"\n", "damaged"),
        ("*.segs.json", b"[0, ", b"[", "299 vertices, but .* has 300"),
        ("*.ply", b"vertex 300", b"vertex 400", "not a readable PLY"),
    ],
)
def test_a_faulty_raw_file_is_named_with_the_cause(tmp_path, pattern, old, new, message):
    write_raw(tmp_path, NAME)
    (file,) = tmp_path.rglob(pattern)
    file.write_bytes(file.read_bytes().replace(old, new))
    with pytest.raises(InputError, match=f"{file.name}: .*{message}"):
        find_scans(tmp_path)[0].read()


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        (BOXES[:, :6], "found shape"),
        (BOXES - [0, 0, 0, 0, 0, 0, 3], "2 is the NYU40 id of none"),
        (-BOXES, "negative size"),
    ],
)
def test_faulty_prepared_boxes(tmp_path, boxes, message):
    write_votenet(tmp_path, NAME, boxes=boxes)
    with pytest.raises(InputError, match=f"{NAME}_bbox.npy: .*{message}"):
        find_scans(tmp_path)[0].read()


def test_the_label_table_is_that_of_v1_or_absent(tmp_path):
    write_raw(tmp_path, NAME)
    old = next(tmp_path.glob("*.tsv")).rename(tmp_path / "scannet-labels.combined.tsv")
    with pytest.raises(InputError, match="label table of ScanNet v1"):
        find_scans(tmp_path)
    old.unlink()
    with pytest.raises(InputError, match=r"no scannetv2-labels\.combined\.tsv"):
        find_scans(tmp_path)


def test_incomplete_scans_are_counted_and_named(tmp_path, caplog):
    (write_raw(tmp_path, NAME) / f"{NAME}.txt").unlink()
    with pytest.raises(InputError, match=f"1 scans .* lack a file: {NAME}.txt"):
        find_scans(tmp_path)
    write_raw(tmp_path, "scene0002_00")
    (write_votenet(tmp_path, "scene0003_00") / "scene0003_00_bbox.npy").unlink()
    assert [source.name for source in find_scans(tmp_path)] == ["scene0002_00"]
    assert f"2 scans in {tmp_path} lack a file: {NAME}.txt, scene0003_00_bbox.npy" in caplog.text


def test_scans_missing_from_a_split_are_counted_and_named(samples, caplog):
    root = samples / "scannet"
    present = [source.name for source in find_scans(root)]
    assert official_split(root, "train", present) == set(present)
    assert "1184 of the 1201 scans of scannetv2_train.txt are missing" in caplog.text
    assert ": scene0008_00, scene0009_00, " in caplog.text
    with pytest.raises(InputError, match=r"none of the 312 scans .*--data\.val_rooms"):
        official_split(root, "val", present)


def test_no_scans_and_no_lists(tmp_path):
    with pytest.raises(InputError, match=r"(?s)no ScanNet scans in .*--data\.root.*lodnet_demo"):
        find_scans(tmp_path / "absent")
    with pytest.raises(InputError, match=r"no scannetv2_val\.txt .*--data\.val_rooms"):
        official_split(tmp_path, "val", [NAME])


def test_rescans_of_a_held_out_room_are_named(samples, caplog):
    assert "scene0000_01" in ScanNet(samples / "scannet", val_rooms="scene0000_00").training_names
    assert "held-out rooms: scene0000_01, scene0000_02" in caplog.text
