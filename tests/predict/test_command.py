import json
import subprocess
import sys
from argparse import Namespace

import laspy
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from plyfile import PlyData, PlyElement

from pcdet3d import io
from pcdet3d.cli import main
from pcdet3d.data.scannet_readers import CLASSES
from pcdet3d.inference import Predictor
from tests.golden import official_weights
from tests.tiny_checkpoints import detection_checkpoint, segmentation_checkpoint, tiny_scan

POINTS, COLORS = tiny_scan()
TABLE = np.hstack([POINTS, COLORS])


def write_ply(path, kind="f8", text=False):
    columns = [*POINTS.astype(kind).T, *COLORS.T]
    vertices = np.rec.fromarrays(columns, names="x,y,z,red,green,blue")
    PlyData([PlyElement.describe(vertices, "vertex")], text=text).write(path)


def write_las(path):
    header = laspy.LasHeader(point_format=2)
    header.scales, header.offsets = [0.001] * 3, [500_000, 4_500_000, 100]
    las = laspy.LasData(header)
    las.x, las.y, las.z = (POINTS + header.offsets).T
    las.red, las.green, las.blue = 257 * COLORS.astype("u2").T
    las.write(path)


def write_pcd(path):
    header = "VERSION 0.7\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F U\nCOUNT 1 1 1 1\n"
    header += f"WIDTH {len(POINTS)}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {len(POINTS)}\n"
    table = np.column_stack([POINTS, COLORS @ [1 << 16, 1 << 8, 1]])
    np.savetxt(path, table, "%.3f %.3f %.3f %d", header=header + "DATA ascii", comments="")


def write_e57(path):
    import pye57

    names = ["cartesianX", "cartesianY", "cartesianZ", "colorRed", "colorGreen", "colorBlue"]
    with pye57.E57(str(path), "w") as file:
        file.write_scan_raw(dict(zip(names, [*POINTS.T.copy(), *COLORS.T.copy()], strict=True)))


def text_writer(separator, header=""):
    row = separator.join(["%.3f"] * 3 + ["%d"] * 3)
    return lambda path: np.savetxt(path, TABLE, row, header=header, comments="")


WRITERS = {
    "double.ply": write_ply,
    "float.ply": lambda path: write_ply(path, "f4"),
    "ascii.ply": lambda path: write_ply(path, text=True),
    "pcd.pcd": write_pcd,
    "las.las": write_las,
    "laz.laz": write_las,
    "e57.e57": write_e57,
    "npy.npy": lambda path: np.save(path, TABLE),
    "xyz.xyz": text_writer(" "),
    "txt.txt": text_writer("\t"),
    "pts.pts": text_writer(" ", str(len(POINTS))),
    "csv.csv": text_writer(",", "X,Y,Z,R,G,B"),
}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return segmentation_checkpoint(tmp_path_factory.mktemp("run") / "last.ckpt")


@pytest.fixture(scope="module")
def expected(checkpoint):
    return Predictor(checkpoint)(POINTS, COLORS)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def predict(*args):
    return main(["predict", *map(str, args)])


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("name", WRITERS)
def test_the_same_points_in_every_format_give_the_same_labels(checkpoint, expected, folder, name):
    scan = folder / name
    WRITERS[name](scan)
    assert predict(checkpoint, name, "--out", "out") == 0
    result = folder / "out" / (scan.stem + io.labelled_suffix(scan))
    labelled = io.read_scan(result)
    assert_array_equal(labelled.points, io.read_scan(scan).points)
    assert_array_equal(labelled.fields["label"], expected.labels)
    assert_allclose(labelled.fields["confidence"], expected.confidence, atol=1e-3)
    assert result.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_boxes_come_in_the_declared_frame(folder):
    checkpoint = detection_checkpoint(folder / "last.ckpt")
    np.save("room.npy", np.hstack([1000 * POINTS[:, [0, 2, 1]] * [1, 1, -1], COLORS]))
    assert predict(checkpoint, "room.npy", "--out=out", "--units=mm", "--up=y", "--device=cpu") == 0
    assert names(folder / "out") == ["room.json", "room.png"]
    boxes = json.loads((folder / "out/room.json").read_text())["boxes"]
    found = Predictor(checkpoint, "cpu")(POINTS, COLORS)
    centers = 1000 * found.centers[:, [0, 2, 1]] * [1, 1, -1]
    assert_allclose([box["center"] for box in boxes], centers, atol=1e-3)
    assert [box["class"] for box in boxes] == found.classes


def test_an_official_3detr_checkpoint(samples, folder):
    arguments = Namespace(preenc_npoints=256, nqueries=32, enc_nhead=4, dec_nhead=4)
    torch.save({"model": official_weights(samples, "3detr_m"), "args": arguments}, "3detr.pth")
    assert predict("3detr.pth", samples / "formats/input_pc_scannet.ply", "--out", "out") == 0
    assert set() < set(io.read_boxes("out/input_pc_scannet.json").classes) <= set(CLASSES)


@pytest.mark.parametrize("bad", ["cut.ply", "missing.ply", "tall.npy", "nan.npy"])
def test_one_unusable_file_among_three(checkpoint, folder, capsys, bad):
    for name in ("a.ply", "b.ply"):
        write_ply(name)
    (folder / "cut.ply").write_bytes((folder / "a.ply").read_bytes()[:2000])
    np.save("tall.npy", 1000 * POINTS)
    np.save("nan.npy", np.nan * POINTS)
    assert predict(checkpoint, "a.ply", bad, "b.ply", "--out", "out") == 1
    assert names(folder / "out") == ["a.ply", "a.png", "b.ply", "b.png"]
    assert f"error: {bad}" in capsys.readouterr().err


def test_an_input_is_never_replaced(checkpoint, folder, capsys):
    write_ply("a.ply")
    before = (folder / "a.ply").read_bytes()
    assert predict(checkpoint, "a.ply", "--out", folder, "--overwrite") == 1
    assert "would replace" in capsys.readouterr().err
    assert (folder / "a.ply").read_bytes() == before


def test_an_earlier_result_is_replaced_only_on_request(checkpoint, folder, capsys):
    write_ply("a.ply")
    (folder / "out").mkdir()
    (folder / "out/a.ply").write_text("earlier")
    assert predict(checkpoint, "a.ply", "--out", "out") == 1
    assert "out/a.ply exists" in capsys.readouterr().err
    assert (folder / "out/a.ply").read_text() == "earlier"
    assert predict(checkpoint, "a.ply", "--out", "out", "--overwrite") == 0
    assert "label" in io.read_scan("out/a.ply").fields


@pytest.mark.parametrize(
    ("first", "message"), [("no.ckpt", "no.ckpt"), ("a.ply", "a.ply: damaged")]
)
def test_an_unusable_checkpoint(folder, capsys, first, message):
    write_ply("a.ply")
    assert predict(first, "a.ply", "--out", "out") == 1
    assert message in capsys.readouterr().err
    assert names(folder) == ["a.ply"]


def imported_by(*args):
    command = [sys.executable, "-X", "importtime", "-m", "pcdet3d", "predict", *map(str, args)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    modules = {line.split("|")[-1].strip() for line in lines}
    assert "pcdet3d.predict.command" in modules
    return modules


def test_only_what_is_needed_is_imported(checkpoint):
    write_ply("a.ply")
    assert not imported_by("--help") & {"torch", "numpy"}
    heavy = {"lightning", "torchmetrics", "open3d", "matplotlib", "torch._dynamo"}
    assert not imported_by(checkpoint, "a.ply", "--out", "out") & heavy
