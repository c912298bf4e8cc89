import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pcdet3d.errors import InputError
from pcdet3d.io import read_scan, table, write_labelled
from tests.tiny_files import tiny_cloud

POINTS, COLORS = tiny_cloud(12)
NORMALS = np.tile([0.6, 0.0, -0.8], (12, 1))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")

    def read(content, suffix=".txt"):
        path = folder / f"a{suffix}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_scan(path)

    return read


def text_of(*parts):
    return "".join(" ".join(f"{v:.12g}" for v in row) + "\n" for row in np.column_stack(parts))


@given(
    separator=st.sampled_from([" ", "   ", "\t", " \t", ",", ", ", ";", "; ", "|"]),
    decimal=st.sampled_from(".,"),
    title=st.sampled_from(["", "Office, second floor", "# scanned 2024-05-01", "12", "Scan 1"]),
    header=st.sampled_from(["", "x y z r g b", "//X Y Z R G B", '"X[m]" Y Z Red Green Blue']),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n", " \n"]),
    start=st.sampled_from(["", "\ufeff", "\n"]),
    trailing=st.booleans(),
    quoted=st.booleans(),
)
def test_files_as_users_save_them(
    read, separator, decimal, title, header, ending, start, trailing, quoted
):
    decimal = "." if "," in separator else decimal
    rows = [line.split() for line in text_of(POINTS, COLORS).replace(".", decimal).splitlines()]
    if quoted and len(separator) == 1 and not ending.startswith(" "):
        rows = [[f'"{cell}"' for cell in row] for row in rows]
    lines = [separator.join(row) + separator * trailing for row in [header.split(), *rows] if row]
    lines.insert(5, separator * 5)
    scan = read(start + ending.join([title, *lines]))
    assert_array_equal(scan.points, POINTS)
    assert_array_equal(scan.colors, COLORS)
    assert not scan.fields


@pytest.mark.parametrize(
    ("parts", "fields"),
    [
        ([COLORS / 255], []),
        ([COLORS, np.arange(12) % 4], ["column_7"]),
        ([COLORS, np.resize([4, 12, 65], 12)], ["column_7"]),
        ([np.linspace(0, 1, 12), COLORS], ["column_4"]),
        ([-np.arange(12), COLORS], ["column_4"]),
        ([NORMALS, COLORS], ["nx", "ny", "nz"]),
        ([COLORS, NORMALS], ["nx", "ny", "nz"]),
    ],
)
def test_colours_are_found_without_a_header(read, parts, fields):
    scan = read(text_of(POINTS, *parts))
    assert_array_equal(scan.colors, COLORS)
    assert list(scan.fields) == fields


def test_normals_are_no_colours(read):
    assert read(text_of(POINTS, np.abs(NORMALS))).colors is None


def test_columns_are_found_by_name(read):
    scan = read('id,Z (m),note,Y (m),X (m)\n007,3,"a, b",2,1\n008,,,,\n009,+6,c,5,4e0\n', ".csv")
    assert_array_equal(scan.points, [[1, 2, 3], [np.nan] * 3, [4, 5, 6]])
    assert scan.fields["id"].tolist() == ["007", "008", "009"]


def test_a_header_in_a_comment(read):
    assert read("# columns: z y x\n3 2 1\n").points.tolist() == [[1, 2, 3]]


def test_a_result_keeps_the_dialect_and_the_text(read, tmp_path):
    scan = read('Name;x;y;z;Zeit\n"Tür; 1.";1,5;2;3,25;1700000000123456789\n', ".csv")
    write_labelled(scan, tmp_path / "b.csv", [4], [0.5], {})
    with (tmp_path / "b.csv").open(encoding="utf-8") as file:
        assert list(csv.reader(file, delimiter=";")) == [
            ["Name", "x", "y", "z", "Zeit", "label", "confidence"],
            ["Tür; 1.", "1,5", "2", "3,25", "1700000000123456789", "4", "0,5"],
        ]


def test_pts_may_hold_several_scans(read):
    assert read("1\n1 2 3 9\n2\n4 5 6 9\n7 8 9 9\n", ".pts").fields["intensity"].tolist() == [9] * 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("\n \n", "holds no points"),
        ("x,y,z\n", "holds no points"),
        ("1 2\n3 4\n", "no line has three numbers"),
        ("1 2 3\n\n4 5 6\n7 8", "line 4 has 2 values, not 3"),
        ("1 2\n3 4 5\n6 7 8\n", "line 1 has 2 values, not 3"),
        ("1 2 oops\n3 4 5\n6 7 8\n", "line 1 has 'oops'"),
        ("1,2,3\n4,5,6\n7,8,", "line 3 lacks a coordinate"),
        ("x,y,z\n#N/A,2,3\n4,5,6\n", "line 2 has '#N/A' for x"),
        ("1,2,3\n#DIV/0!,5,6\n", "line 2 has '#DIV/0!'"),
        ("1 502,5\t2\t3\n", "line 1 has '1 502,5', which may be one number or several"),
        ("1.5;2.5;3.5\n4,5;5;6\n", "line 2 has '4,5'"),
        ("1,234.5 2 3 4\n1,235.5 2 3 4\n", "line 1 has '1,234.5'"),
        ("1,234;987;12\n2,100;1,005;13\n", "1,234 may have a decimal mark or a thousands"),
        ("time,a,b,c\n1,2,3,4\n", "line 1 looks like a header, but names no columns x, y and z"),
        ("id,x,y,z,a\n1,2,3,4\n", "the header names 5 columns, but the rows have 4"),
        ("x,y,z,z\n1,2,3,4\n", "two columns named 'z'"),
        (text_of(np.arange(12), POINTS), "column 1 may be x or the point's number"),
        (text_of(POINTS, COLORS, COLORS[::-1, 0]), "colours may be columns 4 to 6 or 5 to 7"),
        ("1 2 3\n".encode("utf-16"), "UTF-16"),
        (text_of(np.r_[:5, 9:16], POINTS), "column 1 may be x or the point's number"),
        ("x,y,z,room\n1,2,3,Büro\n".encode("cp1252"), "not UTF-8"),
        ("//X Y Z\n9\n1 2 3\n4 5 6\n", "announces 9 points but holds 2"),
    ],
)
def test_faults_and_ambiguities_are_named(read, content, message):
    with pytest.raises(InputError, match=f"a.txt: .*{message}"):
        read(content)


def test_blocks_keep_the_order_and_the_line_numbers(read, monkeypatch):
    monkeypatch.setattr(table, "_BLOCK_CHARACTERS", 500)
    points, _ = tiny_cloud(400)
    intensity = np.r_[np.zeros(399), 0.5]
    scan = read(text_of(points, intensity))
    assert_array_equal(scan.points, points)
    assert_array_equal(scan.fields["column_4"], intensity)
    with pytest.raises(InputError, match="line 402 has 2 values"):
        read("title\n" + text_of(points) + "1 2\n")


def test_a_name_may_look_like_a_comment(read):
    scan = read("name,x,y,z,i\n#1,1,2,3,7\nb,4,5,6,\n# a note\n#3,7,8,9,7\n", ".csv")
    assert scan.fields["name"].tolist() == ["#1", "b", "#3"]


@pytest.mark.parametrize(
    ("header", "units"),
    [("X (ft),Y (ft),Z (ft)", "ft"), ("x[mm],y[mm],z[mm]", "mm"), ("x,y,z", None)],
)
def test_units_in_the_header(read, header, units):
    assert read(f"{header}\n1,2,3\n", ".csv").units == units


def test_long_integers_stay_integers(read, tmp_path):
    write_labelled(
        read("x,y,z,t\n1,2,3,100000000000001\n", ".csv"), tmp_path / "b.csv", [4], [1], {}
    )
    assert ",100000000000001," in (tmp_path / "b.csv").read_text()


def test_a_title_need_not_be_utf_8(read):
    assert read("Büro\nx,y,z\n1,2,3\n".encode("cp1252"), ".csv").points.tolist() == [[1, 2, 3]]
