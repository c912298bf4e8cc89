"""Neither the thread count nor the instruction set changes what the CPU kernels find."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from pcdet3d.ops._library import simd_level
from tests.ops.calls import CALLS, inputs
from tests.ops.compare import assert_same, with_gradients

LEVELS = {"baseline": "default", "avx2": "avx2", "avx512": "avx512"}  # and torch's names for them


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("batch", [1, 2])
def test_bits_do_not_depend_on_the_thread_count(call, batch):
    tensors = [tensor[:batch] for tensor in inputs("cpu", size=40_000 // batch)]
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 2, 3):
            torch.set_num_threads(threads)
            results.append(with_gradients(call, *tensors))
    finally:
        torch.set_num_threads(before)
    assert_same(results[1:], results[:1] * 2)


@pytest.mark.parametrize("level", list(LEVELS)[:-1])
def test_lower_simd_levels(level):
    """Reruns the comparisons with the references; the CPU's best level runs them anyway."""
    if level not in list(LEVELS)[: list(LEVELS).index(simd_level())]:
        pytest.skip(f"{level} is not below this CPU's level")
    script = f"""
import sys, pytest, torch, pcdet3d.ops
loaded = [path for path in torch.ops.loaded_libraries if "_cpu_" in path]
assert len(loaded) == 1 and "_cpu_{level}." in loaded[0], loaded
sys.exit(pytest.main(sys.argv[1:]))
"""
    selection = (
        "(equals_reference or known or each_ or any_k or fma or permutation or 4097) and not cuda"
    )
    arguments = [str(Path(__file__).parent), "-xq", "-k", selection]
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments],
        env={**os.environ, "ATEN_CPU_CAPABILITY": LEVELS[level]},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
