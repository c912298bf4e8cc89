import base64
import json
import re
import sys
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest

from pcdet3d import io
from pcdet3d.errors import InputError
from pcdet3d.viz import page
from pcdet3d.viz.view import main

MARKUP = '</script><a href="x">&amp;'
CLASSES = {0: "ceiling", 1: "floor", 2: "wall", 40: MARKUP}


@pytest.fixture(autouse=True)
def files(room, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    points, labels = (array[::5] for array in room)
    colors = np.where(labels[:, None] == 40, (255, 0, 0), (0, 0, 255)).astype(np.uint8)
    scan = io.Scan(points + np.array([500_000, 4_500_000, 0]), colors, {"noise": points[:, 0]})
    io.write_labelled(scan, "room.ply", labels, np.ones(len(labels)), CLASSES)
    centers, sizes = scan.points[labels == 40].mean(axis=0) * np.ones((2, 1)), np.ones((2, 3))
    boxes = io.Boxes(centers, sizes, np.zeros(2), [MARKUP, "weak"], np.array([0.9, 0.1]))
    Path("out").mkdir()
    io.write_boxes("out/room.json", boxes, "room.ply")


def view(*args):
    """The text of the page, and its traces."""
    main([*args, "--html", "page.html"])
    text = Path("page.html").read_text(encoding="utf-8")
    start = text.index("[", text.rindex("Plotly.newPlot("))
    return text, json.JSONDecoder().raw_decode(text, start)[0]


def values(array):
    return np.frombuffer(base64.b64decode(array["bdata"]), array["dtype"])


def test_a_page_holds_every_point_under_its_class_with_the_ceiling_hidden(room):
    text, traces = view("room.ply")
    for place, label in enumerate(CLASSES):
        count = sum(len(values(t["x"])) for t in traces if t["legendgroup"] == str(place))
        assert count == np.count_nonzero(room[1][::5] == label)
    shown = [trace["hovertext"] for trace in traces if trace.get("visible", True)]
    assert shown[:2] == ["floor", "wall"]
    assert "default-src data: blob: 'unsafe-inline' 'unsafe-eval'\"" in text
    assert not re.search(r"<(script|link)[^>]* (src|href)=", text)


@pytest.mark.parametrize("file", ["room.ply", "out/room.json"])
def test_users_text_stays_text(file):
    renamed = Path(file).rename(Path(file).with_stem("<i>&"))
    text, traces = view(str(renamed))
    assert "<h1>&lt;i&gt;&amp;." in text
    assert MARKUP not in text
    assert any('&lt;/script&gt;&lt;a href="x"&gt;&amp;amp; (' in t.get("name", "") for t in traces)


def test_a_page_is_bounded(monkeypatch):
    monkeypatch.setattr(page, "MOST_POINTS", 500)
    text, traces = view("room.ply")
    assert sum(len(values(trace["x"])) for trace in traces) == 500
    assert "11,000 points (500 drawn)" in text


def test_a_scan_is_shown_in_its_own_colours():
    marker = view("room.ply", "--color", "rgb")[1][0]["marker"]
    colors = [marker["colorscale"][index][1] for index in values(marker["color"])]
    assert sum(color.endswith(",0,0)") for color in colors) == 200
    assert sum(color.startswith("rgb(0,0,") for color in colors) == len(colors) - 200


@pytest.mark.parametrize(("args", "count"), [([], 1), (["--min-score", "0"], 2)])
def test_boxes_are_shown_in_the_scan_that_they_name(args, count):
    _, traces = view("out/room.json", *args)
    boxes = [trace for trace in traces if trace["mode"] == "lines"]
    assert len(boxes) == count
    for axis in "xy":  # the table is in the middle of the room
        points = values(traces[0][axis])
        middle = (points.min() + points.max()) / 2
        assert np.nanmean(values(boxes[0][axis])) == pytest.approx(middle, abs=0.02)


def test_a_scan_that_is_missing_or_in_doubt_is_asked_for():
    Path("out/room.ply").write_bytes(Path("room.ply").read_bytes())
    with pytest.raises(InputError, match=r"could be .* or .*--scan"):
        view("out/room.json")
    Path("out/room.ply").unlink()
    Path("room.ply").rename("moved.ply")
    with pytest.raises(InputError, match=r"room\.ply was not found.*--scan"):
        view("out/room.json")
    assert "room.json on moved.ply" in view("out/room.json", "--scan", "moved.ply")[0]


def test_a_page_replaces_no_input_and_another_page_only_when_told():
    before = Path("room.ply").read_bytes()
    Path("link.html").symlink_to("room.ply")
    for target, message in (("room.ply", "ends in .html"), ("link.html", "replace an input")):
        with pytest.raises(InputError, match=message):
            main(["room.ply", "--html", target, "--overwrite"])
    assert Path("room.ply").read_bytes() == before
    Path("room.ply.html").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        main(["room.ply", "--html"])
    assert Path("room.ply.html").read_text() == "mine"
    main(["room.ply", "--html", "--overwrite"])
    assert "<h1>room.ply</h1>" in Path("room.ply.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["gone.ply"], r"gone\.ply: no such file"),
        (["room.ply", "--color", "kind"], "no field kind: --color may be rgb, noise, label"),
        (["room.ply", "--color", "noise"], "noise does not hold class ids"),
        (["room.ply", "--scan", "room.ply"], "goes with a box file"),
    ],
)
def test_bad_arguments_are_named(args, message):
    with pytest.raises(InputError, match=message):
        view(*args)


def test_without_a_display_or_open3d_the_message_points_to_html(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setitem(sys.modules, "open3d", None)
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(InputError, match=r"no display.*--html"):
        main(["room.ply"])
    monkeypatch.setenv("DISPLAY", "unused")
    with pytest.raises(InputError, match=r"Open3D cannot be imported.*--html"):
        main(["room.ply"])


def test_a_viewer_that_goes_on_without_a_window_is_stopped(monkeypatch):
    open3d = MagicMock()
    viewer = open3d.visualization.VisualizerWithKeyCallback()
    viewer.create_window = lambda *_: not print("falling back to EGL offscreen rendering")
    monkeypatch.setitem(sys.modules, "open3d", open3d)
    monkeypatch.setitem(sys.modules, "open3d.geometry", open3d.geometry)
    monkeypatch.setitem(sys.modules, "open3d.visualization", open3d.visualization)
    monkeypatch.setenv("DISPLAY", "unused")
    with pytest.raises(InputError, match=r"cannot open a window.*--html"):
        main(["room.ply"])
    viewer.run.assert_not_called()
