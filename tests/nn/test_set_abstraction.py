import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from pcdet3d.nn import SetAbstraction
from pcdet3d.ops import reference


def make(in_channels, channels=(16, 8, 12), **settings):
    torch.manual_seed(0)
    layer = SetAbstraction(in_channels, channels, **{"radius": 0.3, "k": 5, **settings}).double()
    with torch.no_grad():
        for values in layer.parameters():
            values.normal_()
    points = torch.rand(2, 50, 3, dtype=torch.float64, requires_grad=True)
    features = torch.randn(2, 50, in_channels, dtype=torch.float64, requires_grad=True)
    return layer, points, features


def literal(layer, clouds):
    """One row for each centre of each `(points, features, centers)`, one ball at a time."""
    balls = []
    for points, features, centers in clouds:
        for center in centers:
            hits = [i for i, p in enumerate(points) if (p - center).norm() < layer.radius]
            hits = (hits + hits[:1] * layer.k)[: layer.k]
            balls.append(torch.cat([(points[hits] - center) / layer.radius, features[hits]], 1))
    x = torch.cat(balls)
    for step in layer.mlp:
        norm = step.norm
        running = (None, None) if layer.training else (norm.running_mean, norm.running_var)
        x = F.batch_norm(x @ step.linear.weight.T, *running, norm.weight, norm.bias, layer.training)
        x = x.relu()
    return x.view(len(balls), layer.k, -1).amax(1)


def assert_same_with_gradients(result, expected, leaves):
    assert_close(result, expected)
    grad = torch.randn_like(result)
    assert_close(*(torch.autograd.grad(output, leaves, grad) for output in (result, expected)))


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("in_channels", [0, 3, 4, 20])
@pytest.mark.parametrize("channels", [(16,), (16, 8, 12)])
def test_equals_the_plain_form(channels, in_channels, training):
    layer, points, features = make(in_channels, channels, num_centers=7)
    result = layer.train(training)(points, features if in_channels else None)
    centers = reference.group(points, reference.furthest_point_sample(points.detach(), 7))
    assert_close(result.points, centers)
    assert result.lengths is None
    expected = literal(layer, zip(points, features, centers, strict=True)).view(2, 7, -1)
    leaves = [points, *[features] * (in_channels > 0), *layer.parameters()]
    assert_same_with_gradients(result.features, expected, leaves)


@pytest.mark.parametrize("in_channels", [2, 20])
def test_padding_changes_nothing_even_if_it_is_nan(in_channels):
    layer, points, features = make(in_channels, num_centers=7)
    with torch.no_grad():
        points[1, 4:], features[1, 4:] = 0.5, torch.nan
    result = layer(points, features, lengths=torch.tensor([50, 4]))
    assert result.lengths.tolist() == [7, 4]
    clouds = [(points[0], features[0], 7), (points[1, :4], features[1, :4], 4)]
    clouds = [(p, f, p[reference.furthest_point_sample(p[None], m)[0]]) for p, f, m in clouds]
    expected = F.pad(literal(layer, clouds), (0, 0, 0, 3)).view(2, 7, -1)
    assert_same_with_gradients(result.features, expected, [points, features, *layer.parameters()])


def test_given_centers_and_an_empty_ball():
    layer, points, features = make(6)
    centers = torch.cat([points[:, :3] + 0.01, points[:, :1] + 9], 1)
    result = layer.eval()(points, features, centers=centers).features
    expected = literal(layer, zip(points, features, centers[:, :3], strict=True))
    assert_close(result, F.pad(expected.view(2, 3, -1), (0, 0, 0, 1)))


@pytest.mark.parametrize("in_channels", [1, 20])
def test_autocast_far_from_the_origin(in_channels):
    layer, points, features = make(in_channels, num_centers=7)
    layer, points, features = layer.float().eval(), points.float() + 1000, features.float()
    with torch.autocast("cpu", torch.bfloat16):
        result = layer(points, features).features
    result.sum().backward()
    expected = layer(points, features).features
    assert result.dist(expected) < 0.03 * expected.norm()


def test_mistakes_are_named():
    layer, points, features = make(6)
    with pytest.raises(ValueError, match="expected 6 features per point, got 0"):
        layer(points, centers=points)
    with pytest.raises(ValueError, match="num_centers"):
        layer(points, features)
    with pytest.raises(ValueError, match="center_lengths needs centers"):
        layer(points, features, center_lengths=torch.tensor([1, 1]))
    with pytest.raises(ValueError, match="positive radius"):
        make(6, radius=0)
