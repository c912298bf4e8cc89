from collections import defaultdict
from statistics import multimode

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pcdet3d import ops
from pcdet3d.ops import reference
from tests.ops.clouds import (
    KINDS,
    SCANS,
    cloud,
    clouds,
    on_x_axis,
    randn,
    random_indices,
    real_scan,
)
from tests.ops.compare import assert_close, assert_matches_reference


def check(device, points, cell_size, channels=3, num_labels=5):
    features = randn(len(points), channels, dtype=points.dtype).requires_grad_()
    labels = random_indices((len(points),), num_labels)
    inputs = points.requires_grad_(), cell_size, features, labels
    assert_matches_reference("grid_subsample", device, *inputs, tolerance=1e-12)


def test_known_answer(device):
    points = on_x_axis([11.5, 10.5, torch.nan, 11.25, 14, 12], device)[0]
    features = torch.arange(6.0, device=device)[:, None]
    labels = torch.tensor([7, 2**40, 1, -3, 9, 4], device=device)
    result = ops.grid_subsample(points, 1.0, features, labels)
    assert result.points[:, 0].tolist() == [10.875, 11.75, 14]
    assert result.features.tolist() == [[2], [2.5], [4]]
    assert result.labels.tolist() == [-3, 4, 9]
    assert result.cells.tolist() == [1, 0, -1, 0, 2, 1]


def test_features_and_labels_are_optional(device):
    result = ops.grid_subsample(cloud("uniform", 1, 50)[0].to(device), 2.0)
    assert (len(result.points), result.features, result.labels) == (1, None, None)


def test_labels_of_any_integer_type(device):
    labels = torch.tensor([200, 3, 200], dtype=torch.uint8, device=device)
    result = ops.grid_subsample(torch.zeros(3, 3, device=device), 1.0, labels=labels)
    assert result.labels.tolist() == [200]


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("huge", "outlier")])
@settings(max_examples=8)
@given(
    data=st.data(),
    cell_size=st.sampled_from([0.25, 0.1, 0.125, 3.0, 1e-3, 1e-6]),
    channels=st.sampled_from([3, 1, 17]),
    num_labels=st.sampled_from([3, 1000]),
)
def test_equals_reference(device, kind, data, cell_size, channels, num_labels):
    check(device, data.draw(clouds(kind))[0], cell_size, channels, num_labels)


def test_a_far_outlier_needs_no_dense_grid(device):
    points = cloud("uniform", 1, 300)[0]
    points[7] = torch.tensor([1e5, -1e5, 1e5])
    check(device, points, 0.1)


@pytest.mark.large
@pytest.mark.parametrize("name", SCANS)
def test_real_scans(device, samples, name):
    check(device, real_scan(samples, name)[0], 0.04)


def test_reference_equals_a_dictionary_of_cells():
    points, labels = cloud("uniform", 1, 200, torch.float64)[0], random_indices((200,), 3)
    cells = defaultdict(list)
    for index, point in enumerate((points - points.amin(0)).tolist()):
        cells[tuple(value // 0.25 for value in point)].append(index)
    result = reference.grid_subsample(points, 0.25, labels=labels)
    assert len(result.points) == len(cells)
    for row, (_, members) in enumerate(sorted(cells.items())):
        assert_close(result.points[row], points[members].mean(0))
        assert result.labels[row] == min(multimode(labels[members].tolist()))
        assert (result.cells[members] == row).all()


@pytest.mark.parametrize("size", [0, 4])
def test_no_finite_points(device, size):
    check(device, torch.full((size, 3), torch.nan), 0.1)


@pytest.mark.parametrize("cell_size", [0.0, -1.0, float("nan"), float("inf")])
def test_bad_cell_size(device, cell_size):
    with pytest.raises(ValueError, match="cell_size must be positive"):
        ops.grid_subsample(torch.zeros(4, 3, device=device), cell_size)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_too_many_cells(device, dtype):
    with pytest.raises(ValueError, match="remove far outliers"):
        ops.grid_subsample(cloud("huge", 1, 50, dtype)[0].to(device), 0.1)
