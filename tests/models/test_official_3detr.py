import numpy as np
import pytest
import torch
from torch.testing import assert_close

from pcdet3d import ops
from pcdet3d.data.scene_loading import TrainingScene, collate_scenes
from pcdet3d.models import LODNet
from pcdet3d.models.lodnet import scene_bounds
from pcdet3d.tasks.detection_loss import DetectionLoss, match
from tests.golden import checksum, official_weights, recorded


@pytest.fixture(scope="module", params=["3detr", "3detr_m"])
def run(request, samples):
    """The recording, its batch, and our predictions and inner features for that."""
    golden, scenes = recorded(samples, f"forward_{request.param}")
    scenes = [scene._replace(points=np.round(scene.points * 128) / 128) for scene in scenes]
    assert [checksum(scene.points) for scene in scenes] == golden["points_crc32"].tolist()
    batch = collate_scenes([TrainingScene(*map(torch.from_numpy, scene)) for scene in scenes])
    net = LODNet.from_3detr(official_weights(samples, request.param)).eval()
    inner = {}
    for name, module in {
        "pre_encoder_features": net.pre_encoder,
        "encoder_layer0_features": net.encoder[0],
        "encoder_features": net.encoder[-1],
        "memory": net.projection,
        "query_embedding": net.query_mlp,
    }.items():
        module.register_forward_hook(lambda _, __, out, name=name: inner.update({name: out}))
    with torch.no_grad():
        return golden, batch, net(batch.points), inner


def assert_matches(ours, golden, tolerance):
    assert_close(ours, torch.as_tensor(golden), atol=tolerance, rtol=0, check_dtype=False)


def test_one_sampling_gives_every_point_set(run):
    golden, batch, _, inner = run
    assert_matches(ops.furthest_point_sample(batch.points, 2048), golden["fps_indices"], 0)
    assert_matches(inner["pre_encoder_features"].points[:, :256], golden["query_xyz"], 0)
    if "interim_fps_indices" in golden:
        assert (golden["interim_fps_indices"] == np.arange(1024)).all()


def test_features_and_outputs_of_all_layers(run):
    golden, _, predictions, inner = run
    for name, features in inner.items():
        assert_matches(getattr(features, "features", features)[:, ::32], golden[name], 2e-4)
    for name, values in predictions._asdict().items():
        assert_matches(values, golden[name], 2e-4)


def test_matching_and_loss_terms(run):
    golden, batch, predictions, _ = run
    layers, scenes, queries, rows = match(predictions, batch.boxes, batch.labels)
    matched = torch.full(golden["matched_query"].shape, -1).index_put(
        (layers, scenes, rows), queries
    )
    assert_matches(matched, golden["matched_query"], 0)
    extent, count = scene_bounds(batch.points)[1], (batch.labels >= 0).sum()
    terms = DetectionLoss().terms(predictions, batch.boxes, batch.labels, extent, count)
    for name, term in terms.items():
        assert_matches(term, golden["loss_" + name.replace("classification", "sem_cls")], 1e-4)
    assert_matches(sum(terms.values()).sum(), golden["loss_total_without_angle"], 1e-4)


def test_a_lodnet_starts_from_3detr(samples):
    weights = official_weights(samples, "3detr")
    plain = LODNet.from_3detr({f"module.{key}": value.numpy() for key, value in weights.items()})
    net = LODNet.from_3detr(weights, dense_memory="coordinates", dense_attention="fused")
    assert_close({key: net.state_dict()[key] for key in plain.state_dict()}, plain.state_dict())
    assert net.load_weights(plain.state_dict()) == ["decoder.0.cross_attention.fuse", "dense_mlp"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: w.pop("pos_embedding.gauss_B"), "not the weights of 3DETR"),
        (lambda w: w.pop("decoder.norm.weight"), "incomplete"),
        (lambda w: w.pop("decoder.layers.3.linear1.bias"), "expand.bias is absent in the weights"),
        (lambda w: w.update({"extra": torch.ones(2)}), "absent in this network"),
        (lambda w: w.update({"mlp_heads.angle_cls_head.layers.8.bias": torch.ones(12)}), "rotated"),
    ],
)
def test_other_weights_are_refused(samples, change, message):
    weights = official_weights(samples, "3detr")
    change(weights)
    with pytest.raises(ValueError, match=message):
        LODNet.from_3detr(weights)
