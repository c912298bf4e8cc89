"""The CUDA kernels pass the op tests on the emulator, but not with a fault planted in them."""

import platform
import subprocess

import pytest

from tests.cuda.emulation import SOURCES, build, build_variant, run_tests

pytestmark = pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"),
    reason="the emulator needs Linux on x86-64",
)
CHOICES = "tests/cuda/test_kernel_choices.py"
CAPTURED = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}


@pytest.fixture(scope="module")
def library():
    return build()


def source_of(name):
    return next(source for source in SOURCES if source.name == name).read_text()


def test_the_op_tests_pass(library):
    result = run_tests(library, "tests/ops", CHOICES, "tests/cuda/emulator_only.py", **CAPTURED)
    assert result.returncode == 0, result.stdout


@pytest.mark.usefixtures("library")
def test_searches_pass_without_the_warp_reductions_of_sm_80(tmp_path):
    variant = build_variant(tmp_path, "knn_cuda.cu", source_of("knn_cuda.cu"), arch=750)
    result = run_tests(variant, f"{CHOICES}::test_neighbor_counts", **CAPTURED)
    assert result.returncode == 0, result.stdout


FAULTS = {
    "a removed barrier": (
        "furthest_point_sample_cuda.cu",
        ("__syncthreads();", ""),
        "test_sampling_with_ties[lattice-5000]",
        "Tensor-likes are not equal",
    ),
    "a removed barrier between reads and writes": (
        "spatial_index_cuda.cu",
        ("__syncthreads();\n    put(", "put("),
        "test_the_index[dtype0-1024]",
        "Tensor-likes are not close",
    ),
    "a shuffle that some lanes skip": (
        "three_interpolate_cuda.cu",
        ("dot = team_sum(", "if (point >= 0) dot = team_sum("),
        "test_long_lists",
        "the lanes of a warp wait in different places",
    ),
    "an off-by-one": (
        "group_cuda.cu",
        ("if (slot < num_slots)", "if (slot <= num_slots)"),
        "test_word_sizes",
        "AddressSanitizer: heap-buffer-overflow",
    ),
}


@pytest.mark.usefixtures("library")
@pytest.mark.parametrize(("name", "change", "test", "symptom"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_caught(tmp_path, name, change, test, symptom):
    source = source_of(name)
    assert source.count(change[0]) == 1
    variant = build_variant(tmp_path, name, source.replace(*change))
    result = run_tests(variant, "-x", f"{CHOICES}::{test}", **CAPTURED)
    assert result.returncode != 0
    assert symptom in result.stdout, result.stdout
