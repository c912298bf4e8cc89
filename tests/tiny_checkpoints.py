"""Checkpoints of small untrained networks, and a scan for them."""

import numpy as np
import torch

from pcdet3d.data.generated import generate_room
from pcdet3d.data.s3dis_readers import CLASSES
from pcdet3d.inference import ModelCard
from pcdet3d.models import MDNN, LODNet


def _save(path, network, card):
    checkpoint = {"state_dict": network.state_dict(prefix="network.")}
    card.write(checkpoint)
    torch.save(checkpoint, path)
    return path


def segmentation_checkpoint(path, classes=CLASSES, label_ids=None):
    """Its labels vary from point to point, so that they show any change to the network's input."""
    torch.manual_seed(0)
    settings = {"widths": [8, 8], "neighbors": 4}
    network = MDNN(6, len(classes), **settings)
    network.head[-1].bias.data.zero_()
    network.stem.linear.weight.data *= 10
    preprocessing = {"cell_size": 0.08, "num_points": 1024}
    card = ModelCard("segmentation", list(classes), settings, preprocessing, label_ids)
    return _save(path, network, card)


def detection_checkpoint(path):
    torch.manual_seed(0)
    settings = {"width": 16, "num_tokens": 32, "num_queries": 16, "decoder_layers": 1}
    preprocessing = {"num_points": 512, "use_color": True, "use_height": True}
    card = ModelCard("detection", ["chair", "table"], settings, preprocessing)
    return _save(path, LODNet(4, 2, **settings), card)


def tiny_scan(seed=0, density=30):
    """A few thousand points in whole millimetres, of which many lie on a cell's very border."""
    room = generate_room(seed, density)
    return room.points.astype(np.float64).round(3), room.colors
