"""The recorded outputs of the official 3DETR, and the scans and weights that they belong to."""

import runpy
import zlib

import numpy as np
import torch

from pcdet3d.data.scannet import find_scans


def official_weights(samples, variant):
    """A state dict with the official keys, for `3detr` or `3detr_m`."""
    make_state_dict = runpy.run_path(str(samples / "golden/weights.py"))["make_state_dict"]
    arrays = make_state_dict(samples / f"golden/keys_{variant}.json")
    return {key: torch.from_numpy(array) for key, array in arrays.items()}


def recorded(samples, name):
    """The recording's arrays, and its scenes with their first 40,000 points."""
    arrays = dict(np.load(samples / f"golden/{name}.npz"))
    scans = {s.name: s for s in find_scans(samples / "scannet/scannet_train_detection_data")}
    return arrays, [scans[scan].read().subset(np.arange(40000)) for scan in arrays["scans"]]


def checksum(points):
    return zlib.crc32((points + np.float32(0)).tobytes())
