"""The networks, as plain `nn.Module`s."""

from pcdet3d.models.mdnn import MDNN

__all__ = ["MDNN"]
