import os

import pytest
import torch


@pytest.fixture(scope="session")
def device():
    """Where the CUDA kernels run: on a GPU or, in an emulated run, as those of the CPU."""
    if "EMULATED_KERNELS" in os.environ:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU; test_emulation.py runs this case on the emulator")
    return torch.device("cuda")
