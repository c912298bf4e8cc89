"""Ops follow their tensors' GPU and the current stream, and never wait for the device."""

import pytest
import torch

from tests.ops.calls import CALLS, inputs
from tests.ops.compare import assert_same, differentiable, with_gradients

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs a second GPU")
@pytest.mark.parametrize("name", CALLS)
def test_a_second_gpu(name):
    first, second = (with_gradients(CALLS[name], *inputs(f"cuda:{n}")) for n in (0, 1))
    assert torch.cuda.current_device() == 0
    assert_same(second, first)


@pytest.mark.parametrize("name", CALLS)
def test_a_side_stream(name):
    expected = with_gradients(CALLS[name], *inputs("cuda"))
    sources = inputs("cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)  # a kernel on another stream would run before the copies
        actual = with_gradients(CALLS[name], *(source.clone() for source in sources))
    torch.cuda.synchronize()
    assert_same(actual, expected)


@pytest.mark.parametrize("name", [name for name in CALLS if name != "grid_subsample"])
def test_graph_capture(name):
    """Capture fails on any wait for the device."""

    def step(*tensors):
        tensors = [tensor.detach().requires_grad_() for tensor in tensors]
        result = CALLS[name](*tensors)
        outputs = differentiable(result)
        total = sum(output.square().sum() for output in outputs)
        return result, torch.autograd.grad(
            total, tensors, materialize_grads=True
        ) if outputs else ()

    static = [tensor.detach() for tensor in inputs("cuda")]
    step(*static)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = step(*static)
    for tensor in static:
        tensor.copy_(tensor.flip(1))
    graph.replay()
    assert_same(captured, step(*static))
