import pytest
import torch
from torch import nn
from torch.testing import assert_close

from pcdet3d.nn import Attention, Memory, MultiScaleAttention, _blockwise_attention, radius_mask
from pcdet3d.nn._blockwise_attention import blockwise_attention


def randomised(layer):
    torch.manual_seed(0)
    for parameter in layer.double().parameters():
        nn.init.normal_(parameter, std=0.4)
    return layer


def leaves(*shapes, dtype=torch.float64):
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


def z(layer, head, q, k, v):
    """The paper's equation 1 for one head: softmax(Q Wq (K Wk)^T / sqrt(d)) (V Wv)."""
    d = layer.head_width
    own = slice(head * d, (head + 1) * d)
    q, k, v = (
        x @ w.weight[own].T + w.bias[own]
        for x, w in ((q, layer.query), (k, layer.key), (v, layer.value))
    )
    return torch.softmax(q @ k.mT / d**0.5, dim=-1) @ v


@pytest.mark.parametrize("form", ["split", "fused"])
def test_multi_scale_attention_is_the_papers_and_both_memories_learn(form):
    layer = randomised(MultiScaleAttention(16, 4, form=form))
    inputs = q, k1, v1, k2, v2 = leaves((2, 5, 16), *[(2, 7, 16)] * 2, *[(2, 14, 16)] * 2)
    if form == "split":
        a1 = [z(layer, head, q, k1, v1) for head in (0, 1)]
        a2 = [z(layer, head, q, k2, v2) for head in (2, 3)]
        heads = a1 + a2
    else:
        pairs = [[z(layer, head, q, k1, v1), z(layer, head, q, k2, v2)] for head in range(4)]
        heads = [layer.fuse(torch.cat(pair, dim=-1)) for pair in pairs]
    expected = layer.out(torch.cat(heads, dim=-1))
    result = layer(q, Memory(k1, v1), Memory(k2, v2))
    assert_close(result, expected)
    ours, literal = (torch.autograd.grad(y.square().sum(), inputs) for y in (result, expected))
    assert_close(ours, literal)
    assert all(grad.abs().amax(dim=2).min() > 0 for grad in ours)  # every token of each memory


def test_masked_attention_equals_torchs_layer():
    layer = randomised(Attention(12, 3))
    theirs = nn.MultiheadAttention(12, 3, batch_first=True).double()
    parts = layer.query, layer.key, layer.value
    theirs.in_proj_weight = nn.Parameter(torch.cat([part.weight for part in parts]))
    theirs.in_proj_bias = nn.Parameter(torch.cat([part.bias for part in parts]))
    theirs.out_proj = layer.out
    q, k, v, points = leaves(*[(2, 9, 12)] * 3, (2, 9, 3))
    forbidden = (torch.cdist(points, points) >= 1.5).repeat_interleave(3, dim=0)
    assert 0 < forbidden.float().mean() < 1
    result = layer(q, Memory(k, v), radius_mask(points, 1.5))
    assert_close(result, theirs(q, k, v, attn_mask=forbidden)[0])


def test_a_pair_at_exactly_the_radius_is_forbidden():
    points = torch.tensor([[[0.0, 0, 0], [0.5, 0, 0], [0.75, 0, 0]]])
    assert radius_mask(points, 0.5)[0, 0, 1].tolist() == [-torch.inf, 0, 0]


@pytest.mark.parametrize(
    ("size", "block", "dtype"), [(11, 40, torch.float64), (400, 400 * 256, torch.float32)]
)
@pytest.mark.parametrize("dropout", [0.0, 0.25])
def test_blocks_are_plain_attention_under_the_same_mask(monkeypatch, size, block, dtype, dropout):
    monkeypatch.setattr(_blockwise_attention, "_BLOCK_SIZE", block)
    torch.manual_seed(0)
    inputs = q, k, v = leaves(*[(2, 2, size, size)] * 3, dtype=dtype)
    bias = radius_mask(torch.rand(2, size, 3, dtype=dtype), 0.7)

    def attend(values):
        torch.manual_seed(1)
        return blockwise_attention(q, k, values, bias, dropout)

    kept = attend(torch.eye(size, dtype=dtype).expand_as(v)) > 0  # the weights themselves
    expected = ((q @ k.mT / size**0.5 + bias).softmax(dim=3) * kept / (1 - dropout)) @ v
    result, grad = attend(v), torch.randn_like(v)
    assert_close(result, expected)
    assert_close(*(torch.autograd.grad(y, inputs, grad) for y in (result, expected)))


def test_each_weight_is_dropped_independently_at_the_given_rate(monkeypatch):
    monkeypatch.setattr(_blockwise_attention, "_BLOCK_SIZE", 128 * 64)
    torch.manual_seed(0)
    flat, identity = torch.zeros(2, 2, 128, 128), torch.eye(128).expand(2, 2, -1, -1)
    calls = torch.stack([blockwise_attention(flat, flat, identity, None, 0.3) for _ in "ab"])
    assert calls.mean() == pytest.approx(1 / 128, rel=0.01)
    blocks = (calls == 0).float().view(16, -1)  # calls, scenes, heads and blocks of rows
    assert blocks.mean() == pytest.approx(0.3, abs=0.005)
    assert (blocks.corrcoef() - torch.eye(16)).abs().max() < 0.05


def test_dropout_acts_only_in_training_and_stores_no_attention_map():
    layer, (tokens,) = Attention(8, 2, dropout=0.5), leaves((1, 200, 8), dtype=torch.float32)
    memory, saved = Memory(tokens, tokens), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.numel()), lambda t: t):
        assert not layer(tokens, memory).equal(layer(tokens, memory))
    assert max(saved) <= tokens.numel()
    assert layer.eval()(tokens, memory).equal(layer(tokens, memory))


def test_heads_that_do_not_divide_are_refused():
    with pytest.raises(ValueError, match="10 channels cannot be divided among 4 heads"):
        Attention(10, 4)
    with pytest.raises(ValueError, match="3 heads cannot be split"):
        MultiScaleAttention(12, 3)
