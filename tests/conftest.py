import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def samples():
    """The folder of real scans."""
    if "PCDET3D_SAMPLES" not in os.environ:
        pytest.skip("set PCDET3D_SAMPLES to a folder of real scans")
    return Path(os.environ["PCDET3D_SAMPLES"])
