"""Builds the CUDA sources against the emulator, and runs tests on the result.

`python -m tests.cuda.emulation tests/ops/test_knn.py` does both by hand.
"""

import os
import subprocess
import sys
from pathlib import Path

import ninja
from torch.utils.cpp_extension import include_paths, library_paths

ROOT = Path(__file__).parents[2]
CSRC = ROOT / "csrc"
SOURCES = sorted(CSRC.rglob("*_cuda.cu"))
FLAGS = [
    "-std=c++20",
    "-DUSE_CUDA",
    "-DTORCH_TARGET_VERSION=0x020a000000000000",
    *(f"-I{path}" for path in (CSRC, *include_paths())),
]

_EMULATOR = Path(__file__).with_name("emulator")
_OBJECTS = ROOT / "build/emulated"
_SANITIZERS = "-fsanitize=address,alignment,bounds,shift,signed-integer-overflow"
# AddressSanitizer does not know the fibers' stacks, so it is told to leave stacks alone.
_CHECKED = f"-O1 -g1 {_SANITIZERS} -fno-sanitize-recover --param asan-stack=0"
_RULES = f"""
flags = {" ".join(FLAGS)} -I{_EMULATOR} -fPIC -fvisibility=hidden -ffp-contract=off
options = {_CHECKED}
rule compile
  command = g++ $flags $options -DEMULATED_ARCH=$arch -MMD -MF $out.d -c -x c++ $in -o $out
  depfile = $out.d
rule link
  command = g++ -shared {_SANITIZERS} -Wl,-Bsymbolic $in -o $out -L{library_paths()[0]} -ltorch_cpu
"""


def _ninja(folder, statements, arch=900):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "build.ninja").write_text("\n".join([f"arch = {arch}", _RULES, *statements, ""]))
    jobs = os.environ.get("MAX_JOBS", len(os.sched_getaffinity(0)))
    subprocess.run([Path(ninja.BIN_DIR, "ninja"), f"-j{jobs}", "--quiet"], cwd=folder, check=True)
    return folder / "kernels.so"


def _link(objects):
    return f"build kernels.so: link {' '.join(map(str, objects))} {_OBJECTS}/emulator.o"


def build():
    """The library of all kernels. Only what has changed is compiled again."""
    objects = {source: _OBJECTS / f"{source.stem}.o" for source in SOURCES}
    statements = [f"build {target}: compile {source}" for source, target in objects.items()]
    statements.append(
        f"build {_OBJECTS}/emulator.o: compile {_EMULATOR}/emulator.cpp\n  options = -O2"
    )
    return _ninja(_OBJECTS, [*statements, _link(objects.values())])


def build_variant(folder, name, text, arch=900):
    """After `build`: a library in which the source file `name` is replaced by `text`."""
    (folder / name).write_text(text)
    others = [_OBJECTS / f"{source.stem}.o" for source in SOURCES if source.name != name]
    return _ninja(folder, [f"build variant.o: compile {name}", _link(["variant.o", *others])], arch)


def run_tests(library, *arguments, **options):
    """pytest in a new process, where `library` stands in for the CPU kernels."""
    runtimes = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    environment = os.environ | {
        "EMULATED_KERNELS": str(library),
        "LD_PRELOAD": " ".join(runtimes),
        # Fresh tensors are filled with huge numbers, so that an element left unwritten shows.
        "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0:malloc_context_size=0"
        ":malloc_fill_byte=127:max_malloc_fill_size=100000000:quarantine_size_mb=16",
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": "1",
    }
    # Sanitizers write to the real stderr and end the process, so pytest must not capture it.
    pytest = ["pytest", "-q", "--capture=sys", "-p", "no:cacheprovider", "-p", "tests.cuda.plugin"]
    command = [sys.executable, "-m", *pytest, *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment, text=True, **options)


if __name__ == "__main__":
    sys.exit(run_tests(build(), *sys.argv[1:]).returncode)
