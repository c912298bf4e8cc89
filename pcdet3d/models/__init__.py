"""The networks, as plain `nn.Module`s."""

from pcdet3d.models.lodnet import BoxPredictions, LODNet
from pcdet3d.models.mdnn import MDNN

__all__ = ["MDNN", "BoxPredictions", "LODNet"]
