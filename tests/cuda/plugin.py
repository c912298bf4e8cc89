"""The pytest plugin of an emulated run: swaps the kernels, and keeps the tests that suit them."""

import os
from importlib import import_module
from unittest import mock

import torch

LIBRARY = os.environ["EMULATED_KERNELS"]

torch.ops.load_library(LIBRARY)
with mock.patch.object(torch.ops, "load_library"):
    import_module("pcdet3d.ops")


def pytest_collection_modifyitems(items):
    items[:] = [
        item
        for item in items
        if "device" in item.fixturenames and not item.get_closest_marker("large")
    ]
