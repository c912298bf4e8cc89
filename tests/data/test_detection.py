import numpy as np
import pytest
import torch
from torch.testing import assert_close

from pcdet3d.data import detection
from pcdet3d.data.detection import GeneratedScenes, ScanNet, generate_scene
from pcdet3d.data.scene_loading import ScenePlanner
from tests.tiny_scans import BOXES, write_scannet, write_votenet


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scannet")
    root = write_scannet(folder / "data")
    write_votenet(root, "scene0009_00")  # in neither list
    settings = {"num_points": 128, "batch_size": 4, "cache_dir": folder / "cache"}
    return lambda **changes: ScanNet(root, **settings | changes)


def rooms(entries):
    return [int(entry.name[5:9]) for entry in entries]


def test_the_official_split_unless_val_rooms_is_given(make):
    assert rooms(make().training_rooms) == [0, 1, 2, 3]
    assert rooms(make().held_out_rooms) == [4, 5, 6]
    chosen = make(val_rooms=["scene000[15]*"])
    assert rooms(chosen.training_rooms) == [0, 2, 3, 4, 6, 9]
    assert rooms(chosen.held_out_rooms) == [1, 5]


def test_a_batch_pads_its_boxes(make):
    (batch,) = make(use_color=True, use_height=True).train_dataloader()
    assert [tuple(part.shape) for part in batch] == [(4, 128, 3), (4, 128, 4), (4, 2, 6), (4, 2)]
    assert sorted(batch.labels.tolist()) == [[-1, -1], *[[2, 3]] * 3]


def test_batches_follow_from_the_seed_whatever_the_workers(make):
    assert_close(*(list(make(num_workers=workers).train_dataloader()) for workers in (0, 1)))


def test_each_process_and_epoch_has_its_own_seeds_and_an_epoch_has_each_scene_once():
    seeds = set()
    for epoch in range(2):
        planners = [ScenePlanner(range(6), 2, rank, seed=3) for rank in range(2)]
        for planner in planners:
            planner.set_epoch(epoch)
        plans = [plan for planner in planners for plan in planner]
        assert sorted(index for index, _ in plans) == list(range(6))
        seeds |= {seed for _, seed in plans}
    assert len(seeds) == 12


def test_a_large_scan_is_thinned_after_its_boxes_are_taken(make, monkeypatch):
    monkeypatch.setattr(detection, "_STORED_POINTS", 20)
    (scene,) = make(num_points=8, val_rooms=["scene0004_00"]).val_dataloader()
    assert len(np.unique(scene.points, axis=0)) == len(scene.colors) == 20
    assert scene.boxes == pytest.approx(BOXES[:, :6], abs=1e-6)


def test_generated_scenes_have_furniture_of_the_right_height():
    scenes = [generate_scene(seed) for seed in range(5)]
    boxes, labels = (torch.from_numpy(np.concatenate([s[i] for s in scenes])) for i in (2, 3))
    tops = boxes[:, 2] + boxes[:, 5] / 2
    expected = {"table": 0.75, "chair": 0.92, "sofa": 0.83, "door": 2.1}
    for name, top in expected.items():
        own = tops[labels == GeneratedScenes.classes.index(name)]
        assert own.median() == pytest.approx(top, abs=0.12)
