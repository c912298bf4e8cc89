import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pcdet3d.data.frame import turned
from pcdet3d.errors import InputError
from pcdet3d.inference import Predictor, blocks
from pcdet3d.io import Scan
from tests.tiny_checkpoints import detection_checkpoint, segmentation_checkpoint, tiny_scan

FAR = np.array([500_000, 4_500_000, 100])
POINTS, COLORS = tiny_scan()
Y_UP = POINTS[:, [0, 2, 1]] * [1, 1, -1]


@pytest.fixture(scope="module")
def segment(tmp_path_factory):
    return Predictor(segmentation_checkpoint(tmp_path_factory.mktemp("run") / "a.ckpt"), "cpu")


@pytest.fixture(scope="module")
def detect(tmp_path_factory):
    return Predictor(detection_checkpoint(tmp_path_factory.mktemp("run") / "a.ckpt"), "cpu")


@pytest.fixture(scope="module")
def labelled(segment):
    result = segment(POINTS, COLORS)
    assert np.sort(np.bincount(result.labels))[-2] > len(POINTS) / 20, "too alike to compare"
    return result


@pytest.fixture(scope="module")
def found(detect):
    boxes = detect(POINTS, COLORS)
    assert len(boxes.classes) > 1
    return boxes


def assert_same_labels(result, expected, rows=slice(None)):
    assert_array_equal(result.labels, expected.labels[rows])
    assert_allclose(result.confidence, expected.confidence[rows], atol=1e-6)


def test_1003_points_with_duplicates_and_a_nan_row(segment):
    rows = np.random.default_rng(0).permutation(len(POINTS))[:1000]
    rows = np.append(rows, rows[:2])
    clean = segment(POINTS[rows], COLORS[rows])
    result = segment(np.insert(POINTS[rows], 500, np.nan, 0), np.insert(COLORS[rows], 500, 0, 0))
    assert_array_equal(result.labels, np.insert(clean.labels, 500, -1))
    assert_array_equal(result.confidence, np.insert(clean.confidence, 500, 0))
    assert_array_equal(result.labels[-2:], result.labels[:2])
    assert len(result.labels) == 1003
    assert clean.labels.min() >= 0
    assert 1 / 13 <= clean.confidence.min() <= clean.confidence.max() <= 1


def test_a_georeferenced_scan(segment, labelled, detect, found):
    assert_same_labels(segment(POINTS + FAR, COLORS), labelled)
    moved = detect(POINTS + FAR, COLORS)
    assert_allclose(moved.centers - FAR, found.centers, atol=1e-3)
    assert_allclose(moved.sizes, found.sizes, atol=1e-3)
    assert moved.classes == found.classes


@pytest.mark.parametrize(
    "order", [POINTS[:, 0].argsort(), np.random.default_rng(0).permutation(len(POINTS))]
)
def test_the_order_of_the_points_does_not_matter(segment, labelled, detect, found, order):
    assert_same_labels(segment(POINTS[order], COLORS[order]), labelled, order)
    assert_allclose(detect(POINTS[order], COLORS[order]).centers, found.centers)


@pytest.mark.parametrize("colors", [COLORS / 255, COLORS * 1.0, COLORS.astype("u2") * 257])
def test_colours_in_any_range(segment, labelled, colors):
    assert_same_labels(segment(POINTS, colors), labelled)
    assert_same_labels(segment(np.hstack([POINTS, colors])), labelled)


def test_a_scan_without_colour_or_with_only_one(segment, labelled):
    plain = segment(POINTS)
    assert (plain.labels != labelled.labels).any()
    assert_same_labels(segment(POINTS, np.full_like(COLORS, 255)), plain)


def test_the_units_that_a_file_states_are_used(segment, labelled):
    assert_same_labels(segment(Scan(POINTS / 0.3048, COLORS, units="ft")), labelled)


def test_millimetres(segment, labelled, detect, found):
    assert_same_labels(segment(1000 * POINTS, COLORS, units="mm"), labelled)
    boxes = detect(1000 * POINTS, COLORS, units="mm")
    assert_allclose(boxes.centers, 1000 * found.centers, atol=1e-3)
    assert_allclose(boxes.sizes, 1000 * found.sizes, atol=1e-3)
    with pytest.raises(InputError, match=r"the scan is [23],\d+ units high.* --units mm"):
        segment(1000 * POINTS, COLORS)


def test_y_up(segment, labelled, detect, found):
    assert_same_labels(segment(Y_UP, COLORS, up="y"), labelled)
    boxes = detect(Y_UP, COLORS, up="y")
    assert_allclose(boxes.centers, found.centers[:, [0, 2, 1]] * [1, 1, -1])
    assert_allclose(boxes.sizes, found.sizes[:, [0, 2, 1]])
    assert boxes.up == "y"


@pytest.mark.parametrize("size", [1, 2, 32])
def test_tiny_clouds_give_a_result(segment, detect, size):
    labels = segment(POINTS[:size], COLORS[:size]).labels
    assert labels.shape == (size,)
    assert labels.min() >= 0
    boxes = detect(POINTS[:size], COLORS[:size])
    assert boxes.centers.shape == (len(boxes.classes), 3)
    assert np.isfinite(boxes.centers).all()


def test_stray_points_at_the_origin_of_a_georeferenced_scan(segment, detect):
    points = np.vstack([POINTS + FAR, [[0, 0, 0], [1e30, 0, 0]]])
    assert segment(points).labels.min() >= 0
    boxes = detect(points)
    assert len(boxes.classes) > 1
    assert np.abs(boxes.centers - FAR).max() < 10


def test_the_users_label_ids(tmp_path):
    predictor = Predictor(segmentation_checkpoint(tmp_path / "a.ckpt", "abc", [65, 4, 12]))
    indices = Predictor(segmentation_checkpoint(tmp_path / "b.ckpt", "abc"))(POINTS, COLORS).labels
    result = predictor(POINTS, COLORS)
    assert_array_equal(result.labels, np.array([65, 4, 12])[indices])
    assert result.classes == {65: "a", 4: "b", 12: "c"}


def test_a_path_and_an_open3d_cloud(segment, labelled, tmp_path):
    np.save(tmp_path / "scan.npy", np.hstack([POINTS, COLORS]))
    assert_same_labels(segment(str(tmp_path / "scan.npy")), labelled)
    open3d = pytest.importorskip("open3d", exc_type=ImportError)
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(POINTS))
    assert_same_labels(segment(cloud), segment(POINTS))
    cloud.colors = open3d.utility.Vector3dVector(COLORS / 255)
    assert_same_labels(segment(cloud), labelled)
    assert_same_labels(segment(open3d.t.geometry.PointCloud.from_legacy(cloud)), labelled)


def test_the_scan_is_left_as_it_was(segment, detect):
    points, colors = turned(POINTS, 0.3), COLORS.copy()
    segment(points, colors), detect(points, colors)
    assert_array_equal(points, turned(POINTS, 0.3))
    assert_array_equal(colors, COLORS)


def test_a_scan_of_many_blocks_labels_every_point(segment, monkeypatch, capsys):
    monkeypatch.setattr(blocks, "_BLOCK_POINTS", 1000)
    street = np.vstack([POINTS + np.array([x, 0, 0]) for x in range(0, 30, 5)])
    assert (segment(street, progress=True).confidence >= 1 / 13).all()
    assert "%|" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("scan", "colors", "message"),
    [
        (np.empty((0, 3)), None, "no finite point"),
        (np.full((4, 3), np.nan), None, "no finite point"),
        (np.ones((4, 5)), None, r"\(N, 3\) or \(N, 6\)"),
        (np.ones((4, 3)), np.ones((3, 3)), r"points \(4, 3\), but colours \(3, 3\)"),
    ],
)
def test_unusable_arrays_are_refused(segment, scan, colors, message):
    with pytest.raises(InputError, match=message):
        segment(scan, colors)


def test_a_missing_device_is_refused(tmp_path):
    with pytest.raises(InputError, match="cuda:99 is not available"):
        Predictor(segmentation_checkpoint(tmp_path / "a.ckpt"), "cuda:99")
