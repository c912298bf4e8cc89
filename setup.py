"""Compiles csrc against PyTorch's stable ABI; pyproject.toml has everything else."""

import platform
from pathlib import Path

from setuptools import Extension, setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

CSRC = Path("csrc")
# Without contraction into FMA, every back end rounds distances alike.
FLAGS = ["-std=c++20", "-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden"]
OLDEST_TORCH = "-DTORCH_TARGET_VERSION=0x020a000000000000"

SIMD_LEVELS: dict[str, list[str]] = {"baseline": []}
if platform.machine() == "x86_64":
    SIMD_LEVELS["avx2"] = ["-mavx2", "-mfma", "-mf16c"]
    SIMD_LEVELS["avx512"] = SIMD_LEVELS["avx2"] + [f"-mavx512{s}" for s in ("f", "bw", "dq", "vl")]


def files(pattern: str) -> list[str]:
    return sorted(str(path) for path in CSRC.rglob(pattern))


def cpu_library(level: str) -> Extension:
    """One library a level, so that the linker cannot mix their inline functions."""
    return CppExtension(
        f"pcdet3d.ops._cpu_{level}",
        files("*_cpu.cpp"),
        depends=files("*.h"),
        include_dirs=[str(CSRC.resolve())],
        extra_compile_args=[*FLAGS, OLDEST_TORCH, *SIMD_LEVELS[level]],
        py_limited_api=True,
    )


class BuildLibraries(BuildExtension):
    """Gives each library its own object files, since they share their sources."""

    def build_extension(self, extension: Extension) -> None:
        shared = self.build_temp
        self.build_temp = str(Path(shared, extension.name))
        super().build_extension(extension)
        self.build_temp = shared


setup(
    ext_modules=[cpu_library(level) for level in SIMD_LEVELS],
    cmdclass={"build_ext": BuildLibraries},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
