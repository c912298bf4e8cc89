import pytest
import torch


@pytest.fixture(scope="session", params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    """Each back end at hand. tests/cuda runs the "cpu" cases again, on emulated CUDA kernels."""
    return torch.device(request.param)
