"""Loads the compiled kernels."""

from importlib.util import find_spec

import torch


def simd_level() -> str:
    """The instruction set of the CPU kernels: torch's own, which `ATEN_CPU_CAPABILITY` lowers."""
    level = torch.backends.cpu.get_cpu_capability().lower()
    return level if level in ("avx2", "avx512") else "baseline"


def _load(name: str) -> None:
    spec = find_spec(f"pcdet3d.ops.{name}")
    if spec is None:
        raise ImportError("pcdet3d's kernels are not built: run `pip install -e .` in its checkout")
    torch.ops.load_library(spec.origin)


_load(f"_cpu_{simd_level()}")
native = torch.ops.pcdet3d
