"""The install's decisions, on machines made of a stub driver and stub compilers."""

import json
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

import setup_cuda
from setup_cuda import CannotBuild, make_plan

CHECKOUT = Path(setup_cuda.__file__).parent
DRIVER = """
static const int gpus[] = {%s 0};
static int started;
int cuInit(unsigned flags) { started = gpus[0] && !flags; return started ? 0 : 100; }
int cuDriverGetVersion(int* version) { *version = %d; return 0; }
int cuDeviceGetCount(int* count) { *count = started * (sizeof gpus / sizeof(int) - 1); return 0; }
int cuDeviceGet(int* device, int ordinal) { *device = ordinal + 7; return 0; }
int cuDeviceGetAttribute(int* value, int attribute, int device) {
  *value = attribute == 75 ? gpus[device - 7] / 10 : attribute == 76 ? gpus[device - 7] %% 10 : -1;
  return 0;
}
"""
NVCC = """#!/bin/sh
case $1 in
  --version) echo "Cuda compilation tools, release {version}, V{version}.88" ;;
  --list-gpu-code) echo {codes} ;;
  *) echo "$@" >> "$0.log"; exit {status} ;;
esac
"""


class Machine:
    """Starts with no driver and no nvcc."""

    def __init__(self, root, monkeypatch):
        self.root, self.path = root, os.environ["PATH"]
        for name in ("TORCH_CUDA_ARCH_LIST", "PCDET3D_CUDA", "CUDA_HOME"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("PATH", str(root / "path/bin"))
        monkeypatch.setattr(setup_cuda, "DRIVER_LIBRARY", str(root / "libcuda.so.1"))
        monkeypatch.setattr(setup_cuda, "DEFAULT_TOOLKIT", str(root / "default"))
        everywhere = metadata.distributions
        monkeypatch.setattr(
            metadata, "distributions", lambda **query: everywhere(path=[str(root)], **query)
        )

    def driver(self, cuda, *gpus):
        source = DRIVER % ("".join(f"{gpu}," for gpu in gpus), cuda)
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", setup_cuda.DRIVER_LIBRARY]
        subprocess.run(command, input=source, text=True, check=True, env={"PATH": self.path})

    def nvcc(self, version, home="path", codes="sm_75 sm_80 sm_86 sm_90", status=0):
        script = self.root / home / "bin/nvcc"
        script.parent.mkdir(parents=True)
        script.write_text(NVCC.format(version=version, codes=codes, status=status))
        script.chmod(0o755)
        return str(script)

    def pip_install(self, name, version):
        record = self.root / f"{name.replace('-', '_')}-{version}.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")

    def pip_install_nvcc(self):
        self.pip_install("nvidia-cuda-nvcc", "13.0.88")
        return self.nvcc("13.0", "nvidia/cu13")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return Machine(tmp_path, monkeypatch)


def toolkit(version):
    parts = "cuda-nvcc", "nvvm", "cuda-crt", "cuda-runtime"
    return [*(f"nvidia-{part}=={version}.*" for part in parts), "nvidia-cuda-cccl"]


def names(plan):
    return [architecture.name for architecture in plan.architectures]


def build(machine):
    sources = ["knn/knn_cuda.cu", "nms/nms_cuda.cu"]
    setup_cuda.build(make_plan(), sources, [], [], machine.root / "scratch", machine.root / "ops")


def test_no_gpu_means_no_cuda_library(machine):
    assert make_plan() is None
    machine.nvcc("13.0")
    assert make_plan() is None
    machine.driver(13000)
    assert make_plan() is None


def test_cuda_can_be_declined(machine, monkeypatch):
    machine.driver(11080, 90)
    monkeypatch.setenv("PCDET3D_CUDA", "0")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0")
    assert make_plan() is None


@pytest.mark.parametrize("driver", [13000, 13020, 14000])
def test_without_a_toolkit_pypi_gives_one(machine, driver):
    machine.driver(driver, 90)
    assert make_plan().requirements == toolkit("13.0")
    nvcc = machine.pip_install_nvcc()
    assert make_plan()[1:] == (nvcc, [])


def test_the_toolkit_matches_the_runtime_that_torch_brought(machine):
    machine.driver(13000, 90)
    machine.pip_install("nvidia-cuda-runtime", "13.2.75")
    assert make_plan().requirements == toolkit("13.2")


def test_a_runtime_too_new_for_the_driver_stops_the_install(machine):
    machine.driver(13020, 90)
    machine.pip_install("nvidia-cuda-runtime", "14.0.1")
    with pytest.raises(CannotBuild, match=r"cuda-nvcc=13\.2"):
        make_plan()


@pytest.mark.parametrize(("runtime", "used"), [("13.0.96", True), ("13.5.1", False)])
def test_nvcc_is_pointed_at_the_runtime_of_its_own_version(machine, runtime, used):
    machine.driver(13000, 90)
    log = Path(machine.pip_install_nvcc() + ".log")
    machine.pip_install("nvidia-cuda-runtime", runtime)
    build(machine)
    assert (f"-I{machine.root}/nvidia/cu13/include" in log.read_text()) == used


def test_builds_for_each_supported_gpu(machine):
    machine.driver(13000, 120, 61, 86, 86)
    assert names(make_plan()) == ["8.6", "12.0+PTX"]


@pytest.mark.parametrize(
    ("requested", "expected"),
    [
        ("9.0", ["9.0"]),
        ("8.0;9.0a+PTX", ["8.0", "9.0a+PTX"]),
        ("5.2 7.0 7.5 8.6+PTX ", ["7.5", "8.6+PTX"]),
        ("Ampere;8.0,Hopper", ["8.0", "8.6+PTX", "9.0+PTX"]),
    ],
)
@pytest.mark.parametrize("has_gpu", [False, True])
def test_the_arch_list_decides(machine, monkeypatch, has_gpu, requested, expected):
    if has_gpu:
        machine.driver(13000, 89)
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", requested)
    assert names(make_plan()) == expected
    assert make_plan().requirements == toolkit("13.0")


@pytest.mark.parametrize(("driver", "nvcc"), [(12040, "12.4"), (12020, "12.8"), (13000, "12.6")])
def test_a_toolkit_that_fits_is_used(machine, driver, nvcc):
    machine.driver(driver, 90)
    path = machine.nvcc(nvcc)
    assert make_plan()[1:] == (path, [])


def test_a_wrapper_without_its_toolkit_is_passed_over(machine):
    machine.driver(13000, 90)
    Path(machine.nvcc("13.0")).write_text("#!/bin/sh\nexit 127\n")
    assert make_plan().nvcc is None


def test_order_of_preference(machine, monkeypatch):
    machine.driver(13000, 90)
    monkeypatch.setenv("CUDA_HOME", str(machine.root / "home"))
    assert machine.nvcc("13.0", "default") == make_plan().nvcc
    assert machine.nvcc("13.0", "path") == make_plan().nvcc
    assert machine.pip_install_nvcc() == make_plan().nvcc
    assert machine.nvcc("13.0", "home") == make_plan().nvcc


@pytest.mark.parametrize(("gpu", "nvcc"), [(90, "11.8"), (90, "14.0"), (120, "12.4")])
def test_a_toolkit_that_does_not_fit_is_passed_over(machine, gpu, nvcc):
    machine.driver(13000, gpu)
    machine.nvcc(nvcc)
    assert make_plan()[1:] == (None, toolkit("13.0"))


@pytest.mark.parametrize(
    ("driver", "requested", "advice"),
    [
        ((12040, 90), "", "conda-forge cuda-nvcc=12.4\n +CUDA_HOME=~/nvcc pip install ."),
        ((11080, 90), "", "stops at CUDA 11.8. Update it"),
        ((13000, 70), "", "compute capability 7.5 or newer, not 7.0"),
        ((13000,), "native", "no GPU is visible"),
        ((13000,), "sm_90", 'holds "sm_90"'),
    ],
)
def test_where_nothing_fits_the_install_stops_with_the_command(
    machine, monkeypatch, driver, requested, advice
):
    machine.driver(*driver)
    machine.nvcc("13.0")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", requested)
    with pytest.raises(CannotBuild, match=f"(?s){advice}.*PCDET3D_CUDA=0 pip install"):
        make_plan()


def test_without_build_isolation_the_missing_requirement_is_named(machine):
    machine.driver(13000, 90)
    with pytest.raises(CannotBuild, match=r"pip install 'nvidia-cuda-nvcc==13\.0\.\*' "):
        build(machine)


def test_nvcc_gets_the_architectures_and_they_are_recorded(machine):
    machine.driver(13000, 80, 90)
    log = Path(machine.nvcc("13.0") + ".log")
    build(machine)
    commands = log.read_text().splitlines()
    assert len(commands) == 3
    for command in commands:
        assert [word for word in command.split() if "gencode" in word] == [
            "-gencode=arch=compute_80,code=sm_80",
            "-gencode=arch=compute_90,code=sm_90",
            "-gencode=arch=compute_90,code=compute_90",
        ]
    record = json.loads((machine.root / "ops/_cuda.json").read_text())
    assert record == {"toolkit": "13.0", "architectures": ["8.0", "9.0+PTX"]}


def test_a_failing_nvcc_stops_the_install(machine):
    machine.driver(13000, 90)
    machine.nvcc("13.0", status=1)
    with pytest.raises(CannotBuild, match="nvcc failed"):
        build(machine)


def test_pip_is_asked_for_the_toolkit(tmp_path):
    for name in ("setup.py", "setup_cuda.py", "pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, tmp_path)
    script = """
import setup_cuda
from setuptools import build_meta
setup_cuda.find_driver = lambda: setup_cuda.Driver((13, 2), ["9.0"])
setup_cuda.installed_nvccs = list
setup_cuda.pypi_packages = lambda name: {}
print(build_meta.get_requires_for_build_wheel())
"""
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env={}, text=True
    )
    assert "nvidia-cuda-nvcc==" in output
