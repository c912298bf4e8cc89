import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from pcdet3d import ops
from pcdet3d.ops import reference
from tests.ops.clouds import KINDS, SCANS, cloud, clouds, lengths_of, on_x_axis, real_scan
from tests.ops.compare import assert_matches_reference

NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize("module", [ops, reference], ids=["ops", "reference"])
@pytest.mark.parametrize(
    ("xs", "start", "expected"),
    [
        pytest.param([0, 0, 1, 1], 0, [0, 2, 1, 3], id="never twice"),
        pytest.param([0.02, 0, 0.01, 0.03], 0, [0, 1], id="near the origin"),
        pytest.param([0, 300, 1000], 0, [0, 2], id="far apart"),
        pytest.param([0, 3e6, 1e7], 0, [0, 2], id="very far apart"),
        pytest.param([0, 1, -1], 0, [0, 1, 2], id="tie"),
        pytest.param([0, 1, 5], 2, [2, 0, 1], id="start"),
        pytest.param([NAN, 0, INF, 1], 0, [1, 3, -1, -1], id="non-finite"),
        pytest.param([3, 0, -INF], 2, [0, 1, -1], id="non-finite start"),
        pytest.param([NAN, NAN], 0, [-1, -1], id="nothing finite"),
    ],
)
def test_known_answers(device, module, xs, start, expected):
    samples = module.furthest_point_sample(on_x_axis(xs, device), len(expected), start=start)
    assert samples.dtype == torch.int64
    assert samples.tolist() == [expected]


def test_lengths_shorten_a_cloud(device):
    points = on_x_axis([0, 1, 5, 9], device).expand(3, 4, 3)
    lengths = torch.tensor([4, 2, 0], device=device)
    samples = ops.furthest_point_sample(points, 3, lengths=lengths, start=2)
    assert samples.tolist() == [[2, 0, 3], [0, 1, -1], [-1, -1, -1]]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=12)
@given(data=st.data())
def test_equals_reference(device, kind, data):
    points = data.draw(clouds(kind))
    size = points.shape[1]
    count = min(size, data.draw(st.sampled_from([20, 1, 2, 70])))
    options = {
        "lengths": data.draw(lengths_of(points)),
        "start": data.draw(st.integers(0, size - 1)),
    }
    assert_matches_reference("furthest_point_sample", device, points, count, **options)


@pytest.mark.parametrize("kind", ["lattice", "duplicates", "non_finite"])
def test_taking_every_point(device, kind):
    assert_matches_reference("furthest_point_sample", device, cloud(kind, 2, 270), 270)


@pytest.mark.large
@pytest.mark.parametrize("size", [1025, 4095, 4096, 4097, 66_000])
@pytest.mark.parametrize("kind", KINDS)
def test_deep_trees(device, kind, size):
    count = 100 if size < 5000 else 40
    assert_matches_reference("furthest_point_sample", device, cloud(kind, 1, size), count)


@pytest.mark.large
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("kind", ["uniform", "duplicates"])
def test_many_samples(device, kind, dtype):
    assert_matches_reference("furthest_point_sample", device, cloud(kind, 1, 4100, dtype), 1500)


@pytest.mark.large
@pytest.mark.parametrize("name", SCANS)
def test_real_scans(device, samples, name):
    assert_matches_reference("furthest_point_sample", device, real_scan(samples, name), 200)


def test_each_pick_of_the_reference_is_the_furthest():
    points = cloud("uniform", 1, 200, torch.float64)
    picks = reference.furthest_point_sample(points, 50)[0].numpy()
    to_picked = np.minimum.accumulate(cdist(points[0, picks], points[0]))
    assert picks.tolist() == [0, *to_picked.argmax(1)[:-1]]


@pytest.mark.parametrize(("batch", "size", "count"), [(0, 5, 2), (2, 0, 0), (2, 5, 0)])
def test_empty(device, batch, size, count):
    points = torch.zeros(batch, size, 3, device=device)
    assert ops.furthest_point_sample(points, count).shape == (batch, count)


def test_more_samples_than_points(device):
    with pytest.raises(ValueError, match="7 samples from 5 points"):
        ops.furthest_point_sample(torch.zeros(1, 5, 3, device=device), 7)


@pytest.mark.parametrize("start", [-1, 5])
def test_start_outside_the_cloud(device, start):
    with pytest.raises(IndexError, match=f"start is {start}"):
        ops.furthest_point_sample(torch.zeros(1, 5, 3, device=device), 2, start=start)
