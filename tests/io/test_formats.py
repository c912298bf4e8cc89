import subprocess
import sys

import laspy
import numpy as np
import plyfile
import pye57
import pypcd4
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pcdet3d.errors import InputError
from pcdet3d.io import Scan, byte_colors, labelled_suffix, read_scan, write_labelled
from tests.tiny_files import SUFFIXES, las_of, tiny_cloud, write_file

POINTS, COLORS = tiny_cloud()
LABELS = np.resize([4, 12, 65, -1], len(POINTS))
CONFIDENCE = np.linspace(0, 1, len(POINTS), dtype=np.float32)
CLASSES = {4: "floor", 12: 'Tür "links"\nend_header', 65: "wall"}
WITH_FIELDS = (".ply", ".pcd", ".las", ".laz", ".npy", ".txt", ".csv")


def labelled(path, suffix=None):
    result = path.with_name(f"{path.stem}_result{suffix or labelled_suffix(path)}")
    write_labelled(read_scan(path), result, LABELS, CONFIDENCE, CLASSES)
    return result


@pytest.mark.parametrize("colors", [COLORS, None], ids=["coloured", "plain"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_gives_the_same_points_before_and_after_labelling(tmp_path, suffix, colors):
    path = write_file(tmp_path / f"a{suffix}", POINTS, colors)
    scan, result = read_scan(path), read_scan(labelled(path))
    assert_allclose(scan.points, POINTS, rtol=0, atol=1e-6)
    assert_array_equal(result.points, scan.points)
    for found in (scan.colors, result.colors):
        assert_array_equal(found, colors)
    assert_array_equal(result.fields["label"], LABELS)
    assert_array_equal(result.fields["confidence"].astype(np.float32), CONFIDENCE)
    has_room = labelled_suffix(path) in (".ply", ".las", ".laz")
    assert result.class_names == (CLASSES if has_room else None)


@pytest.mark.parametrize("suffix", WITH_FIELDS)
def test_earlier_labels_and_other_fields_are_kept(tmp_path, suffix):
    own = {"label": np.arange(300, dtype=np.uint16), "time": np.arange(300) / 8}
    twice = labelled(labelled(write_file(tmp_path / f"a{suffix}", POINTS, COLORS, **own)))
    fields = read_scan(twice).fields
    assert_array_equal(fields["label_original"], own["label"])
    assert_array_equal(fields["time"], own["time"])
    assert_array_equal(fields["label_original_2"], LABELS)
    assert "confidence_original" in fields
    if suffix in (".ply", ".las"):
        assert b'label_original_2 65 "wall"' in twice.read_bytes()


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".npy", ".txt", ".csv"])
def test_arrays_are_written_with_their_nan_rows(tmp_path, suffix):
    points = np.where(LABELS[:, None] < 0, np.nan, POINTS)
    write_labelled(Scan(points, COLORS), tmp_path / f"a{suffix}", LABELS, CONFIDENCE, CLASSES)
    result = read_scan(tmp_path / f"a{suffix}")
    assert_array_equal(result.points, points)
    assert_array_equal(result.colors, COLORS)


@pytest.mark.parametrize("share", [0, 0.004, 0.03, 0.5, 0.97])
@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las", ".laz", ".e57", ".npy", ".pts"])
def test_cut_off_files_are_refused(tmp_path, suffix, share):
    path = write_file(tmp_path / f"a{suffix}", POINTS, COLORS)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"a{suffix}: "):
        read_scan(path)


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".bin", ".docx"])
def test_other_content_and_missing_files_are_refused(tmp_path, suffix):
    with pytest.raises(InputError, match=f"a{suffix}: No such file"):
        read_scan(tmp_path / f"a{suffix}")
    (tmp_path / f"a{suffix}").write_bytes(np.random.default_rng(0).bytes(4096))
    with pytest.raises(InputError, match=f"a{suffix}: "):
        read_scan(tmp_path / f"a{suffix}")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = write_file(tmp_path / "a.las", POINTS)
    before = path.read_bytes()
    with pytest.raises(InputError, match=r"a\.las: only a scan from a LAS file"):
        write_labelled(Scan(POINTS), path, LABELS, CONFIDENCE, CLASSES)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


@pytest.mark.parametrize("factor", [1 / 255, 1, 1.0, 256, 257, 257.0])
def test_colours_of_any_depth(factor):
    assert_array_equal(byte_colors(COLORS.astype(int) * factor), COLORS)


def test_colours_out_of_range():
    with pytest.raises(InputError, match="colours run from -1 to 254"):
        byte_colors(COLORS - 1.0)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_las_keeps_its_records(tmp_path, suffix):
    las = las_of(POINTS, COLORS)
    las.add_extra_dim(laspy.ExtraBytesParams("echo", "3i2", scales=[0.1] * 3, offsets=[5] * 3))
    las.echo, las.classification = COLORS / 10, COLORS[:, 0]
    las.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('PROJCS["UTM 33N"]'))
    las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("scanner", 7, "notes", b"kept")])
    las.write(tmp_path / f"a{suffix}")
    result = laspy.read(labelled(tmp_path / f"a{suffix}"))
    for name in las.point_format.dimension_names:
        assert_array_equal(result[name], las[name])
    assert_array_equal(result.xyz, las.xyz)
    assert_array_equal(result.label, LABELS)
    assert result.vlrs.get("WktCoordinateSystemVlr")[0].string == 'PROJCS["UTM 33N"]'
    assert result.evlrs[0].record_data == b"kept"
    assert result.header.are_points_compressed == (suffix == ".laz")


def test_pcd_keeps_its_grid_padding_and_arrays(tmp_path):
    header = "VERSION .7\nFIELDS x y z _ pair\nSIZE 4 4 4 1 2\nTYPE F F F U I\nCOUNT 1 1 1 4 2\n"
    header += "WIDTH 100\nHEIGHT 3\nVIEWPOINT 1 2 3 1 0 0 0\nPOINTS 300\nDATA ascii\n"
    (tmp_path / "a.pcd").write_text(header + "1 2 nan 0 0 0 0 -5 6 \n" * 300)
    assert len(read_scan(tmp_path / "a.pcd").fields) == 2
    result = pypcd4.PointCloud.from_path(labelled(tmp_path / "a.pcd"))
    assert (result.metadata.height, result.metadata.viewpoint[:3]) == (3, (1, 2, 3))
    assert result.metadata.count == (1, 1, 1, 4, 2, 1, 1)
    assert result.pc_data[0].tolist()[-4:] == (-5, 6, 4, 0)


def test_e57_scans_are_joined_by_their_poses(tmp_path):
    local = {f"cartesian{a}": np.array([v, 0.0]) for a, v in zip("XYZ", (1, 2, 3), strict=True)}
    with pye57.E57(str(tmp_path / "a.e57"), "w") as file:
        file.write_scan_raw(local | {"cartesianInvalidState": np.array([0, 2], np.int8)})
        quarter_turn = np.sqrt([0.5, 0, 0, 0.5])
        file.write_scan_raw(local, rotation=quarter_turn, translation=np.array([10.0, 0, 0]))
    scan = read_scan(tmp_path / "a.e57")
    assert_allclose(scan.points, [[1, 2, 3], [np.nan] * 3, [8, 1, 3], [10, 0, 0]], atol=1e-9)
    assert scan.fields["scan_index"].tolist() == [0, 0, 1, 1]


def test_a_transposed_array_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", POINTS.T)
    with pytest.raises(InputError, match=r"row for each point.*\(3, 300\)"):
        read_scan(tmp_path / "a.npy")


def test_no_format_needs_open3d(tmp_path):
    paths = [write_file(tmp_path / f"a{suffix}", POINTS, COLORS) for suffix in SUFFIXES]
    code = "import sys; sys.modules['open3d'] = None; from pcdet3d.io import read_scan\n"
    code += "assert not {'laspy', 'pyarrow', 'pye57', 'pypcd4'} & set(sys.modules)\n"
    code += "assert all(len(read_scan(path).points) == 300 for path in sys.argv[1:])"
    subprocess.run([sys.executable, "-c", code, *paths], check=True)


def independently(path):
    """Points and colours, by other means than the package's wherever there are any."""
    if path.suffix == ".ply":
        data = plyfile.PlyData.read(path)["vertex"].data
        colors = (
            np.c_[data["red"], data["green"], data["blue"]] if "red" in data.dtype.names else None
        )
        return np.c_[data["x"], data["y"], data["z"]], colors
    if path.suffix == ".pcd":
        cloud = pytest.importorskip("open3d", exc_type=ImportError).io.read_point_cloud(str(path))
        colors = np.rint(255 * np.asarray(cloud.colors)) if cloud.has_colors() else None
        return np.asarray(cloud.points), colors
    if path.suffix in (".las", ".laz"):
        las = laspy.read(path)
        return las.xyz, np.c_[las.red, las.green, las.blue] // (256 if "1_4" in path.name else 1)
    if path.suffix == ".e57":
        data = pye57.E57(str(path)).read_scan(0)
        return np.column_stack([data[f"cartesian{axis}"] for axis in "XYZ"]), None
    if path.suffix == ".bin":
        return np.fromfile(path, "<f4").reshape(-1, 4)[:, :3], None
    table = np.loadtxt(path, skiprows=int(path.suffix == ".pts"))
    return table[:, :3], table[:, 4:] if path.suffix == ".pts" else None


REAL = {
    "Firstdata.xyz": 9068,
    "autzen.pts": 10,
    "autzen_trim.laz": 110_000,
    "bunnyInt32.e57": 30_571,
    "exemplary.ply": 86_357,
    "input_pc_scannet.ply": 40_000,
    "kitti_004747.bin": 123_488,
    "lamppost.pcd": 1771,
    "office1.pcd": 307_200,
    "platonic_shelf_ascii.ply": 50,
    "platonic_shelf_big_endian.ply": 50,
    "ransac_result.ply": 5254,
    "room_scan1.pcd": 112_586,
    "simple.las": 1065,
    "simple1_4.las": 22_600,
}


@pytest.mark.parametrize(("name", "size"), REAL.items())
def test_real_files(samples, tmp_path, name, size):
    path, result = samples / "formats" / name, tmp_path / f"a{labelled_suffix(name)}"
    scan, (points, colors) = read_scan(path), independently(path)
    assert scan.points.shape == (size, 3)
    assert scan.units == "ft" or name != "autzen_trim.laz"
    # Open3D keeps more digits of a text than its declared float32 has.
    assert_allclose(scan.points, points, rtol=1e-7 if name == "lamppost.pcd" else 0)
    assert_array_equal(scan.colors, colors)
    write_labelled(scan, result, np.zeros(size), np.ones(size), {0: "floor"})
    assert_array_equal(independently(result)[0], scan.points)
    for field, values in scan.fields.items():
        assert_array_equal(read_scan(result).fields[field], values)
