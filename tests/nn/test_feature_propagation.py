import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from pcdet3d.nn import FeaturePropagation


def make(sources, in_channels=4, power=2):
    """The sources are the first of the points, so some distances are 0."""
    torch.manual_seed(0)
    layer = FeaturePropagation(6, in_channels, (8, 5), power).double()
    points = torch.rand(2, 30, 3, dtype=torch.float64)
    coarse = torch.randn(2, sources, 6, dtype=torch.float64, requires_grad=True)
    features = torch.randn(2, 30, in_channels, dtype=torch.float64, requires_grad=True)
    return layer, (points[:, :sources], coarse, points, features)


def literal(layer, clouds):
    """One row for each point of each cloud, in training mode."""
    rows = []
    for sources, coarse, points, features in clouds:
        for point, own in zip(points, features, strict=True):
            distances, nearest = (sources - point).norm(dim=1).sort()
            weights = 1 / (distances[:3] + 1e-8) ** layer.power
            rows.append(torch.cat([weights @ coarse[nearest[:3]] / weights.sum(), own]))
    x = torch.stack(rows)
    for step in (layer, *layer.mlp):
        x = x @ step.linear.weight.T
        x = F.batch_norm(x, None, None, step.norm.weight, step.norm.bias, training=True).relu()
    return x


def assert_same_with_gradients(result, expected, leaves):
    assert_close(result, expected)
    grad = torch.randn_like(result)
    assert_close(*(torch.autograd.grad(output, leaves, grad) for output in (result, expected)))


@pytest.mark.parametrize("sources", [1, 2, 9])
@pytest.mark.parametrize(("in_channels", "power"), [(0, 2), (4, 1), (4, 2)])
def test_equals_the_plain_form(sources, in_channels, power):
    layer, inputs = make(sources, in_channels, power)
    given = inputs if in_channels else inputs[:3]
    expected = literal(layer, zip(*inputs, strict=True)).view(2, 30, 5)
    assert_same_with_gradients(layer(*given), expected, [*given[1::2], *layer.parameters()])


def test_padding_changes_nothing_even_if_it_is_nan():
    layer, inputs = make(9)
    _, coarse, _, features = inputs
    with torch.no_grad():
        coarse[1, 2:], features[1, 20:] = torch.nan, torch.nan
    result = layer(*inputs, coarse_lengths=torch.tensor([9, 2]), lengths=torch.tensor([30, 20]))
    short = [values[1, :length] for values, length in zip(inputs, (2, 2, 20, 20), strict=True)]
    expected = F.pad(literal(layer, [[values[0] for values in inputs], short]), (0, 0, 0, 10))
    leaves = [coarse, features, *layer.parameters()]
    assert_same_with_gradients(result, expected.view(2, 30, 5), leaves)


def test_autocast():
    layer, inputs = make(9)
    layer, inputs = layer.float().eval(), [values.float() for values in inputs]
    with torch.autocast("cpu", torch.bfloat16):
        result = layer(*inputs)
    result.sum().backward()
    assert result.dist(layer(*inputs)) < 0.03 * result.norm()


def test_missing_features_are_named():
    layer, inputs = make(9)
    with pytest.raises(ValueError, match=r"expected \(6, 4\) features .* got \(6, 0\)"):
        layer(*inputs[:3])
