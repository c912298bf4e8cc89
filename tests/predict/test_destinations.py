from pathlib import Path

import pytest

from pcdet3d.errors import InputError
from pcdet3d.predict.destinations import Destinations


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def results(*scans):
    places = Destinations(Path("out"), [*map(Path, scans)], Path("last.ckpt"), overwrite=True)
    return [places.claim(scan, ".ply")[0].name for scan in places.scans]


@pytest.mark.parametrize(
    ("scans", "stems"),
    [
        (["x/a.ply", "y/b.v2.las"], ["a", "b.v2"]),
        (["a.ply", "x/../a.ply"], ["a"]),
        (["a.ply", "a.e57", "b.ply"], ["a_ply", "a_e57", "b"]),
        (["site/1/a.ply", "site/2/A.ply", "site/a.ply"], ["1_a", "2_A", "a"]),
    ],
)
def test_each_scan_has_a_name_of_its_own(scans, stems):
    assert results(*scans) == [f"{stem}.ply" for stem in stems]


def test_names_that_still_clash_are_refused():
    with pytest.raises(InputError, match=r"x/a\.ply and x_a\.ply would have one name"):
        results("x/a.ply", "y/a.ply", "x_a.ply")


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_input_is_known_by_any_of_its_names(link):
    Path("out").mkdir()
    Path("out/a.ply").touch()
    link(Path("b.ply"), "out/a.ply")
    with pytest.raises(InputError, match=r"would replace out/a\.ply"):
        results("a.e57", "b.ply")
