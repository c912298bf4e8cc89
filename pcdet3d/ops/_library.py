"""Loads the compiled kernels, without initialising CUDA."""

from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

import torch

CUDA_LIBRARY = Path(__file__).with_name("_cuda.so")


def simd_level() -> str:
    """The instruction set of the CPU kernels: torch's own, which `ATEN_CPU_CAPABILITY` lowers."""
    level = torch.backends.cpu.get_cpu_capability().lower()
    return level if level in ("avx2", "avx512") else "baseline"


def _load_cpu() -> None:
    spec = find_spec(f"pcdet3d.ops._cpu_{simd_level()}")
    if spec is None:
        raise ImportError("pcdet3d's kernels are not built: run `pip install -e .` in its checkout")
    torch.ops.load_library(spec.origin)


def _load_cuda() -> None:
    """Without the library, CPU tensors still work. A GPU that it does not fit fails at launch."""
    if not CUDA_LIBRARY.exists():
        _refuse_cuda("were not built")
        return
    try:
        torch.ops.load_library(str(CUDA_LIBRARY))
    except OSError as error:
        _refuse_cuda(f"do not load ({error.__cause__ or error})")


def _refuse_cuda(reason: str) -> None:
    def refuse(first: torch.Tensor, *rest: object) -> NoReturn:
        major, minor = torch.cuda.get_device_capability(first.device if first.is_cuda else None)
        raise RuntimeError(
            f"pcdet3d's CUDA kernels {reason}. In its checkout, run:\n"
            f"    TORCH_CUDA_ARCH_LIST={major}.{minor} pip install ."
        )

    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("pcdet3d::"):
            torch.library.impl(name, "cuda", refuse)


_load_cpu()
if torch.version.cuda:
    _load_cuda()
native = torch.ops.pcdet3d
