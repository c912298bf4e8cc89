"""Compiles csrc against PyTorch's stable ABI; pyproject.toml has everything else."""

import platform
import sys
from pathlib import Path

from setuptools import Extension, setup
from torch.utils.cpp_extension import BuildExtension, CppExtension, include_paths, library_paths

sys.path.insert(0, str(Path(__file__).parent))  # pip does not put the checkout on the path
import setup_cuda

CSRC = Path("csrc")
# Without contraction into FMA, every back end rounds distances alike.
FLAGS = ["-std=c++20", "-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden"]
# GCC 12 raises these in its own AVX-512 headers, hundreds of times.
FLAGS += ["-Wno-uninitialized", "-Wno-maybe-uninitialized"]
OLDEST_TORCH = "-DTORCH_TARGET_VERSION=0x020a000000000000"

SIMD_LEVELS: dict[str, list[str]] = {"baseline": []}
if platform.machine() == "x86_64":
    SIMD_LEVELS["avx2"] = ["-mavx2", "-mfma", "-mf16c"]
    SIMD_LEVELS["avx512"] = SIMD_LEVELS["avx2"] + [f"-mavx512{s}" for s in ("f", "bw", "dq", "vl")]

CUDA_PLAN = setup_cuda.make_plan()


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
    build_temp: str

    def run(self) -> None:
        folder = Path(self.get_ext_fullpath(self.extensions[0].name)).parent
        for stale in folder.glob("_cuda.*"):
            stale.unlink()
        if CUDA_PLAN:
            flags = [OLDEST_TORCH, *(f"-I{path}" for path in (CSRC, *include_paths()))]
            scratch = Path(self.build_temp, "cuda")
            setup_cuda.build(CUDA_PLAN, files("*_cuda.cu"), flags, library_paths(), scratch, folder)
        super().run()

    def build_extension(self, extension: Extension) -> None:
        """Gives each library its own object files, since they share their sources."""
        shared: str = self.build_temp
        self.build_temp = str(Path(shared, extension.name))
        super().build_extension(extension)
        self.build_temp = shared


setup(
    ext_modules=[cpu_library(level) for level in SIMD_LEVELS],
    setup_requires=CUDA_PLAN.requirements if CUDA_PLAN else [],
    cmdclass={"build_ext": BuildLibraries},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
