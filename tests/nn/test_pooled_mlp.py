from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from pcdet3d.nn import SetAbstraction, _pooled_mlp
from pcdet3d.ops import reference


def plain(layer, points, features, centers):
    """The whole `(B, M, k, C)` activation, through torch's own batch norm."""
    indices = reference.ball_query(points, centers, layer.radius, layer.k).indices
    offsets = (reference.group(points, indices) - centers[:, :, None]) / layer.radius
    values = torch.cat([offsets, reference.group(features, indices)], dim=3)
    for unit in layer.mlp:
        values = reference.batch_norm(values @ unit.linear.weight.T, unit.norm.state)
    return values.max(dim=2).values


def outcomes(layer, run, *inputs):
    points, features, centers = (values.clone().requires_grad_() for values in inputs)
    result = run(layer, points, features, centers)
    weights = torch.linspace(-1, 2, result.numel()).view_as(result)
    wrt = [points, features, centers, *layer.parameters()]
    return [result, *torch.autograd.grad((weights * result).sum(), wrt), *layer.buffers()]


def chunked(layer, points, features, centers):
    return layer(points, features, centers=centers).features


def case(channels, size, num_centers, k):
    torch.manual_seed(0)
    layer = SetAbstraction(4, channels, radius=0.25, k=k).double()
    for unit in layer.mlp:
        nn.init.normal_(unit.norm.weight)  # negative scales make the minimum win
        nn.init.normal_(unit.norm.bias)
    points = torch.rand(2, size, 3).double()
    return layer, (points, torch.randn(2, size, 4).double(), points[:, :num_centers])


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("rows", [1, 24, 1000])
def test_any_chunk_size_gives_the_plain_values_gradients_and_statistics(
    monkeypatch, rows, training
):
    monkeypatch.setattr(_pooled_mlp, "_ROW_MULTIPLE", 8)
    monkeypatch.setattr(_pooled_mlp, "_CPU_CHUNK", 12 * rows)
    layer, inputs = case((8, 10, 12), size=150, num_centers=20, k=8)
    counts = reference.ball_query(inputs[0], inputs[2], 0.25, 8).counts
    assert counts.min() < 4 < 8 == counts.max()  # both padded and full balls
    layer.train(training)
    assert_close(outcomes(deepcopy(layer), chunked, *inputs), outcomes(layer, plain, *inputs))


def test_float32_statistics_hold_for_features_with_a_large_mean():
    layer, (points, features, centers) = case((64, 128, 256), size=1000, num_centers=150, k=64)
    inputs = points, (features + 100).float().double(), centers
    single = deepcopy(layer).float()
    result = chunked(single, *(values.float() for values in inputs))
    assert_close(result, plain(layer, *inputs).float(), atol=1e-3, rtol=0)
    assert_close(single.state_dict(), layer.float().state_dict(), atol=1e-5, rtol=1e-5)


def test_no_activation_is_kept_for_the_backward_pass():
    layer, inputs = case((16, 32, 32), size=1000, num_centers=100, k=32)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.numel()), lambda t: t):
        chunked(layer, *inputs)
    assert max(saved) <= 2 * 1000 * 7  # the input; the narrowest activation has 102,400 values


def test_nothing_but_empty_balls():
    layer, (points, features, centers) = case((8, 8), size=20, num_centers=3, k=4)
    before = deepcopy(layer.state_dict())
    result = chunked(layer, points, features, centers + 9)
    result.sum().backward()
    assert not result.any()
    assert not any(parameter.grad.any() for parameter in layer.parameters())
    assert_close(layer.state_dict(), before)
