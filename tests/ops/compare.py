"""Runs an op on a device, and compares it with its reference on the CPU."""

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from pcdet3d import ops
from pcdet3d.ops import reference
from tests.ops.clouds import randn


def assert_same(actual, expected):
    assert_close(actual, expected, rtol=0, atol=0)


def assert_close(actual, expected, **tolerances):
    torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False, **tolerances)


def copied(tree, device):
    """Fresh tensors on `device`. One that is given twice stays one tensor."""
    copies = {
        id(leaf): leaf.detach().to(device, copy=True).requires_grad_(leaf.requires_grad)
        for leaf in tree_leaves(tree)
        if torch.is_tensor(leaf)
    }
    return tree_map_only(torch.Tensor, lambda leaf: copies[id(leaf)], tree)


def differentiable(tree):
    return [leaf for leaf in tree_leaves(tree) if torch.is_tensor(leaf) and leaf.requires_grad]


def with_gradients(function, *args, **kwargs):
    """The result, and the gradients of a fixed random projection of it."""
    result = function(*args, **kwargs)
    outputs = differentiable(result)
    if not outputs:
        return result, ()
    # Every floating dtype holds bfloat16's three-digit values, so all are projected alike.
    grads = [randn(*output.shape, dtype=torch.bfloat16, seed=99).to(output) for output in outputs]
    inputs = differentiable((args, kwargs))
    return result, torch.autograd.grad(outputs, inputs, grads, materialize_grads=True)


def assert_matches_reference(name, device, *args, tolerance=None, **kwargs):
    """Integers must be equal; values and gradients close. The arguments stay untouched."""

    def run(module, device):
        own_args, own_kwargs = copied((args, kwargs), device)
        return *with_gradients(getattr(module, name), *own_args, **own_kwargs), own_args

    actual, expected = tree_leaves(run(ops, device)), tree_leaves(run(reference, "cpu"))
    for ours, theirs in zip(actual, expected, strict=True):
        if not torch.is_tensor(theirs):
            assert ours == theirs
        elif theirs.is_floating_point():
            assert_close(ours, theirs, **_tolerances(theirs, tolerance))
        else:
            assert_same(ours, theirs)


def _tolerances(expected, tolerance):
    """A rounding of each value or, for sums, `tolerance` of the largest."""
    limits = torch.finfo(expected.dtype)
    if tolerance is None or expected.numel() == 0:
        return {"rtol": 2 * limits.eps, "atol": 0}
    scale = expected.detach().nan_to_num(0, 0, 0).abs().max().clamp_min(1).item()
    return {"rtol": 2 * limits.eps, "atol": tolerance * scale}


def sum_tolerance(dtype):
    """For sums in another order, which accumulate in float32 unless they are float64."""
    return 1e-11 if dtype == torch.float64 else 2e-5
