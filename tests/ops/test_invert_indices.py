from itertools import pairwise

import pytest
import torch
from hypothesis import given

from pcdet3d import ops
from pcdet3d.ops import reference
from tests.ops.clouds import gathers, random_indices
from tests.ops.compare import assert_matches_reference


@pytest.mark.parametrize("module", [ops, reference], ids=["ops", "reference"])
def test_lists_the_slots_that_name_each_point(device, module):
    indices = torch.tensor([[[2, -1], [0, 2], [2, 3]]], device=device)
    offsets, slots = module.invert_indices(indices, 5)
    lists = [slots[0, begin:end].tolist() for begin, end in pairwise(offsets[0].tolist())]
    assert lists == [[2], [], [0, 3, 4], [5], []]


@given(gather=gathers(torch.float32))
def test_equals_reference(device, gather):
    features, indices = gather
    assert_matches_reference("invert_indices", device, indices, features.shape[1])


@pytest.mark.large
@pytest.mark.parametrize("size", [1, 300, 70_000])
def test_many_slots(device, size):
    assert_matches_reference("invert_indices", device, random_indices((2, 9000, 16), size), size)


@pytest.mark.parametrize(("batch", "size", "rows"), [(0, 5, 4), (2, 0, 4), (2, 5, 0)])
def test_empty(device, batch, size, rows):
    assert_matches_reference("invert_indices", device, random_indices((batch, rows, 3), size), size)
