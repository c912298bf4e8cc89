import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pcdet3d import ops
from pcdet3d.ops import reference
from tests.ops.clouds import FLOATS, INTEGERS, SIZES, randn, random_boxes, random_indices, seeds
from tests.ops.compare import assert_matches_reference, assert_same

NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize("module", [ops, reference], ids=["ops", "reference"])
@pytest.mark.parametrize(
    ("xs", "scores", "labels", "threshold", "expected"),
    [
        pytest.param([0, 0.5, 5], [1, 2, 0], None, 0.25, [0, 1, 1], id="the best stays"),
        pytest.param([0, 0.5, 1], [3, 2, 1], None, 0.25, [1, 0, 1], id="losers suppress nothing"),
        pytest.param([0, 0, 0], [1, 2, 2], None, 0.25, [0, 1, 0], id="equal scores"),
        pytest.param([0, 0.5], [2, 1], None, 1 / 3, [1, 1], id="at the threshold"),
        pytest.param([0, 1], [2, 1], None, 0, [1, 1], id="touching"),
        pytest.param([0, 0, 0], [1, 2, 3], [7, 2**40, 7], 0.25, [0, 1, 1], id="class-wise"),
        pytest.param([0, 0, 5], [NAN, 1, -INF], None, 0.25, [0, 1, 0], id="dropped by score"),
        pytest.param([NAN, INF, 0], [3, 2, 1], None, 0.25, [0, 0, 1], id="non-finite"),
    ],
)
def test_known_answers(device, module, xs, scores, labels, threshold, expected):
    cubes = torch.tensor([[[x, 0.0, 0, 1, 1, 1] for x in xs]], device=device)
    labels = labels and torch.tensor([labels], device=device)
    keep = module.nms(cubes, cubes.new_tensor([scores]), threshold, labels=labels)
    assert keep.dtype == torch.bool
    assert keep.tolist() == [expected]


@pytest.mark.parametrize("kind", ["uniform", "lattice", "duplicates", "non_finite", "huge", "tiny"])
@settings(max_examples=10)
@given(
    shape=st.tuples(st.integers(1, 3), st.sampled_from(SIZES[:-1])),
    dtype=st.sampled_from(FLOATS),
    label_dtype=st.sampled_from([None, *INTEGERS]),
    threshold=st.sampled_from([0.25, 0.0, 0.1, 0.5, 1.0]),
    seed=seeds,
)
def test_equals_reference(device, kind, shape, dtype, label_dtype, threshold, seed):
    boxes, scores = (
        random_boxes(*shape, dtype, kind, seed),
        randn(*shape, seed=seed).round(decimals=1),
    )
    labels = label_dtype and random_indices(shape, 2, seed=seed).to(label_dtype)
    assert_matches_reference("nms", device, boxes, scores, threshold, labels=labels)


def test_rounds_exactly_as_box_iou(device):
    pairs = random_boxes(30, 2).to(device) * torch.tensor([0.2] * 3 + [1] * 3, device=device)
    pairs[..., 3:] += 0.3
    for pair in pairs[:, None]:
        iou = ops.box_iou(pair, pair)[0, 0, 1]
        for threshold, kept in ((iou, True), (iou.nextafter(-iou), False)):
            assert ops.nms(pair, pair.new_ones(1, 2), threshold.item())[0, 1] == kept


@pytest.mark.large
def test_many_boxes_meet_the_definition(device):
    """A box is kept exactly if no better kept box overlaps it."""
    boxes, scores = random_boxes(1, 2500)[0].to(device), torch.arange(2500.0, device=device).sin()
    keep = ops.nms(boxes[None], scores[None], 0.25)[0]
    beaten = (ops.box_iou(boxes, boxes[keep]) > 0.25) & (scores[:, None] < scores[keep])
    assert_same(keep, ~beaten.any(1))


@pytest.mark.parametrize("shape", [(0, 5), (2, 0)])
def test_empty(device, shape):
    assert_matches_reference("nms", device, torch.zeros(*shape, 6), torch.zeros(shape), 0.25)


@pytest.mark.parametrize(
    ("boxes", "scores", "threshold", "name"),
    [
        ((5, 6), (5,), 0.25, "boxes"),
        ((1, 5, 7), (1, 5), 0.25, "boxes"),
        ((1, 5, 6), (1, 4), 0.25, "scores"),
        ((1, 5, 6), (1, 5), 25, "iou_threshold"),
    ],
)
def test_bad_arguments_are_named(device, boxes, scores, threshold, name):
    with pytest.raises(ValueError, match=f"^{name} must"):
        ops.nms(torch.zeros(boxes, device=device), torch.zeros(scores, device=device), threshold)
