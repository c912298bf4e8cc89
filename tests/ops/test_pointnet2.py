"""The compatibility layer against loops that spell out what pointnet2_ops' kernels do."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from pcdet3d.ops import pointnet2
from pcdet3d.ops.pointnet2 import pointnet2_modules, pointnet2_utils


def squared(cloud, point):
    return ((cloud.detach().numpy() - point.detach().numpy()) ** 2).sum(1)


def literal_fps(xyz, npoint):
    result = torch.zeros(len(xyz), npoint, dtype=torch.int32)
    for b, cloud in enumerate(xyz):
        nearest = np.full(len(cloud), 1e10)
        for step in range(1, npoint):
            nearest = np.minimum(nearest, squared(cloud, cloud[result[b, step - 1]]))
            result[b, step] = nearest.argmax()
    return result


def literal_ball_query(radius, nsample, xyz, new_xyz):
    result = torch.zeros(*new_xyz.shape[:2], nsample, dtype=torch.int32)
    for b, m in np.ndindex(new_xyz.shape[:2]):
        hits = np.flatnonzero(squared(xyz[b], new_xyz[b, m]) < radius**2)[:nsample]
        for slot, hit in enumerate(hits):
            result[b, m, slot if slot else slice(None)] = hit
    return result


def literal_three_nn(unknown, known):
    distances = torch.full((*unknown.shape[:2], 3), torch.inf, dtype=unknown.dtype)
    indices = torch.zeros(distances.shape, dtype=torch.int32)
    for b, n in np.ndindex(unknown.shape[:2]):
        ranked = sorted((d, i) for i, d in enumerate(squared(known[b], unknown[b, n]).tolist()))
        for slot, (distance, index) in enumerate(ranked[:3]):
            distances[b, n, slot], indices[b, n, slot] = distance**0.5, index
    return distances, indices


def literal_group(features, idx):
    return torch.stack([cloud[:, rows.long()] for cloud, rows in zip(features, idx, strict=True)])


def literal_mlp(x, state, prefix, layers, bn):
    """In training mode, from the tensors of a state dict, by the original's keys."""
    for layer in range(layers):
        at = layer * (3 if bn else 2)
        x = torch.einsum("oi,bims->boms", state[f"{prefix}.{at}.weight"][..., 0, 0], x)
        if bn:
            affine = state[f"{prefix}.{at + 1}.weight"], state[f"{prefix}.{at + 1}.bias"]
            x = F.batch_norm(x, None, None, *affine, training=True).relu()
        else:
            x = (x + state[f"{prefix}.{at}.bias"][:, None, None]).relu()
    return x


def random(*shape, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.rand(shape, generator=generator, dtype=torch.float64, requires_grad=True)


def lattice(size, seed):
    """Distinct points whose distances are exact and often tie."""
    cells = np.random.default_rng(seed).permuted(np.tile(np.arange(64), (2, 1)), axis=1)[:, :size]
    return torch.tensor(np.stack(np.unravel_index(cells, (4, 4, 4)), -1) / 4, dtype=torch.float32)


def assert_same_with_gradients(result, expected, leaves):
    assert_close(result, expected)
    assert result.is_contiguous()
    grad = random(*result.shape, seed=9).detach() - 0.5
    assert_close(*(torch.autograd.grad(output, leaves, grad) for output in (result, expected)))


sizes, seeds = st.integers(1, 24), st.integers(0, 1000)


@given(sizes, sizes, seeds)
def test_furthest_point_sample_even_past_the_size_of_the_cloud(size, npoint, seed):
    xyz = lattice(size, seed)
    assert_close(pointnet2_utils.furthest_point_sample(xyz, npoint), literal_fps(xyz, npoint))


def test_points_near_the_origin_are_sampled():
    xyz = F.pad(torch.tensor([0.02, 0, 0.01, 0.03]).view(1, 4, 1), (0, 2))
    assert pointnet2_utils.furthest_point_sample(xyz, 2).tolist() == [[0, 1]]


@given(st.sampled_from([0.125, 0.25, 0.5, 2.0]), sizes, sizes, seeds)
def test_ball_query_with_empty_and_overfull_balls(radius, nsample, size, seed):
    arguments = radius, nsample, lattice(size, seed), lattice(5, seed + 1)
    assert_close(pointnet2_utils.ball_query(*arguments), literal_ball_query(*arguments))


@pytest.mark.parametrize("sources", [1, 2, 3, 30])
def test_three_nn_even_with_fewer_sources(sources):
    unknown, known = lattice(20, 0).requires_grad_(), lattice(sources, 1)
    distances, idx = pointnet2_utils.three_nn(unknown, known)
    assert_close((distances, idx), literal_three_nn(unknown, known))
    assert not distances.requires_grad
    assert distances.is_contiguous()
    assert idx.is_contiguous()


@pytest.mark.parametrize(
    ("name", "shape"), [("gather_operation", (2, 7)), ("grouping_operation", (2, 7, 4))]
)
def test_gathers(name, shape):
    features, idx = random(2, 5, 9), (random(*shape) * 9).int()
    result = getattr(pointnet2_utils, name)(features, idx)
    result -= 1  # as callers centre their groups
    assert_same_with_gradients(result, literal_group(features, idx) - 1, features)


def test_three_interpolate_does_not_normalise():
    features, idx, weight = random(2, 5, 9), (random(2, 7, 3) * 9).int(), random(2, 7, 3, seed=1)
    result = pointnet2_utils.three_interpolate(features, idx, weight)
    expected = (literal_group(features, idx) * weight[:, None]).sum(3)
    assert_same_with_gradients(result, expected, (features, weight))


def literal_query_and_group(radius, nsample, xyz, new_xyz, features):
    idx = literal_ball_query(radius, nsample, xyz, new_xyz)
    offsets = literal_group(xyz.mT, idx) - new_xyz.mT[..., None]
    return torch.cat([offsets, literal_group(features, idx)], 1)


@pytest.mark.parametrize(
    ("use_xyz", "given_features", "channels"),
    [(True, True, slice(8)), (False, True, slice(3, 8)), (True, False, slice(3))],
)
def test_groupers(use_xyz, given_features, channels):
    xyz, features = random(2, 30, 3), random(2, 5, 30, seed=1)
    new_xyz = random(2, 6, 3, seed=2).detach() * 2  # some of these balls are empty
    inputs = xyz, new_xyz, features if given_features else None
    leaves = [xyz] * use_xyz + [features] * given_features

    result = pointnet2_utils.QueryAndGroup(0.4, 4, use_xyz)(*inputs)
    expected = literal_query_and_group(0.4, 4, xyz, new_xyz, features)
    assert_same_with_gradients(result, expected[:, channels], leaves)

    expected = torch.cat([xyz.mT, features], 1)[:, channels, None]
    assert_same_with_gradients(pointnet2_utils.GroupAll(use_xyz)(*inputs), expected, leaves)


@pytest.mark.parametrize("bn", [True, False])
def test_set_abstraction_at_two_scales(bn):
    torch.manual_seed(0)
    scales = [(0.3, 4), (0.6, 8)]
    module = pointnet2_modules.PointnetSAModuleMSG(
        npoint=6, radii=[0.3, 0.6], nsamples=[4, 8], mlps=[[5, 8, 7], [5, 4, 9]], bn=bn
    ).double()
    xyz, features, state = random(2, 40, 3), random(2, 5, 40, seed=1), module.state_dict()
    state.update(module.named_parameters())
    centers = literal_group(xyz.mT, literal_fps(xyz, 6)).mT
    groups = [literal_query_and_group(*scale, xyz, centers, features) for scale in scales]
    pooled = [literal_mlp(x, state, f"mlps.{i}", 2, bn).amax(3) for i, x in enumerate(groups)]

    new_xyz, result = module(xyz, features)
    assert_close(new_xyz, centers)
    assert new_xyz.is_contiguous()
    assert_same_with_gradients(result, torch.cat(pooled, 1), (xyz, features, *module.parameters()))


def test_set_abstraction_over_the_whole_cloud():
    torch.manual_seed(0)
    widths = [5, 8]
    module = pointnet2_modules.PointnetSAModule(mlp=widths).double()
    xyz, features = random(2, 40, 3), random(2, 5, 40, seed=1)
    group = torch.cat([xyz.mT, features], 1)[:, :, None]
    new_xyz, result = module(xyz, features)
    assert new_xyz is None
    assert widths == [5, 8]
    expected = literal_mlp(group, module.state_dict(), "mlps.0", 1, True).amax(3)
    assert_same_with_gradients(result, expected, (xyz, features))


@pytest.mark.parametrize("sources", [None, 1, 2, 10])
def test_feature_propagation(sources):
    torch.manual_seed(0)
    module = pointnet2_modules.PointnetFPModule(mlp=[4 + 5, 8, 6]).double()
    unknown, skip = random(2, 20, 3), random(2, 5, 20, seed=1)
    known, coarse = sources and unknown[:, :sources], random(2, 4, sources or 1, seed=2)
    interpolated = coarse.repeat(1, 1, 20)[..., :20]
    if sources:
        distances, idx = literal_three_nn(unknown, known)
        weight = F.normalize(1 / (distances + 1e-8), p=1, dim=2)
        interpolated = (literal_group(coarse, idx) * weight[:, None]).sum(3)
    joined = torch.cat([interpolated, skip], 1)[..., None]
    expected = literal_mlp(joined, module.state_dict(), "mlp", 2, True)[..., 0]
    assert_same_with_gradients(module(unknown, known, skip, coarse), expected, (skip, coarse))


def test_state_dicts_have_the_original_keys_and_shapes():
    def shapes(module):
        return {key: tuple(tensor.shape) for key, tensor in module.state_dict().items()}

    def norm(prefix, width):
        names = "weight", "bias", "running_mean", "running_var"
        return {f"{prefix}.num_batches_tracked": ()} | {f"{prefix}.{n}": (width,) for n in names}

    assert shapes(pointnet2.PointnetSAModule([6, 16, 32], 8, 0.2, 4)) == {
        "mlps.0.0.weight": (16, 9, 1, 1),
        **norm("mlps.0.1", 16),
        "mlps.0.3.weight": (32, 16, 1, 1),
        **norm("mlps.0.4", 32),
    }
    plain = pointnet2.PointnetSAModuleMSG(8, [0.1, 0.2], [4, 4], [[6, 5], [6, 7]], False, False)
    assert shapes(plain) == {
        "mlps.0.0.weight": (5, 6, 1, 1),
        "mlps.0.0.bias": (5,),
        "mlps.1.0.weight": (7, 6, 1, 1),
        "mlps.1.0.bias": (7,),
    }
    assert shapes(pointnet2.PointnetFPModule([9, 4])) == {
        "mlp.0.weight": (4, 9, 1, 1),
        **norm("mlp.1", 4),
    }


def test_incomplete_settings_are_refused():
    with pytest.raises(ValueError, match="needs a radius"):
        pointnet2.PointnetSAModule([3, 4], npoint=8)
    with pytest.raises(ValueError, match="each scale"):
        pointnet2.PointnetSAModuleMSG(8, [0.1, 0.2], [4], [[3, 4]])
    with pytest.raises(ValueError, match="no features"):
        pointnet2.QueryAndGroup(0.1, 4, use_xyz=False)(lattice(4, 0), lattice(2, 0))
