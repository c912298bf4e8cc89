import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pcdet3d

# Stands in for a CUDA build of torch, and sends one call down the dispatcher's CUDA path.
ON_A_GPU = """
import torch
torch.version.cuda = "13.0"
torch.cuda.get_device_capability = lambda device: (8, 6)
from pcdet3d import ops
assert not torch.cuda.is_initialized()
points = torch.zeros(1, 4, 3)
assert ops.furthest_point_sample(points, 2).tolist() == [[0, 1]]
cuda = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA)
torch.ops.pcdet3d.knn.default.redispatch(cuda, points, points, 1, None, None)
"""


def python(script, cwd=None):
    return subprocess.run([sys.executable, "-c", script], cwd=cwd, capture_output=True, text=True)


@pytest.fixture
def cpu_install(tmp_path):
    """A copy of the package without its CUDA library."""
    ignored = shutil.ignore_patterns("_cuda.*")
    return shutil.copytree(Path(pcdet3d.__file__).parent, tmp_path / "pcdet3d", ignore=ignored)


def test_importing_the_ops_loads_nothing_heavier_than_torch():
    result = python("""
import sys, torch
before = set(sys.modules)
import pcdet3d.ops
assert not torch.cuda.is_initialized()
for name in set(sys.modules) - before:
    if name.partition(".")[0] not in sys.stdlib_module_names and not name.startswith("pcdet3d.ops"):
        print(name)
""")
    assert (result.returncode, result.stdout.split()) == (0, ["pcdet3d"]), result.stderr


@pytest.mark.parametrize(
    ("library", "reason"), [(None, "were not built"), (b"damaged", "do not load")]
)
def test_a_cuda_tensor_without_kernels_gets_the_fix(cpu_install, library, reason):
    if library:
        (cpu_install / "ops/_cuda.so").write_bytes(library)
    error = python(ON_A_GPU, cpu_install.parent).stderr
    assert f"RuntimeError: pcdet3d's CUDA kernels {reason}" in error
    assert error.endswith("TORCH_CUDA_ARCH_LIST=8.6 pip install .\n")
