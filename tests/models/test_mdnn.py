import copy

import pytest
import torch
import torch.nn.functional as F
from scipy.spatial import KDTree

from pcdet3d.models import MDNN
from pcdet3d.models.mdnn_reference import mdnn_logits
from pcdet3d.nn import LFAU, MFFM, BatchNorm, GraphAttention, RandLABlock

NARROW = (6, 8, 12, 16, 20, 24)


def scipy_nearest(points, queries, k):
    found = [
        KDTree(p).query(q, [*range(1, k + 1)])[1] for p, q in zip(points, queries, strict=True)
    ]
    return torch.stack([torch.from_numpy(indices) for indices in found])


def cloud(batch, size, dtype=torch.float32):
    torch.manual_seed(size)
    return 3 * torch.rand(batch, size, 3, dtype=dtype), torch.rand(batch, size, 4, dtype=dtype)


def with_used_norms(net):
    """Weights of 1 and means of 0 would hide a missing factor."""
    for module in net.modules():
        if isinstance(module, BatchNorm):
            for tensor in (module.weight, module.bias, module.running_mean, module.running_var):
                tensor.data += 0.3 * torch.rand_like(tensor)
    return net


def run(net, logits):
    """Everything that a step computes, by name."""
    labels = torch.arange(logits[0].shape[1], device=logits[0].device).repeat(len(logits[0]), 1) % 5
    sum(F.cross_entropy(values.transpose(1, 2), labels) for values in logits).backward()
    return {
        **{f"logits {number}": values.detach() for number, values in enumerate(logits)},
        **{f"gradient of {name}": value.grad for name, value in net.named_parameters()},
        **dict(net.named_buffers()),
    }


def fused_and_plain(net, points, features):
    plain = copy.deepcopy(net).double()
    torch.manual_seed(0)
    shuffle = torch.randperm(points.shape[1])
    torch.manual_seed(0)
    fused = run(net, net.all_logits(points, features))
    logits = mdnn_logits(plain, points.double(), features.double(), shuffle, scipy_nearest)
    return fused, run(plain, logits)


@pytest.mark.parametrize("training", [True, False], ids=["train", "eval"])
@pytest.mark.parametrize(
    "settings",
    [{}, {"widths": NARROW, "nested": False}, {"widths": (5, 7, 9), "multi_loss": False}],
    ids=["paper", "u-shape", "odd-widths"],
)
def test_equals_the_plain_network_in_float64(settings, training):
    points, features = cloud(2, 1100, torch.float64)
    net = with_used_norms(MDNN(4, 5, dropout=0, **settings)).double().train(training)
    fused, plain = fused_and_plain(net, points, features)
    torch.testing.assert_close(fused, plain, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("training", [True, False], ids=["train", "eval"])
def test_float32_stays_close_to_float64_on_a_real_room(samples, training):
    rows = (samples / "s3dis/Area_6/office_1/Annotations").glob("*.txt")
    lines = [line.split() for path in sorted(rows) for line in path.read_text().splitlines()]
    room = torch.tensor([[float(value) for value in line] for line in lines[::16]])[None]
    torch.manual_seed(1)
    points = room[..., :3] - room[..., :3].mean(1)
    points += 1e-3 * torch.rand_like(points)  # SciPy breaks ties in its own way
    net = with_used_norms(MDNN(3, 5, dropout=0)).train(training)
    fused, plain = fused_and_plain(net, points, room[..., 3:] / 255)
    gradients = [name for name in plain if name.startswith("gradient")]
    actual, wanted = (
        torch.cat([x.pop(name).flatten() for name in gradients]) for x in (fused, plain)
    )
    # A rounding error can switch a max or a leaky ReLU, so gradients are compared as a whole.
    assert (actual - wanted).norm() < 0.02 * wanted.norm()
    torch.testing.assert_close(fused, plain, rtol=1e-3, atol=1e-3, check_dtype=False)


def count(net, kind):
    return sum(isinstance(module, kind) for module in net.modules())


@pytest.mark.parametrize(
    ("settings", "fusions", "lfaus", "randla_blocks", "heads"),
    [
        ({}, 15, 21, 0, 6),
        ({"nested": False}, 5, 11, 0, 2),
        ({"block": "randla"}, 15, 0, 21, 6),
        ({"multi_loss": False}, 15, 21, 0, 1),
    ],
)
def test_ablations_train_every_parameter(settings, fusions, lfaus, randla_blocks, heads):
    net = MDNN(4, 5, widths=NARROW, **settings)
    assert [count(net, kind) for kind in (MFFM, LFAU, RandLABlock)] == [
        fusions,
        lfaus,
        randla_blocks,
    ]
    logits = net.all_logits(*cloud(2, 2000))
    assert len(logits) == heads
    results = run(net, logits)
    assert all(values.isfinite().all() and values.any() for values in results.values())


@pytest.mark.parametrize("training", [True, False], ids=["train", "eval"])
@pytest.mark.parametrize("size", [1, 2, 15, 32, 1003])
def test_takes_any_number_of_points(size, training):
    logits = MDNN(4, 5, widths=NARROW).train(training)(*cloud(1, size))
    assert logits.shape == (1, size, 5)
    assert logits.isfinite().all()


def test_eval_is_repeatable_and_leaves_the_random_state_alone():
    net, (points, features) = MDNN(4, 5, widths=NARROW).eval(), cloud(3, 700)
    state = torch.get_rng_state()
    logits = net(points, features)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(net.all_logits(points, features)[0], logits)
    torch.testing.assert_close(net(points[1:2], features[1:2]), logits[1:2])


def test_training_draws_new_levels():
    net, (points, _) = MDNN(4, 5, widths=NARROW), cloud(1, 700)
    assert not torch.equal(*(net.pyramid(points).levels[1].points for _ in range(2)))


def test_saves_nothing_the_size_of_its_edges():
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: sizes.append(x.numel()) or x, lambda x: x
    ):
        MDNN(4, 5, widths=(16, 32)).all_logits(*cloud(1, 1000))
    assert 0 < max(sizes) <= 1000 * 16 * 3


def test_graph_attention_stays_in_float32_under_autocast():
    points, features = cloud(1, 500)
    level = MDNN(4, 5).pyramid(points).levels[0]
    layer = GraphAttention(4)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = layer(features.bfloat16(), level)
    assert torch.equal(mixed, layer(features.bfloat16().float(), level))


def test_names_the_shapes_it_takes():
    points, features = cloud(1, 50)
    with pytest.raises(ValueError, match=r"\(B, N, 6\).*\(1, 50, 4\)"):
        MDNN(6, 5)(points, features)
    with pytest.raises(ValueError, match="widths must be 2 to 6"):
        MDNN(6, 5, widths=(16,))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_results_of_the_cpu():
    points, features = cloud(2, 1100, torch.float64)
    net = with_used_norms(MDNN(4, 5)).double().eval()
    on_gpu = copy.deepcopy(net).cuda()
    actual = run(on_gpu, on_gpu.all_logits(points.cuda(), features.cuda()))
    wanted = run(net, net.all_logits(points, features))
    torch.testing.assert_close(actual, wanted, rtol=1e-8, atol=1e-10, check_device=False)
