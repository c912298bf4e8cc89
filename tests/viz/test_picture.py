import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from pcdet3d.data.frame import turned
from pcdet3d.io import Boxes
from pcdet3d.viz import draw_boxes, draw_labels
from pcdet3d.viz.lettering import caption_image, fitted, font
from pcdet3d.viz.picture import HEADER, VIEW_WIDTH
from pcdet3d.viz.scene import labelled_scene

# Pure hues, which shading cannot turn into each other.
MAGENTA, GREEN, BLUE, RED = (255, 0, 255), (0, 255, 0), (0, 0, 255), (255, 0, 0)
CLASSES = {0: "ceiling", 1: "floor", 2: "wall", 40: "table"}
COLORS = {0: MAGENTA, 1: GREEN, 2: BLUE, 40: RED}


def parts(path):
    """The view and the legend."""
    return np.split(np.asarray(Image.open(path))[HEADER:], [VIEW_WIDTH], axis=1)


def where(pixels, hue):
    red, green, blue = (
        channel > 100 if value else channel == 0
        for channel, value in zip(pixels.transpose(2, 0, 1), hue, strict=True)
    )
    return red & green & blue


@pytest.fixture
def draw(tmp_path):
    def draw(points, labels, **options):
        draw_labels(tmp_path / "a.png", points, labels, CLASSES, COLORS, "room", **options)
        return parts(tmp_path / "a.png")

    return draw


def assert_shows_the_inside(view):
    assert not where(view, MAGENTA).any()
    floor, table = where(view, GREEN), where(view, RED)
    assert floor.mean() > 0.2
    # With no wall in the way, the table is 2 of 24 m², and a rim of dots.
    assert 2 / 24 < table.sum() / (floor | table).sum() < 2.7 / 24
    assert where(view, BLUE).nonzero()[0].mean() < floor.nonzero()[0].mean()


def test_a_room_is_opened_up_and_every_class_is_in_the_legend(draw, room):
    view, legend = draw(*room)
    assert_shows_the_inside(view)
    rows = [where(legend, color).nonzero()[0].mean() for color in COLORS.values()]
    assert rows == sorted(rows)


@pytest.mark.parametrize(
    ("change", "up"),
    [
        (lambda points: turned(points, 0.5) + np.array([500_000, 4_500_000, 100]), "z"),
        (lambda points: points[:, [0, 2, 1]] * (1000, 1000, -1000), "y"),
        (lambda points: points[:, [2, 0, 1]], "x"),
    ],
)
def test_any_frame_and_units_will_do(draw, room, change, up):
    assert_shows_the_inside(draw(change(room[0]), room[1], up=up)[0])


def test_nan_rows_and_far_outliers_are_left_out(draw, room):
    points = room[0].copy()
    points[::7] = np.nan
    points[1::100] *= 500
    points[2], points[3] = 1e300, -np.inf
    assert_shows_the_inside(draw(points, room[1])[0])


def test_a_large_scan_is_sampled_from_end_to_end(draw, room):
    points, labels = (np.repeat(array, 10, axis=0) for array in room)
    points[:, :2] += np.random.default_rng(0).uniform(-0.03, 0.03, (len(points), 2))
    assert_shows_the_inside(draw(points, labels)[0])


def test_every_storey_is_seen(draw, room):
    points, labels = room
    lower, upper = np.where(labels == 40, 1, labels), np.where(labels == 1, 40, labels)
    view, _ = draw(np.concatenate([points, points + np.array([0, 0, 3.3])]), np.r_[lower, upper])
    assert not where(view, MAGENTA).any()
    assert where(view, GREEN).mean() == pytest.approx(where(view, RED).mean(), rel=0.1)
    assert where(view, GREEN).mean() > 0.05


@pytest.mark.parametrize(
    "points",
    [
        np.ones((1, 3)),
        np.eye(3)[:2],
        np.ones((3000, 3)),
        np.linspace((0, 0, 0), (0, 0, 1), 3000),
        np.random.default_rng(0).random((3000, 3)) * (1, 1, 0),
    ],
)
def test_points_that_make_no_room_are_seen(draw, points):
    assert where(draw(points, np.full(len(points), 40))[0], RED).sum() >= 25


@settings(max_examples=25)
@given(
    st.sampled_from([1, 2, 32, 2500]),
    st.tuples(*[st.sampled_from([0, 1e-6, 1, 1e6])] * 3),
    st.sampled_from([1, 3, 1000]),
)
def test_a_cloud_of_any_shape_leaves_something_to_see(count, extent, steps):
    points = np.random.default_rng(0).integers(steps, size=(count, 3)) * np.array(extent)
    scene = labelled_scene(points, np.full(count, 7), CLASSES, COLORS, "", "z", count)
    assert np.isfinite(scene.points).all()
    assert np.count_nonzero(~scene.is_cut) >= count / 10
    assert [(entry.name, entry.amount) for entry in scene.legend] == [("unlabelled", "100%")]


def test_a_scan_without_a_finite_point_gives_an_empty_picture(draw):
    assert all((part == 255).all() for part in draw(np.full((5, 3), np.nan), np.full(5, -1)))


def test_a_box_is_outlined_around_its_tinted_contents(tmp_path, room):
    points = (turned(room[0], 0.4) + 1000)[:, [0, 2, 1]] * (1, 1, -1)
    center = points[room[1] == 40].mean(axis=0, keepdims=True)
    boxes = Boxes(center, np.array([[2.1, 0.2, 1.1]]), np.array([0.4]), ["table"], np.ones(1), "y")
    colors = np.where(room[1][:, None] == 40, (0, 0, 0), (255, 255, 255)).astype(np.uint8)
    draw_boxes(tmp_path / "a.png", points, colors, boxes, {"table": RED}, "room")
    view, legend = parts(tmp_path / "a.png")
    outline, table = where(view, RED), (view[..., 1] > 0) & (view[..., 1] < 41)
    assert where(legend, RED).any()
    assert table.sum() > 10_000
    assert (view[..., 0][table] > 80).mean() > 0.95
    for box_pixels, table_pixels in zip(outline.nonzero(), table.nonzero(), strict=True):
        assert box_pixels.min() == pytest.approx(table_pixels.min(), abs=35)
        assert box_pixels.max() == pytest.approx(table_pixels.max(), abs=35)


def test_no_boxes_and_no_colours_show_the_room(tmp_path, room):
    none = Boxes(np.zeros((0, 3)), np.zeros((0, 3)), np.zeros(0), [], np.zeros(0))
    draw_boxes(tmp_path / "a.png", room[0], None, none, {}, "room")
    view, legend = parts(tmp_path / "a.png")
    assert (view[..., 0] < 240).mean() > 0.3
    assert (legend == 255).all()


def test_accents_have_their_own_shapes_and_long_names_fit():
    assert len({caption_image(letter).tobytes() for letter in "äöłЖλ"}) == 5
    short = fitted("first\n" + "x" * 100_000 + ".ply", 16, 150)
    assert short.startswith("first x")
    assert short.endswith("x.ply")
    assert font(16).getlength(short) <= 150


def test_drawing_imports_nothing_heavy():
    code = "import sys, pcdet3d.viz; print({*sys.modules} & {*sys.argv[1:]})"
    heavy = ["open3d", "matplotlib", "plotly", "torch"]
    assert (
        subprocess.check_output([sys.executable, "-c", code, *heavy], text=True).strip() == "set()"
    )
