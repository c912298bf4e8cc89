import numpy as np
import plyfile
import pytest
from numpy.testing import assert_array_equal

from pcdet3d.errors import InputError
from pcdet3d.io import read_scan, write_labelled

TEXT = """ply
format ascii 1.0
comment made in Köln
element vertex 2
property float x
property float y
property float z
property uchar grade
end_header
500000.123 2 3 7
4 5.5 6 8
"""


def read(tmp_path, text):
    (tmp_path / "a.ply").write_bytes(text.encode())
    return read_scan(tmp_path / "a.ply")


def lists(rows, name):
    records = np.empty(len(rows), [(name, object)])
    records[name] = [np.array(row, np.int32) for row in rows]
    return records


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace("\n", " \n\n"),
        TEXT.replace(" 3 7", "\t3   7.0").rstrip(),
    ],
)
def test_text_as_it_is_saved_keeps_all_digits(tmp_path, text):
    scan = read(tmp_path, text)
    assert scan.points.tolist() == [[500000.123, 2, 3], [4, 5.5, 6]]
    assert scan.fields["grade"].tolist() == [7, 8]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("vertex 2", "vertex 3", "announces 3 rows of vertex but holds 2"),
        ("vertex 2", "vertex 1", "announces 1 rows of vertex but holds 2"),
        (" 6 8\n", "", "line 11 has 2 values, not 4"),
        ("5.5", "5,5", "line 11 has '5,5' for y"),
        (" 8\n", " 300\n", "line 11 has '300' for grade, which the header declares as uint8"),
        ("float z", "float w", "has no fields x, y and z, only x, y, w, grade"),
        ("end_header\n", "", "no line 'end_header'"),
    ],
)
def test_faults_are_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"a.ply: .*{message}"):
        read(tmp_path, TEXT.replace(old, new))


@pytest.mark.parametrize("faces", [[[0, 1, 2], [1, 2, 3]], [[0, 1, 2], [0, 1, 2, 3]]])
@pytest.mark.parametrize(
    ("order", "with_views"), [("=", False), ("=", True), ("<", False), ("<", True), (">", False)]
)
def test_a_mesh_stays_a_mesh(tmp_path, faces, order, with_views):
    text = order == "="
    layout = [(axis, "f4") for axis in "xyz"] + [("views", object)] * with_views
    vertices = np.array([(n, n / 2, 1, np.arange(n + 1))[: len(layout)] for n in range(4)], layout)
    tables = {"face": lists(faces, "vertex_indices"), "vertex": vertices}
    elements = [plyfile.PlyElement.describe(data, name) for name, data in tables.items()]
    plyfile.PlyData(elements[::-1] if with_views else elements, text, order, ["note"]).write(
        tmp_path / "a.ply"
    )
    write_labelled(read_scan(tmp_path / "a.ply"), tmp_path / "b.ply", [3, 2, 1, 0], [1] * 4, {})
    result = plyfile.PlyData.read(tmp_path / "b.ply")
    assert [face.tolist() for face in result["face"]["vertex_indices"]] == faces
    assert (result["vertex"]["label"].tolist(), result.comments) == ([3, 2, 1, 0], ["note"])
    for name in vertices.dtype.names:
        assert_array_equal(result["vertex"][name][-1], vertices[name][-1])

    (tmp_path / "b.ply").write_bytes((tmp_path / "b.ply").read_bytes()[:-5])
    with pytest.raises(InputError, match="face"):
        read_scan(tmp_path / "b.ply")
