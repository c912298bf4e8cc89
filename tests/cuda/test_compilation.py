"""What nvcc makes of the kernels."""

import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import setup_cuda
from tests.cuda.emulation import FLAGS, SOURCES

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc on the PATH")
ARCHITECTURES = ["sm_75", "sm_80", "sm_90"]


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """The folder of each architecture's build. One source for all reads torch's headers once."""
    root = tmp_path_factory.mktemp("nvcc")
    (root / "all.cu").write_text("".join(f'#include "{source}"\n' for source in SOURCES))

    def build(architecture):
        folder = root / architecture
        folder.mkdir()
        options = [f"-arch={architecture}", "-cubin", "--keep", "--resource-usage"]
        command = ["nvcc", *setup_cuda.FLAGS, *FLAGS, "-DNDEBUG", *options, "../all.cu"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        (folder / "report.txt").write_text(result.stderr)
        return folder

    with ThreadPoolExecutor() as pool:
        return dict(zip(ARCHITECTURES, pool.map(build, ARCHITECTURES), strict=True))


def ptx_of(builds, name):
    """The code of the kernels whose mangled names match."""
    kernels = (builds["sm_90"] / "all.ptx").read_text().split(".entry ")[1:]
    found = [kernel for kernel in kernels if re.search(name, kernel.partition("(")[0])]
    assert found, name
    return found


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_no_registers_spill(builds, architecture):
    """Kernels for float64 data may."""
    report = (builds[architecture] / "report.txt").read_text()
    spills = dict(re.findall(r"properties for (\S+)\n.* (\d+) bytes spill stores", report))
    assert len(spills) >= report.count("Compiling entry function") > 0
    spilling = [kernel for kernel, size in spills.items() if size != "0"]
    names = subprocess.check_output(["c++filt"], input="\n".join(spilling), text=True).splitlines()
    assert [name for name in names if "<double" not in name] == []


@pytest.mark.parametrize("name", ["find_neighbors", "fill_balls", "sample_in", "settle_tile"])
def test_no_product_can_be_fused(builds, name):
    """Only a product with an explicit rounding is safe from ptxas."""
    for kernel in ptx_of(builds, name):
        assert "mul.rn.f" in kernel
        assert not re.search(r"\b(fma\.\w+|mad\.\w+|mul)\.f(32|64)", kernel)


@pytest.mark.parametrize(
    "name",
    [
        "copy_rowsI.*Pack",
        "interpolateIfLi4",
        "interpolateI.*HalfELi8",
        "find_maximaIfLi4",
        "poolIfLi4",
    ],
)
def test_gathers_move_16_bytes_at_a_time(builds, name):
    for kernel in ptx_of(builds, name):
        for access in "ld", "st":
            assert re.search(rf"{access}\.global\S*\.(v4\.\w32|v2\.\w64)", kernel)


@pytest.mark.parametrize("name", ["copy_rows", "sort_tiles", "sum_lists"])
def test_checks_survive_ndebug(builds, name):
    assert all("__assertfail" in kernel for kernel in ptx_of(builds, name))


def test_no_atomic_adds_floats(builds):
    for kernel in ptx_of(builds, ""):
        assert not re.search(r"\b(atom|red)\.\S*\.b?f(16|32|64)", kernel)
