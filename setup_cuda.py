"""Decides whether and how to build the CUDA library, and builds it.

It runs nvcc itself. torch's own CUDA build ties the toolkit to the torch that pip puts into its
build environment, which is neither the user's torch nor a sign of what their driver can run.
"""

import ctypes
import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

Version = tuple[int, int]

OLDEST_GPU = 75
OLDEST_NVCC = (12, 0)  # the first with C++20
OLDEST_ON_PYPI = (13, 0)  # PyPI has no whole nvcc for CUDA 12
DRIVER_LIBRARY = "libcuda.so.1"
DEFAULT_TOOLKIT = "/usr/local/cuda"
NAMED_ARCHITECTURES = {
    "Turing": "7.5+PTX",
    "Ampere": "8.0 8.6+PTX",
    "Ada": "8.9+PTX",
    "Hopper": "9.0+PTX",
    "Blackwell": "10.0 10.3 12.0 12.1+PTX",
}
FLAGS = ["-DPCDET3D_CUDA", "-DUSE_CUDA", "-std=c++20", "-O3", "--expt-relaxed-constexpr"]
HOST_FLAGS = "-Xcompiler=-fPIC,-fvisibility=hidden,-ffp-contract=off"


class CannotBuild(SystemExit):
    """Stops the install, since pip would hide a warning."""

    def __init__(self, problem: str) -> None:
        super().__init__(
            f"pcdet3d cannot build its CUDA kernels: {problem}\n"
            "To install for the CPU alone, run:\n    PCDET3D_CUDA=0 pip install ."
        )


class Driver(NamedTuple):
    cuda: Version  # the newest that it supports
    gpus: list[str]  # compute capabilities, such as "9.0"


class Architecture(NamedTuple):
    """An entry of TORCH_CUDA_ARCH_LIST."""

    name: str  # "9.0a+PTX"
    number: int  # 90
    code: str  # "90a"

    @classmethod
    def parse(cls, name: str) -> "Architecture":
        match = re.fullmatch(r"(\d+)\.(\d)([af]?)(\+PTX)?", name)
        if not match:
            raise CannotBuild(f'TORCH_CUDA_ARCH_LIST holds "{name}". Write it as "8.0;9.0+PTX".')
        return cls(name, int(match[1] + match[2]), match[1] + match[2] + match[3])

    def flags(self) -> list[str]:
        kinds = ["sm", "compute"] if self.name.endswith("+PTX") else ["sm"]
        return [f"-gencode=arch=compute_{self.code},code={kind}_{self.code}" for kind in kinds]


class Plan(NamedTuple):
    architectures: list[Architecture]
    nvcc: str | None  # None until `requirements` are installed
    requirements: list[str]


def find_driver() -> Driver | None:
    """None unless there is a driver and it sees a GPU."""
    try:
        driver = ctypes.CDLL(DRIVER_LIBRARY)
    except OSError:
        return None

    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_int()
        getattr(driver, function)(ctypes.byref(answer), *arguments)
        return answer.value

    if driver.cuInit(0) != 0:
        return None
    devices = [ask("cuDeviceGet", ordinal) for ordinal in range(ask("cuDeviceGetCount"))]
    major, minor = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*
    gpus = [
        f"{ask('cuDeviceGetAttribute', major, device)}.{ask('cuDeviceGetAttribute', minor, device)}"
        for device in devices
    ]
    version = ask("cuDriverGetVersion")
    return Driver((version // 1000, version % 1000 // 10), gpus) if gpus else None


def choose_architectures(requested: str, driver: Driver | None) -> list[Architecture]:
    if requested and requested != "native":
        names = re.sub(r"\b[A-Z][a-z]+", lambda m: NAMED_ARCHITECTURES.get(m[0], m[0]), requested)
    elif driver:
        names = " ".join(sorted(set(driver.gpus), key=float)) + "+PTX"
    else:
        raise CannotBuild(
            "no GPU is visible. Name the one to build for:\n"
            "    TORCH_CUDA_ARCH_LIST=9.0 pip install ."
        )
    # Container images list every GPU back to 5.0, so old entries are no reason to stop.
    listed = map(Architecture.parse, dict.fromkeys(re.findall(r"[^\s;,]+", names)))
    supported = [architecture for architecture in listed if architecture.number >= OLDEST_GPU]
    if not supported:
        raise CannotBuild(f"they need compute capability {OLDEST_GPU / 10} or newer, not {names}.")
    return supported


def dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def pypi_packages(name: str) -> dict[Version, Path]:
    """The toolkit folder of each installed copy; pip's build environment can hold two."""
    folders = {}
    for package in metadata.distributions(name=name):
        major, minor = map(int, package.version.split(".")[:2])
        folders[major, minor] = Path(str(package.locate_file(f"nvidia/cu{major}")))
    return folders


def nvcc_version(nvcc: str) -> Version:
    output = subprocess.check_output([nvcc, "--version"], text=True)
    major, minor = re.findall(r"release (\d+)\.(\d+)", output)[0]
    return int(major), int(minor)


def fits(nvcc: str, architectures: list[Architecture], driver: Driver | None) -> bool:
    """A driver runs machine code from any toolkit of its own major version, or an older one."""
    try:
        version = nvcc_version(nvcc)
    except subprocess.CalledProcessError:  # a shim or wrapper whose toolkit is gone
        return False
    if version < OLDEST_NVCC or (driver and version[0] > driver.cuda[0]):
        return False
    known = subprocess.check_output([nvcc, "--list-gpu-code"], text=True).split()
    return all(f"sm_{architecture.number}" in known for architecture in architectures)


def installed_nvccs() -> list[str]:
    """In order of preference: CUDA_HOME's, that of this Python environment, then the system's."""
    candidates = [
        *([f"{home}/bin/nvcc"] if (home := os.environ.get("CUDA_HOME")) else []),
        *(f"{folder}/bin/nvcc" for folder in pypi_packages("nvidia-cuda-nvcc").values()),
        "nvcc",
        f"{DEFAULT_TOOLKIT}/bin/nvcc",
    ]
    return [found for candidate in candidates if (found := shutil.which(candidate))]


def make_plan() -> Plan | None:
    """None if only the CPU libraries are to be built."""
    if os.environ.get("PCDET3D_CUDA") == "0":
        return None
    requested, driver = os.environ.get("TORCH_CUDA_ARCH_LIST", "").strip(), find_driver()
    if not requested and not driver:
        return None
    architectures = choose_architectures(requested, driver)
    for nvcc in installed_nvccs():
        if fits(nvcc, architectures, driver):
            return Plan(architectures, nvcc, [])
    return Plan(architectures, None, pypi_requirements(driver))


def pypi_requirements(driver: Driver | None) -> list[str]:
    """The compiler for the CUDA runtime that torch has brought, if it has brought one.

    pip rejects a second version of that runtime, and ignores the extras of `cuda-toolkit` once
    torch has installed it. Hence the single packages.
    """
    runtimes = pypi_packages("nvidia-cuda-runtime")
    major, minor = max(runtimes, default=OLDEST_ON_PYPI)
    if driver and driver.cuda < OLDEST_NVCC:
        raise CannotBuild(f"the driver stops at CUDA {dotted(driver.cuda)}. Update it.")
    if driver and driver.cuda[0] < major:
        raise CannotBuild(
            f"the driver stops at CUDA {dotted(driver.cuda)}, and no nvcc for it was found. "
            f"Update the driver to one for CUDA {major}, or run:\n"
            f"    conda create -y -p ~/nvcc -c conda-forge cuda-nvcc={dotted(driver.cuda)}\n"
            "    CUDA_HOME=~/nvcc pip install ."
        )
    parts = "cuda-nvcc", "nvvm", "cuda-crt", "cuda-runtime"
    # CCCL has version numbers of its own.
    return [*(f"nvidia-{part}=={major}.{minor}.*" for part in parts), "nvidia-cuda-cccl"]


def build(
    plan: Plan,
    sources: Sequence[str],
    flags: Sequence[str],
    torch_libraries: Sequence[str],
    scratch: Path,
    folder: Path,
) -> None:
    """Writes `_cuda.so` into `folder` and, for `pcdet3d info`, `_cuda.json`."""
    names = [architecture.name for architecture in plan.architectures]
    if plan.nvcc is None:
        raise CannotBuild(
            f"no nvcc for {', '.join(names)} is installed. Check that architecture, or run:\n"
            f"    pip install {shlex.join(plan.requirements)}"
        )
    targets = [flag for architecture in plan.architectures for flag in architecture.flags()]
    command = [plan.nvcc, *FLAGS, HOST_FLAGS, *targets, *flags]
    version = nvcc_version(plan.nvcc)
    # PyPI's nvcc does not find its runtime alone: pip may put that elsewhere, and a newer one here.
    if runtime := pypi_packages("nvidia-cuda-runtime").get(version):
        command += [f"-I{runtime}/include", f"-L{runtime}/lib"]
        command += [f"-I{cccl}/include" for cccl in pypi_packages("nvidia-cuda-cccl").values()]

    def nvcc(*arguments: str) -> None:
        if subprocess.call([*command, *arguments]) != 0:
            raise CannotBuild(
                f"{plan.nvcc} failed, as shown above. CUDA_HOME picks another toolkit."
            )

    def compiled(source: str) -> str:
        result = str(scratch / f"{Path(source).stem}.o")
        nvcc("-c", source, "-o", result)
        return result

    for directory in (scratch, folder):
        directory.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(int(os.environ.get("MAX_JOBS", len(os.sched_getaffinity(0))))) as pool:
        objects = list(pool.map(compiled, sources))
    # libtorch brings in libtorch_cuda at load time, so a CPU build of torch is enough to link with.
    search = [f"-L{path}" for path in torch_libraries]
    link = ["-shared", "-cudart=static", *search, "-Xlinker=--no-as-needed", "-ltorch"]
    nvcc(*objects, *link, "-o", str(folder / "_cuda.so"))
    record = {"toolkit": dotted(version), "architectures": names}
    (folder / "_cuda.json").write_text(json.dumps(record))
