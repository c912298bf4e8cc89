import pickle
import shutil

import numpy as np
import plyfile
import pytest
import torch

from pcdet3d.data.s3dis import find_rooms
from pcdet3d.errors import InputError, InputWarning
from tests.tiny_rooms import tiny_room, write_annotations

ROOM = tiny_room()


def write_raw(root, room):
    write_annotations(root / "Area_1/office_1", room)


def write_pointnet(root, room):
    np.save(root / "Area_1_office_1.npy", np.column_stack(room))


def write_randlanet(root, room):
    columns = [*room.points.astype("f4").T, *room.colors.T, room.labels.astype("u1")]
    vertices = np.rec.fromarrays(columns, names="x,y,z,red,green,blue,class")
    root.mkdir(exist_ok=True)
    plyfile.PlyData([plyfile.PlyElement.describe(vertices, "vertex")]).write(
        root / "Area_1_office_1.ply"
    )


def write_pointcept(root, room):
    (folder := root / "Area_1/office_1").mkdir(parents=True)
    np.save(folder / "coord.npy", room.points.astype("f4"))
    np.save(folder / "color.npy", room.colors)
    np.save(folder / "segment.npy", room.labels.astype("i2")[:, None])


def write_pointcept_pth(root, room):
    (root / "Area_1").mkdir()
    stored = {"coord": room.points, "color": room.colors, "semantic_gt": room.labels[:, None]}
    torch.save(stored, root / "Area_1/office_1.pth")


PREPARED = [write_pointnet, write_randlanet, write_pointcept, write_pointcept_pth]


def read_only_room(root):
    (source,) = find_rooms(root, 0.04)
    assert source.name == "Area_1/office_1"
    return source.read()


def assert_is_the_room(room):
    for found, expected in zip(room, ROOM, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("write", [write_raw, *PREPARED])
@pytest.mark.parametrize("subfolder", ["", "Stanford3dDataset_v1.2 [copy]"])
def test_every_form_gives_the_same_room(tmp_path, write, subfolder):
    (tmp_path / subfolder).mkdir(exist_ok=True)
    write(tmp_path / subfolder, ROOM)
    assert_is_the_room(read_only_room(tmp_path))


@pytest.mark.parametrize("write", PREPARED)
def test_an_undeclared_label_names_the_file(tmp_path, write):
    write(tmp_path, ROOM._replace(labels=ROOM.labels + 11))
    with pytest.raises(InputError, match=r"office_1.*: label 13 is none of the classes"):
        read_only_room(tmp_path)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.zeros((5, 6)), "expected rows of"),
        (np.zeros((0, 7)), "N above 0"),
        (np.array([[np.nan, 0, 0, 0, 0, 0, 0]]), "not finite"),
        (np.array([[0, 0, 0, 65535, 0, 0, 0]]), "colours run from 0 to 65535"),
    ],
)
def test_impossible_values_name_the_file(tmp_path, table, message):
    np.save(tmp_path / "Area_1_office_1.npy", table)
    with pytest.raises(InputError, match=f"Area_1_office_1.npy: .*{message}"):
        read_only_room(tmp_path)


def test_a_truncated_ply_is_named(tmp_path):
    write_randlanet(tmp_path, ROOM)
    path = tmp_path / "Area_1_office_1.ply"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"office_1\.ply: not a readable PLY"):
        read_only_room(tmp_path)


def test_stray_files_are_passed_over(tmp_path):
    write_raw(tmp_path, ROOM)
    annotations = tmp_path / "Area_1/office_1/Annotations"
    shutil.copy(annotations / "wall_1.txt", annotations / "wall_1 (1).txt")
    (annotations / "floor_1.txt").rename(annotations / "Floor_1 (1).TXT")  # the only copy
    (annotations / "ceiling_1.txt").rename(annotations / "Ceiling_1.txt")
    for folder in (annotations, *annotations.parents[:3]):
        for name in (".DS_Store", "Icon\r", "._wall_1.txt", "Thumbs.db"):
            (folder / name).write_bytes(b"\x00\x05\x16")
    (tmp_path / "Area_1/Area_1_alignmentAngle.txt").write_text("## angles\n##\noffice_1 90\n")
    (tmp_path / "Area_1/office_1/office_1.txt").write_text("1 2 3 4 5 6\n")
    assert_is_the_room(read_only_room(tmp_path))


def test_stairs_and_unknown_names_are_clutter(tmp_path):
    (annotations := tmp_path / "Area_1/office_1/Annotations").mkdir(parents=True)
    for name in ("stairs_1", "lamp_1", "table_12"):
        (annotations / f"{name}.txt").write_text("1 2 3 4 5 6\n")
    with pytest.warns(InputWarning, match="'lamp' is no S3DIS class") as caught:
        assert read_only_room(tmp_path).labels.tolist() == [12, 12, 7]
    assert len(caught) == 1


def test_a_half_unpacked_room_is_not_skipped(tmp_path):
    write_raw(tmp_path, ROOM)
    (tmp_path / "Area_1/office_2/Annotations").mkdir(parents=True)
    with pytest.raises(InputError, match="office_2: this room has no Annotations"):
        find_rooms(tmp_path, 0.04)


def test_two_releases_side_by_side_need_a_choice(tmp_path):
    write_raw(tmp_path / "v1.2", ROOM)
    write_raw(tmp_path / "v1.2_Aligned", ROOM)
    with pytest.raises(InputError, match=r"more than once \(v1.2 and v1.2_Aligned\)"):
        find_rooms(tmp_path, 0.04)


def test_randlanet_grid_rooms(tmp_path, caplog):
    folder = tmp_path / "input_0.040"
    write_randlanet(folder, ROOM._replace(colors=(ROOM.colors / 255).astype("f4")))
    room = read_only_room(tmp_path)
    assert "can only be scored on its grid" in caplog.text
    np.testing.assert_array_equal(room.colors, ROOM.colors)
    np.testing.assert_array_equal(room.full_labels, ROOM.labels)

    projection = [np.array([0, 0, 599], dtype="i4"), np.array([0, 5, 2], dtype="u1")]
    (folder / "Area_1_office_1_proj.pkl").write_bytes(pickle.dumps(projection))
    room = read_only_room(folder)
    assert (room.nearest.tolist(), room.full_labels.tolist()) == ([0, 0, 599], [0, 5, 2])

    with pytest.raises(InputError, match=r"not of data\.cell_size 0\.06"):
        find_rooms(tmp_path, 0.06)
    write_randlanet(tmp_path / "original_ply", ROOM)
    assert_is_the_room(read_only_room(tmp_path))


def test_real_rooms_are_read_whole(samples):
    sources = {source.name: source for source in find_rooms(samples / "s3dis", 0.04)}
    assert len(sources) == 32
    held_out = [source for name, source in sources.items() if name[:-1] == "Area_6/office_3"]
    labels = np.concatenate([source.read().labels for source in held_out])
    assert len(labels) == 480_751
    assert set(range(13)) - set(labels.tolist()) == {9}
