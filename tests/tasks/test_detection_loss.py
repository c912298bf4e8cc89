from itertools import permutations

import pytest
import torch
from torch.testing import assert_close

from pcdet3d.models import BoxPredictions
from pcdet3d.tasks.detection_loss import DetectionLoss, generalized_iou, match


def case(counts, queries=5):
    """Predictions of 2 layers for 3 classes, and scenes with `counts` true boxes."""
    torch.manual_seed(0)
    shape = 2, len(counts), queries
    predictions = BoxPredictions(*(torch.rand(*shape, n, requires_grad=True) for n in (4, 3, 3)))
    labels = torch.randint(3, (len(counts), max(counts)))
    labels[torch.arange(max(counts)) >= torch.tensor(counts)[:, None]] = -1
    return predictions, torch.rand(*labels.shape, 6), labels


def terms(predictions, boxes, labels):
    extent = torch.ones(len(boxes), 3)
    return DetectionLoss().terms(predictions, boxes, labels, extent, (labels >= 0).sum())


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ([0, 0, 0, 1, 1, 1], 1),
        ([0.5, 0, 0, 1, 1, 1], 1 / 3),
        ([1, 0, 0, 1, 1, 1], 0),
        ([3, 0, 0, 1, 1, 1], -1 / 2),
        ([1, 1, 1, 1, 1, 1], -3 / 4),
        ([0, 0, 0, 0.5, 0.5, 0.5], 1 / 8),
    ],
)
def test_generalized_iou_with_a_unit_cube(other, expected):
    cube = torch.tensor([0.0, 0, 0, 1, 1, 1])
    assert generalized_iou(cube, torch.tensor(other).float()) == pytest.approx(expected)


def test_boxes_without_volume_have_finite_gradients():
    point = torch.zeros(6, requires_grad=True)
    generalized_iou(point, point).backward()
    assert point.grad.isfinite().all()


def test_the_matching_is_the_cheapest_of_all():
    predictions, boxes, labels = case([3, 0, 2])
    pairs = match(predictions, boxes, labels).T.tolist()
    assert len(pairs) == 2 * 5
    for layer, scene, count in ((0, 0, 3), (1, 0, 3), (0, 2, 2), (1, 2, 2)):
        probabilities = predictions.class_logits[layer, scene].softmax(dim=1)[:, labels[scene]]
        overlaps = generalized_iou(predictions.boxes[layer, scene, :, None], boxes[scene])
        gains = (probabilities + 2 * overlaps).tolist()
        best = max(
            permutations(range(5), count),
            key=lambda queries: sum(gains[query][row] for row, query in enumerate(queries)),
        )
        assert all([layer, scene, query, row] in pairs for row, query in enumerate(best))


@pytest.mark.parametrize(
    ("counts", "queries"), [([0], 5), ([0, 100], 256), ([100], 5), ([0, 0], 5)], ids=str
)
def test_scenes_with_0_and_100_boxes_give_finite_loss_and_gradients(counts, queries):
    predictions, boxes, labels = case(counts, queries)
    assert match(predictions, boxes, labels).shape == (4, 2 * min(sum(counts), queries))
    loss = sum(terms(predictions, boxes, labels).values()).sum()
    assert 0 < loss < torch.inf
    # Every head gets a gradient, or DDP would wait for it.
    assert all(grad.isfinite().all() for grad in torch.autograd.grad(loss, predictions))


def test_padding_counts_for_nothing():
    predictions, boxes, labels = case([2, 4])
    expected = terms(predictions, boxes, labels)
    boxes[labels < 0] = torch.nan
    assert_close(terms(predictions, boxes, labels), expected)


def test_a_diverged_network_shows_in_the_loss():
    predictions, boxes, labels = case([2])
    diverged = predictions._replace(centers=predictions.centers * torch.nan)
    assert terms(diverged, boxes, labels)["center"].isnan().all()
