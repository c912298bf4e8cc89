import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pcdet3d.metrics import SegmentationMetric


def score(truth, prediction, classes="abc"):
    metric = SegmentationMetric(classes)
    metric.update(torch.tensor(prediction), torch.tensor(truth, dtype=torch.int16))
    return metric.compute()


def test_a_class_without_points_is_absent():
    scores = score([0, 1, 0, 0], [0, 1, 0, 1])
    assert scores.as_dict() == pytest.approx(
        {"miou": 7 / 12, "macc": 5 / 6, "oa": 3 / 4}
        | {"iou/a": 2 / 3, "iou/b": 1 / 2, "acc/a": 2 / 3, "acc/b": 1}
    )
    assert [line.split() for line in scores.table().splitlines()[2:]] == [
        ["b", "0.5000", "1.0000", "1"],
        ["c", "absent", "absent", "0"],
        ["mean", "0.5833", "0.8333"],
        ["overall", "0.7500", "4"],
    ]


def test_folds_pool_their_counts():
    pooled = score([0] * 10, [0] * 9 + [1]) + score([0, 0], [0, 1])
    assert pooled.as_dict()["miou"] == pytest.approx(10 / 12)


@given(st.lists(st.tuples(st.integers(-1, 2), st.integers(0, 2)), max_size=30))
def test_scores_equal_their_definitions_and_skip_unlabelled_points(pairs):
    pairs = [(0, 1), *pairs]
    labelled = [(t, p) for t, p in pairs if t >= 0]
    ious = [
        sum(t == p == c for t, p in labelled) / sum(c in pair for pair in labelled)
        for c in {t for t, _ in labelled}
    ]
    scores = score(*zip(*pairs, strict=True)).as_dict()
    assert scores["miou"] == pytest.approx(sum(ious) / len(ious))
    assert scores["oa"] == pytest.approx(sum(t == p for t, p in labelled) / len(labelled))
