import pytest
import torch
import torch.nn.functional as F

from pcdet3d.nn import Dropout, Linear


@pytest.mark.parametrize("rows", [7, 5000])
def test_linear_equals_torch(rows):
    torch.manual_seed(0)
    layer, features = Linear(48, 16), torch.randn(rows, 3, 48).transpose(0, 1).requires_grad_()
    inputs, grad = (features, layer.weight, layer.bias), torch.randn(3, rows, 16) / rows**0.5
    actual, wanted = layer(features), F.linear(*inputs)
    torch.testing.assert_close(actual, wanted)
    gradients = [torch.autograd.grad(result, inputs, grad) for result in (actual, wanted)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
def test_dropout_keeps_the_mean_in_every_position_of_a_word(p):
    torch.manual_seed(0)
    result = Dropout(p)(torch.ones(100_001, 4))
    assert (result == 0).float().mean(0).tolist() == pytest.approx([p] * 4, abs=0.005)
    assert result.unique().tolist() == pytest.approx([0, 1 / (1 - p)], rel=1e-3)


def test_dropout_follows_the_seed_and_the_mode():
    layer, features = Dropout(0.5), torch.ones(999)
    results = []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        results.append(layer(features))
    assert torch.equal(results[0], results[1])
    assert not torch.equal(results[0], results[2])
    assert torch.equal(layer.eval()(features), features)
