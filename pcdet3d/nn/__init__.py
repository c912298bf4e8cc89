"""Layers on channels-last point features."""

from pcdet3d.nn.feature_propagation import FeaturePropagation
from pcdet3d.nn.lfau import LFAU, GraphAttention
from pcdet3d.nn.mffm import MFFM
from pcdet3d.nn.pointwise import BatchNorm, Pointwise
from pcdet3d.nn.pyramid import Level, Pyramid, build_pyramid
from pcdet3d.nn.randla import RandLABlock
from pcdet3d.nn.set_abstraction import Abstraction, SetAbstraction
from pcdet3d.nn.standard import Dropout, Linear

__all__ = [
    "LFAU",
    "MFFM",
    "Abstraction",
    "BatchNorm",
    "Dropout",
    "FeaturePropagation",
    "GraphAttention",
    "Level",
    "Linear",
    "Pointwise",
    "Pyramid",
    "RandLABlock",
    "SetAbstraction",
    "build_pyramid",
]
