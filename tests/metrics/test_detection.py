import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pcdet3d.data.scannet_readers import CLASSES
from pcdet3d.inference.detection import select_boxes
from pcdet3d.metrics import DetectionMetric
from tests.golden import recorded


def cubes(*xs):
    return torch.tensor([[x, 0, 0, 1, 1, 1] for x in xs]).float().view(-1, 6)


def score(*scenes, classes=("a",)):
    """Each scene is unit cubes along x: detections (x, label, score) and true ones (x, label)."""
    metric = DetectionMetric(classes)
    for found, true in scenes:
        found, true = torch.tensor(found).view(-1, 3).T, torch.tensor(true).view(-1, 2).T
        metric.update(cubes(*found[0]), found[1].long(), found[2], cubes(*true[0]), true[1].long())
    return metric.compute()


def test_hit_miss_hit():
    scores = score(([(0, 0, 0.9), (5, 0, 0.8), (10, 0, 0.7)], [(0, 0), (10, 0)])).as_dict()
    assert scores["map25"] == scores["map50"] == scores["ap25/a"] == pytest.approx(5 / 6)


def test_a_class_without_detections_scores_0_and_one_without_truth_is_left_out():
    scene = [(0, 0, 0.9), (5, 2, 0.8)], [(0, 0), (5, 1)]
    scores = score(scene, classes=("found", "missed", "unseen"))
    assert {key: value for key, value in scores.as_dict().items() if "25" in key} == {
        "map25": 0.5,
        "mar25": 0.5,
        "ap25/found": 1,
        "ap25/missed": 0,
    }
    rows = {line.split()[0]: line.split()[1:] for line in scores.table().splitlines()}
    assert rows["unseen"] == ["absent"] * 4 + ["0"]
    assert rows["mean"] == ["0.5000"] * 4 + ["2"]


@pytest.mark.parametrize(("shift", "expected"), [(0, (1, 1)), (0.5, (1, 0)), (1, (0, 0))])
def test_the_same_box_a_third_of_it_and_a_touching_one(shift, expected):
    scores = score(([(shift, 0, 0.9)], [(0, 0)])).as_dict()
    assert (scores["map25"], scores["map50"]) == expected


@pytest.mark.parametrize(("height", "expected"), [(0.5, (1, 0)), (0.25, (0, 0)), (0.0, (0, 0))])
def test_an_iou_at_the_threshold_and_a_box_without_volume_miss(height, expected):
    metric, label = DetectionMetric(["a"]), torch.tensor([0])
    metric.update(torch.tensor([[0, 0, 0, 1, 1, height]]), label, torch.ones(1), cubes(0), label)
    assert tuple(metric.compute().average_precision[:, 0]) == expected


def test_a_repeat_does_not_fall_back_on_the_second_best_box():
    scores = score(([(0, 0, 0.9), (0.05, 0, 0.8)], [(0, 0), (0.2, 0)]))
    assert scores.recall.tolist() == [[0.5], [0.5]]


def test_scenes_without_detections_or_truth():
    assert score(([], [(0, 0)])).as_dict()["map25"] == 0
    assert score(([(0, 0, 0.9)], []), ([], []), ([(0, 0, 0.5)], [(0, 0)])).as_dict()["map25"] == 0.5
    assert math.isnan(score(([], [])).as_dict()["map25"])


def test_equal_scores_do_not_depend_on_the_order_of_the_scenes():
    hit, miss = ([(0, 0, 0.5)], [(0, 0)]), ([(5, 0, 0.5)], [(0, 0)])
    assert score(hit, miss).as_dict()["map25"] == score(miss, hit).as_dict()["map25"] == 0.25


places = st.lists(st.integers(0, 12).map(lambda step: step / 4), max_size=6)


@given(st.lists(st.tuples(places, places.filter(len)), min_size=1, max_size=3), st.randoms())
def test_equals_a_walk_down_the_ranking(scenes, random):
    ranked = [(index, x) for index, (found, _) in enumerate(scenes) for x in found]
    random.shuffle(ranked)
    claimed, hits = set(), []
    for index, x in ranked:
        gap, nearest = min((abs(x - true), row) for row, true in enumerate(scenes[index][1]))
        hits.append((1 - gap) / (1 + gap) > 0.25 and (index, nearest) not in claimed)
        claimed |= {(index, nearest)} if hits[-1] else set()
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    area = sum(precision[rank:].max() for rank, hit in enumerate(hits) if hit)
    given_scenes = [
        (
            [(x, 0, -rank) for rank, (i, x) in enumerate(ranked) if i == index],
            [(x, 0) for x in true],
        )
        for index, (_, true) in enumerate(scenes)
    ]
    expected = area / sum(len(true) for _, true in scenes)
    assert score(*given_scenes).as_dict()["map25"] == pytest.approx(expected)


def test_post_processing_and_scores_equal_the_official_ones(samples):
    golden, scenes = recorded(samples, "ap_case")
    all_boxes = torch.from_numpy(np.concatenate([golden["centers"], golden["sizes"]], axis=2))
    metric = DetectionMetric(CLASSES)
    for scene, boxes, probabilities, keep in zip(
        scenes, all_boxes, torch.from_numpy(golden["probabilities"]), golden["keep"], strict=True
    ):
        found = select_boxes(probabilities, boxes, torch.from_numpy(scene.points))
        assert sorted(found.boxes.tolist()) == sorted(boxes[keep].tolist())
        metric.update(*found.once_per_class(), *map(torch.from_numpy, scene[2:]))
    scores, present = metric.compute(), golden["gt_count"] > 0
    assert scores.counts.tolist() == golden["gt_count"].tolist()
    for ours, name in ((scores.average_precision, "ap"), (scores.recall, "recall")):
        assert ours[:, present] == pytest.approx(golden[name][:, present], abs=1e-6)
    means = [scores.as_dict()[key] for key in ("map25", "map50", "mar25", "mar50")]
    assert means == pytest.approx(
        [*golden["map_present"], *golden["mean_recall_present"]], abs=1e-6
    )
