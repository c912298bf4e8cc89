from types import SimpleNamespace

import pytest
import torch

from pcdet3d import info
from pcdet3d.ops._library import simd_level


def row(name):
    lines = info.report().splitlines()
    return next(line.removeprefix(name).strip() for line in lines if line.startswith(f"{name}  "))


def test_versions_and_simd_level():
    assert row("torch").startswith(torch.__version__)
    assert row("CPU kernels").startswith(simd_level())


def test_the_cuda_build(tmp_path, monkeypatch):
    monkeypatch.setattr(info, "CUDA_LIBRARY", tmp_path / "_cuda.so")
    assert row("CUDA kernels") == "not built"
    (tmp_path / "_cuda.so").touch()
    (tmp_path / "_cuda.json").write_text('{"toolkit": "13.0", "architectures": ["8.0", "9.0+PTX"]}')
    assert row("CUDA kernels") == "architectures 8.0, 9.0+PTX, built with CUDA 13.0"


@pytest.fixture
def one_gpu(monkeypatch):
    """Its tensors stay on the CPU."""
    gpu, zeros = SimpleNamespace(name="Stub", major=9, minor=0), torch.zeros
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: gpu)
    monkeypatch.setattr(torch, "zeros", lambda *shape, device: zeros(shape))


def test_a_gpu_that_works(one_gpu):
    assert row("GPU 0") == "Stub, architecture 9.0: the kernels run"


def test_a_gpu_that_does_not_shows_the_error(one_gpu, monkeypatch):
    def refuse(*arguments):
        raise RuntimeError("the fix")

    monkeypatch.setattr(info, "knn", refuse)
    assert row("GPU 0") == "unusable: the fix"
