"""Every op works with torch's own machinery."""

import inspect

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from pcdet3d import ops
from tests.ops.calls import CALLS, inputs
from tests.ops.compare import assert_close, assert_same, differentiable, with_gradients

each_op = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


class NativeCalls(TorchDispatchMode):
    """Records the last arguments of each native op, those of backward passes included."""

    def __init__(self):
        super().__init__()
        self.arguments = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "pcdet3d":
            self.arguments[op] = args
        return op(*args, **(kwargs or {}))


class Module(torch.nn.Module):
    def __init__(self, call):
        super().__init__()
        self.call = call

    def forward(self, points, features):
        return tree_leaves(self.call(points, features))


def everything(points, features):
    return [call(points, features) for call in CALLS.values()]


def test_no_op_is_left_out():
    assert set(CALLS) == {name for name in ops.__all__ if inspect.isfunction(getattr(ops, name))}


@pytest.mark.large
def test_opcheck(device):
    with NativeCalls() as calls:
        with_gradients(everything, *inputs(device))
    registered = torch._C._dispatch_get_all_op_names()
    assert {op.name() for op in calls.arguments} == {
        name for name in registered if name.startswith("pcdet3d::")
    }
    for op, args in calls.arguments.items():
        public = op.name().removeprefix("pcdet3d::") in CALLS

        def leaf(tensor, public=public):
            return tensor.detach().requires_grad_(public and tensor.requires_grad)

        torch.library.opcheck(op, tree_map_only(torch.Tensor, leaf, args))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_fake_kernels_give_the_real_dtypes(dtype):
    with NativeCalls() as calls:
        with_gradients(everything, *inputs("cpu", dtype))
    for op, args in calls.arguments.items():
        detached = tree_map_only(torch.Tensor, torch.Tensor.detach, args)
        torch.library.opcheck(op, detached, test_utils="test_faketensor")


@pytest.mark.large
@pytest.mark.parametrize(
    "name",
    [
        "knn",
        "three_nn",
        "group",
        "three_interpolate",
        "neighbor_max",
        "batch_norm",
        "edge_attention",
        "grid_subsample",
        "box_iou",
    ],
)
def test_gradcheck(device, name):
    def function(*tensors):
        return tuple(
            leaf for leaf in tree_leaves(CALLS[name](*tensors)) if leaf.is_floating_point()
        )

    points, features = inputs(device, torch.float64, size=9)
    points.requires_grad_(name != "edge_attention")  # whose distances are constants
    assert torch.autograd.gradcheck(function, (points, features))
    if name in ("knn", "grid_subsample", "box_iou"):
        assert torch.autograd.gradgradcheck(function, (points, features), fast_mode=True)


@each_op
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_changes_nothing(device, call, dtype):
    tensors = inputs(device)
    with torch.autocast(tensors[0].device.type, dtype):
        actual = with_gradients(call, *tensors)
    assert_same(actual, with_gradients(call, *tensors))


@each_op
def test_inference_mode(device, call):
    with torch.inference_mode():
        actual = call(*inputs(device))
    assert not differentiable(actual)
    assert_same(actual, call(*inputs(device)))


@pytest.mark.large
def test_compiles_as_one_graph_forward_and_backward(device):
    """Inductor's code for the CPU would take a minute to compile; opcheck covers what it needs."""
    backend = "inductor" if device.type == "cuda" else "aot_eager"
    compiled = torch.compile(everything, fullgraph=True, dynamic=True, backend=backend)
    for size in (40, 57):
        tensors = inputs(device, size=size)
        actual, expected = with_gradients(compiled, *tensors), with_gradients(everything, *tensors)
        assert_close(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.large
@each_op
def test_exports_with_a_variable_point_count(device, call):
    module, size = Module(call), torch.export.Dim("size", min=16)
    exported = torch.export.export(module, inputs(device), dynamic_shapes=[{1: size}] * 2)
    other = inputs(device, size=57)
    assert_same(exported.module()(*other), module(*other))


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_forward_mode_is_refused_rather_than_zero():
    features, indices = torch.ones(1, 4, 2), torch.tensor([[1]])
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(lambda values: ops.group(values, indices), (features,), (features,))
