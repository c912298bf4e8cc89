"""What is installed, and whether it works on this machine."""

import json
import platform
from importlib import metadata

import torch

from pcdet3d.ops import knn
from pcdet3d.ops._library import CUDA_LIBRARY, simd_level


def report() -> str:
    """The text of `pcdet3d info`. It runs one small search on each GPU."""
    rows = {
        "pcdet3d": _version("pcdet3d"),
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "torch": f"{torch.__version__} (CUDA {torch.version.cuda or 'none'})",
        "Lightning": _version("lightning"),
        "CPU kernels": f"{simd_level()}, threads: {torch.get_num_threads()}",
        "CUDA kernels": _cuda_build(),
    }
    gpus = {f"GPU {index}": _gpu(index) for index in range(torch.cuda.device_count())}
    rows |= gpus or {"GPU": "none that this torch can see"}
    return "\n".join(f"{name:<14}{value}" for name, value in rows.items())


def _version(package: str) -> str:
    """Those who want only the ops install without the dependencies."""
    return next((found.version for found in metadata.distributions(name=package)), "not installed")


def _cuda_build() -> str:
    if not CUDA_LIBRARY.exists():
        return "not built"
    build = json.loads(CUDA_LIBRARY.with_suffix(".json").read_text())
    return f"architectures {', '.join(build['architectures'])}, built with CUDA {build['toolkit']}"


def _gpu(index: int) -> str:
    try:
        gpu = torch.cuda.get_device_properties(index)
        points = torch.zeros(1, 1, 3, device=f"cuda:{index}")
        knn(points, points, 1).indices.cpu()
    except RuntimeError as error:
        return f"unusable: {error}"
    return f"{gpu.name}, architecture {gpu.major}.{gpu.minor}: the kernels run"
