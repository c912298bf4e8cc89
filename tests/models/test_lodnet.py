from copy import deepcopy

import pytest
import torch
from torch.testing import assert_close

from pcdet3d import ops
from pcdet3d.models import LODNet
from pcdet3d.models.lodnet import upsample
from pcdet3d.models.lodnet_reference import Searches, lodnet_predictions

SMALL = {
    "num_classes": 3,
    "width": 16,
    "num_tokens": 24,
    "num_queries": 6,
    "radius": 0.6,
    "neighbors": 8,
    "encoder_layers": 2,
    "decoder_layers": 2,
    "mask_radii": (1.0, 2.0),
}
NO_DROPOUT = dict.fromkeys(("encoder_dropout", "decoder_dropout", "head_dropout"), 0.0)


def small(**settings):
    torch.manual_seed(0)
    return LODNet(**SMALL | settings), 3 * torch.rand(2, 200, 3)


@pytest.mark.parametrize(
    ("settings", "count"),
    [  # the official counts, less the 264,706 of the angle heads
        ({"dense_memory": "none"}, 7_040_985),
        ({"dense_memory": "none", "encoder": "masked"}, 7_173_849),
        ({}, 7_040_985 + 33_408),
        ({"dense_attention": "fused"}, 7_040_985 + 33_408 + 6_208),
    ],
)
def test_published_parameter_counts(settings, count):
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in LODNet(**settings).parameters()) == count


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("encoder", ["vanilla", "masked"])
@pytest.mark.parametrize(
    ("memory", "form"),
    [("none", "split"), ("coordinates", "split"), ("coordinates", "fused"), ("features", "split")],
)
def test_equals_plain_torch_and_every_parameter_learns(encoder, memory, form, training):
    settings = {"encoder": encoder, "dense_memory": memory, "dense_attention": form}
    settings["query_features"] = memory == "features"
    net, points = small(in_channels=4, **settings, **NO_DROPOUT)
    net, points, features = net.double().train(training), points.double(), torch.randn(2, 200, 4)
    for parameter in net.parameters():  # else the decoder's zero state hides its first layer
        parameter.data += 0.1 * torch.randn_like(parameter)
    twin = deepcopy(net)
    ours = net(points, features.double())
    expected = lodnet_predictions(twin, points, features.double(), Searches())
    assert [tuple(part.shape) for part in ours] == [(2, 2, 6, 4), (2, 2, 6, 3), (2, 2, 6, 3)]
    assert_close(ours, expected)
    for predictions in (ours, expected):
        sum(part.sin().sum() for part in predictions).backward()
    assert_close([p.grad for p in net.parameters()], [p.grad for p in twin.parameters()])
    assert_close(net.state_dict(), twin.state_dict())
    idle = {name for name, parameter in net.named_parameters() if not parameter.grad.any()}
    # The first self-attention sees one state in all queries, and softmax ignores a key's bias.
    assert all("decoder.0.self_" in name or name.endswith("key.bias") for name in idle), idle


def test_upsampling_weighs_by_inverse_squared_distance():
    points = torch.tensor([[[1.0, 0, 0], [0, 2, 0], [0, 0, 4], [9, 9, 9]]])
    values = torch.tensor([[[21.0], [42], [84], [1000]]])
    dense = torch.cat([torch.zeros(1, 1, 3), points], dim=1)
    between = (21 + 42 / 4 + 84 / 16) / (1 + 1 / 4 + 1 / 16)
    assert upsample(values, points, dense).flatten().tolist() == pytest.approx(
        [between, 21, 42, 84, 1000]
    )


def test_one_sampling_serves_the_whole_network(monkeypatch):
    net, points = small(encoder="masked")
    sample, sizes = ops.furthest_point_sample, []
    monkeypatch.setattr(ops, "furthest_point_sample", lambda p, n: sizes.append(n) or sample(p, n))
    net(points)
    assert sizes == [24]


def test_boxes_move_with_the_scene():
    net, points = small()
    net, points, shift = net.double().eval(), points.double(), torch.tensor([40.0, -7, 3])
    here, there = net(points), net(points + shift)
    assert_close(there._replace(centers=there.centers - shift), here)


@pytest.mark.parametrize("points", [torch.ones(1, 60, 3), torch.rand(1, 5, 3)], ids=["flat", "few"])
def test_degenerate_scenes_give_finite_boxes(points):
    assert all(part.isfinite().all() for part in small()[0](points))


def test_autocast_keeps_boxes_in_float32():
    net, points = small(encoder="masked", dense_memory="features")
    with torch.autocast("cpu", torch.bfloat16):
        sum(part.sum() for part in net(points)).backward()
        halved = net.eval()(points + 1000)
    assert all(parameter.grad.isfinite().all() for parameter in net.parameters())
    assert_close(halved, net(points + 1000), atol=0.05, rtol=0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"encoder": "mask"}, "encoder must be one of"),
        ({"dense_memory": None}, "dense_memory must be one of"),
        ({"encoder": "masked", "num_queries": 13}, "from 1 to the 12 tokens"),
        ({"encoder": "masked", "encoder_layers": 3}, "mask_radii must be 3 radii"),
        ({"decoder_layers": 0}, "a layer each"),
        ({"in_channels": 3}, r"features \(B, N, 3\)"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        small(**settings)[0](torch.rand(1, 60, 3))
