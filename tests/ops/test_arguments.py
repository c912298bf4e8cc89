"""What all ops accept and refuse."""

import subprocess
import sys

import pytest
import torch

from pcdet3d import ops
from tests.ops.calls import CALLS, inputs
from tests.ops.clouds import normalization, randn, random_indices
from tests.ops.compare import assert_same, copied, with_gradients


def attend(features, indices):
    terms, weight = torch.stack([features, features.sin()], 2), features[0, 0]
    neighbors = ops.Neighbors(torch.ones_like(indices, dtype=torch.float32), indices)
    norm = copied(normalization(features.shape[2]), features.device)
    return ops.edge_attention(terms, neighbors, weight, weight, norm)


GATHERS = {
    "group": ops.group,
    "three_interpolate": lambda x, indices: ops.three_interpolate(x, indices, x[..., :3]),
    "neighbor_max": ops.neighbor_max,
    "invert_indices": lambda x, indices: ops.invert_indices(indices, x.shape[1]),
    "edge_attention": attend,
}
SEARCHES = {
    "furthest_point_sample": lambda x, **lengths: ops.furthest_point_sample(x, 2, **lengths),
    "knn": lambda x, **lengths: ops.knn(x, x, 2, **lengths),
    "ball_query": lambda x, **lengths: ops.ball_query(x, x, 1.0, 2, **lengths),
}
each_gather = pytest.mark.parametrize("gather", GATHERS.values(), ids=GATHERS)
each_search = pytest.mark.parametrize("search", SEARCHES.values(), ids=SEARCHES)


def transposed(tensor):
    return tensor.mT.contiguous().mT


def strided(tensor):
    return tensor.repeat_interleave(2, 1)[:, ::2]


def misaligned(tensor):
    """Contiguous, but one element past an aligned address."""
    return torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view_as(tensor)


each_layout = pytest.mark.parametrize("layout", [transposed, strided, misaligned])


@each_layout
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_any_strides(device, call, layout):
    tensors = inputs(device)
    assert_same(with_gradients(call, *map(layout, tensors)), with_gradients(call, *tensors))


@each_layout
@each_gather
@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
def test_indices_of_either_type_and_any_strides(device, gather, layout, dtype):
    features = randn(2, 10, 8).to(device).requires_grad_()
    indices = random_indices((2, 10, 3), 10).to(device)
    actual = with_gradients(gather, layout(features), layout(indices.to(dtype)))
    assert_same(actual, with_gradients(gather, features, indices))


@each_gather
@pytest.mark.parametrize("index", [10, -2, 2**32, -(2**32) - 1, 2**62])
def test_a_bad_index_is_an_index_error(gather, index):
    indices = random_indices((2, 10, 3), 10)
    indices[1, 7, 2] = index
    with pytest.raises(IndexError, match=str(index)):
        gather(randn(2, 10, 8), indices)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", GATHERS)
def test_a_bad_index_is_a_device_side_assert(name):
    """In a process of its own, since the assert ends all work on the GPU."""
    script = f"""
import torch
from tests.ops.test_arguments import GATHERS
GATHERS["{name}"](torch.zeros(1, 4, 8).cuda(), torch.full((1, 4, 3), 4).cuda())
torch.cuda.synchronize()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "device-side assert" in result.stderr


@each_gather
def test_floating_indices_are_refused(device, gather):
    with pytest.raises(ValueError, match="indices must be int64 or int32"):
        gather(torch.zeros(2, 10, 8, device=device), torch.zeros(2, 10, 3, device=device))


@pytest.mark.parametrize("length", [-1, 6, 2**32 + 1])
@pytest.mark.parametrize(
    ("name", "argument"),
    [
        *((name, "lengths") for name in SEARCHES),
        ("knn", "query_lengths"),
        ("ball_query", "query_lengths"),
    ],
)
def test_a_length_outside_the_cloud(name, argument, length):
    with pytest.raises(ValueError, match=f"cloud 1 has length {length}"):
        SEARCHES[name](torch.zeros(2, 5, 3), **{argument: torch.tensor([5, length])})


@each_search
@pytest.mark.parametrize(
    ("points", "lengths", "message"),
    [
        (torch.zeros(5, 3), None, r"points must have shape \(B, N, 3\), but has shape \(5, 3\)"),
        (torch.zeros(2, 3, 5), None, r"but has shape \(2, 3, 5\)"),
        (torch.zeros(2, 5, 3).long(), None, "points must be float16"),
        (torch.zeros(2, 5, 3), torch.tensor([5]), r"lengths must have shape \(2\)"),
        (torch.zeros(2, 5, 3), torch.tensor([5.0, 5.0]), "lengths must be int64 or int32"),
    ],
)
def test_bad_clouds_are_named(device, search, points, lengths, message):
    points, lengths = copied((points, lengths), device)
    with pytest.raises(ValueError, match=message):
        search(points, lengths=lengths)


def test_batches_must_agree(device):
    points = torch.zeros(2, 5, 3, device=device)
    with pytest.raises(ValueError, match=r"queries must have shape \(2, N, 3\)"):
        ops.knn(points, points[:1], 2)
    with pytest.raises(ValueError, match="the same B as the features"):
        ops.group(points, points[:1].long())


@each_search
def test_a_cloud_past_the_limit_is_refused_before_it_is_copied(device, search):
    with pytest.raises(ValueError, match="0 to 2147483646 points"):
        search(torch.zeros(1, 1, 3, device=device).expand(1, 2**31, 3))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_devices_must_agree():
    with pytest.raises(ValueError, match="same device"):
        ops.knn(torch.zeros(1, 5, 3).cuda(), torch.zeros(1, 5, 3), 2)
