"""Cases for emulated runs alone, where an assert ends only its launch and work can be counted."""

import ctypes
import os

import pytest
import torch

from pcdet3d import ops
from tests.ops.clouds import cloud, randn, random_indices
from tests.ops.test_arguments import GATHERS, SEARCHES

pytestmark = pytest.mark.usefixtures("device")


def asserts(message):
    return pytest.raises(RuntimeError, match=f"device-side assert.*{message}")


@pytest.mark.parametrize("name", GATHERS)
@pytest.mark.parametrize("index", [10, -2, 2**32, -(2**32) - 1, 2**62])
def test_a_bad_index(name, index):
    indices = random_indices((2, 10, 3), 10)
    indices[1, 7, 2] = index
    with asserts("an index is out of range"):
        GATHERS[name](randn(2, 10, 8), indices)


@pytest.mark.parametrize("size", [5, 9000])
@pytest.mark.parametrize("length", [-1, 9001, 2**32 + 1])
@pytest.mark.parametrize(
    ("name", "argument"),
    [
        *((name, "lengths") for name in SEARCHES),
        ("knn", "query_lengths"),
        ("ball_query", "query_lengths"),
    ],
)
def test_a_bad_length(name, argument, size, length):
    with asserts("a length is out of range"):
        SEARCHES[name](torch.zeros(1, size, 3), **{argument: torch.tensor([length])})


@pytest.mark.parametrize("value", [-1, 301, 2**31 - 1, -(2**31)])
@pytest.mark.parametrize(("part", "position"), [(0, 0), (0, 1), (0, 2), (1, 5), (1, 299)])
def test_a_corrupt_inverse(part, position, value):
    features, indices = randn(2, 2, 8).requires_grad_(), random_indices((2, 100, 3), 2, empty=0)
    inverse = ops.invert_indices(indices, 2)
    inverse[part][1, position] = value
    with asserts("the inverse"):
        ops.neighbor_max(features, indices, inverse=inverse).sum().backward()


def warp_steps(function, *arguments):
    counter = ctypes.CDLL(os.environ["EMULATED_KERNELS"]).emulated_warp_steps
    counter.restype = ctypes.c_uint64
    before = counter()
    function(*arguments)
    return counter() - before


def hazard(kind, size):
    if kind != "far_apart":
        return cloud(kind, 1, size)
    points = cloud("uniform", 1, size, torch.float64)
    points[:, ::2] += 1e9
    return points


each_hazard = pytest.mark.parametrize(
    "kind", ["uniform", "lattice", "duplicates", "identical", "outlier", "nested", "far_apart"]
)
QUERIES = {
    "knn": lambda points, count: ops.knn(points, points[:, :count], 16),
    "ball_query": lambda points, count: ops.ball_query(points, points[:, :count], 0.05, 16),
}


@pytest.mark.parametrize("name", QUERIES)
@each_hazard
def test_a_query_reads_a_small_part_of_the_cloud(name, kind):
    """Reading a leaf takes at least three steps, and there are 1,250 leaves."""
    points = hazard(kind, 40_000)
    few, many = (warp_steps(QUERIES[name], points, count) for count in (1, 51))
    assert 0 < (many - few) / 50 < 600


@each_hazard
def test_a_pick_reads_a_small_part_of_the_cloud(kind):
    """Reading a bucket takes at least two steps, and there are 313 buckets."""
    points = hazard(kind, 40_000)
    few, many = (warp_steps(ops.furthest_point_sample, points, count) for count in (200, 300))
    assert 0 < (many - few) / 100 < 250
