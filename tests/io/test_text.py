import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet3d.errors import InputError, InputWarning
from pcdet3d.io import read_table

COLUMNS = ("x", "y", "z", "r", "g", "b")
CLEAN = b"1.5 -9.160 3 185 187 90\n4 5 6 103.000000 0 255\n7 8 9 1 2 3\n"
TABLE = [[1.5, -9.16, 3, 185, 187, 90], [4, 5, 6, 103, 0, 255], [7, 8, 9, 1, 2, 3]]


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "wall_1.txt").write_bytes(content)
        return read_table(tmp_path / "wall_1.txt", COLUMNS).tolist()

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b"\n", b"  \n\n \n"),
        CLEAN.replace(b" ", b"\t"),
    ],
)
def test_ways_of_saving_read_alike(read, content):
    assert read(content) == TABLE


def test_one_line_is_still_a_table(read):
    assert read(b"7 8 9 1 2 3") == TABLE[2:]


@pytest.mark.parametrize("byte", [b"\x00", b"\x10", b"\x1c", b"\xff"])
def test_a_stray_byte_for_a_space_is_repaired(read, tmp_path, byte):
    damaged = b"\n" + CLEAN.replace(b"185 187", b"185" + byte + b"187")
    with pytest.warns(InputWarning, match=r"wall_1.txt, line 2: .* read as a space"):
        assert read(damaged) == TABLE
    assert (tmp_path / "wall_1.txt").read_bytes() == damaged


@pytest.mark.parametrize(
    "value", [b"103.0\x100000", b"103.0\xef\xbf\xbd0000", b"\x1603.000000", b"10\x11"]
)
def test_a_stray_byte_for_a_digit_never_becomes_another_value(read, value):
    with pytest.warns(InputWarning, match=r"wall_1.txt, line 2: .* left out"):
        assert read(CLEAN.replace(b"103.000000", value)) == [TABLE[0], TABLE[2]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no points"),
        (CLEAN[:-5], "line 3: expected the numbers 'x y z r g b'"),
        (CLEAN + b"\x00" * 50, "line 4"),
        (CLEAN.replace(b"4 5", b"nan 5"), "line 2"),
        (CLEAN.replace(b" ", b","), "line 1"),
        (CLEAN.decode().encode("utf-16"), "line 1"),
        (b"1 2 3\x104 5 6\n" * 11, "line 1"),
    ],
)
def test_other_faults_name_the_file_and_the_line(read, content, message):
    with pytest.raises(InputError, match=f"wall_1.txt.*{message}"):
        read(content)


@given(st.lists(st.sampled_from(["1 2 3 4 5 6", "", "1 2 3"]), max_size=20))
def test_the_first_bad_line_is_the_one_named(tmp_path, lines):
    lines = [*lines, "1 2 3"]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    with pytest.raises(InputError, match=f"line {lines.index('1 2 3') + 1}:"):
        read_table(tmp_path / "a.txt", COLUMNS)


def test_a_real_file_equals_a_plain_reading(samples):
    path = samples / "s3dis/Area_5/storage_3/Annotations/clutter_2.txt"
    expected = [[float(word) for word in line.split()] for line in path.read_text().splitlines()]
    np.testing.assert_array_equal(read_table(path, COLUMNS), expected)
