"""Layers on channels-last point features."""

from pcdet3d.nn.attention import Attention, Memory, MultiScaleAttention
from pcdet3d.nn.feature_propagation import FeaturePropagation
from pcdet3d.nn.lfau import LFAU, GraphAttention
from pcdet3d.nn.mffm import MFFM
from pcdet3d.nn.pointwise import BatchNorm, Pointwise
from pcdet3d.nn.pyramid import Level, Pyramid, build_pyramid
from pcdet3d.nn.randla import RandLABlock
from pcdet3d.nn.set_abstraction import Abstraction, SetAbstraction
from pcdet3d.nn.standard import Dropout, Linear
from pcdet3d.nn.transformer import DecoderLayer, EncoderLayer, FourierEmbedding, radius_mask

__all__ = [
    "LFAU",
    "MFFM",
    "Abstraction",
    "Attention",
    "BatchNorm",
    "DecoderLayer",
    "Dropout",
    "EncoderLayer",
    "FeaturePropagation",
    "FourierEmbedding",
    "GraphAttention",
    "Level",
    "Linear",
    "Memory",
    "MultiScaleAttention",
    "Pointwise",
    "Pyramid",
    "RandLABlock",
    "SetAbstraction",
    "build_pyramid",
    "radius_mask",
]
