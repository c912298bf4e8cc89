"""The layers of `pointnet2_ops`, with its attribute names, so that its checkpoints load."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from pcdet3d import ops
from pcdet3d.ops.pointnet2 import pointnet2_utils


def build_shared_mlp(mlp_spec: Sequence[int], bn: bool = True) -> nn.Sequential:
    """For each step between widths: a 1 x 1 convolution, batch norm or else a bias, and ReLU."""
    mlp = nn.Sequential()
    for inputs, outputs in pairwise(mlp_spec):
        mlp.append(nn.Conv2d(inputs, outputs, 1, bias=not bn))
        if bn:
            mlp.append(nn.BatchNorm2d(outputs))
        mlp.append(nn.ReLU(inplace=True))
    return mlp


class PointnetSAModuleMSG(nn.Module):
    """Set abstraction at several scales, or over the whole cloud if `npoint` is None.

    Each of `mlps` starts with the number of input features, without the three coordinates.
    """

    def __init__(
        self,
        npoint: int | None,
        radii: Sequence[float | None],
        nsamples: Sequence[int | None],
        mlps: Sequence[Sequence[int]],
        bn: bool = True,
        use_xyz: bool = True,
    ) -> None:
        super().__init__()
        if not len(radii) == len(nsamples) == len(mlps):
            raise ValueError("radii, nsamples and mlps need one entry for each scale")
        self.npoint = npoint
        self.groupers, self.mlps = nn.ModuleList(), nn.ModuleList()
        for radius, nsample, (inputs, *widths) in zip(radii, nsamples, mlps, strict=True):
            if npoint is None:
                self.groupers.append(pointnet2_utils.GroupAll(use_xyz))
            elif radius is None or nsample is None:
                raise ValueError("npoint needs a radius and an nsample")
            else:
                self.groupers.append(pointnet2_utils.QueryAndGroup(radius, nsample, use_xyz))
            self.mlps.append(build_shared_mlp([inputs + 3 if use_xyz else inputs, *widths], bn))

    def forward(self, xyz: Tensor, features: Tensor | None = None) -> tuple[Tensor | None, Tensor]:
        """`(B, N, 3)` and `(B, C, N)` give centres `(B, npoint, 3)` and `(B, C_out, npoint)`."""
        new_xyz = None
        if self.npoint is not None:
            new_xyz = ops.group(xyz, pointnet2_utils.furthest_point_sample(xyz, self.npoint))
        scales = [
            mlp(grouper(xyz, new_xyz, features)).max(3).values
            for grouper, mlp in zip(self.groupers, self.mlps, strict=True)
        ]
        return new_xyz, torch.cat(scales, 1).contiguous()


class PointnetSAModule(PointnetSAModuleMSG):
    """Set abstraction at one scale."""

    def __init__(
        self,
        mlp: Sequence[int],
        npoint: int | None = None,
        radius: float | None = None,
        nsample: int | None = None,
        bn: bool = True,
        use_xyz: bool = True,
    ) -> None:
        super().__init__(npoint, [radius], [nsample], [mlp], bn, use_xyz)


class PointnetFPModule(nn.Module):
    """Feature propagation: interpolation by inverse distance, the skip features, then an MLP."""

    def __init__(self, mlp: Sequence[int], bn: bool = True) -> None:
        super().__init__()
        self.mlp = build_shared_mlp(mlp, bn)

    def forward(
        self,
        unknown: Tensor,
        known: Tensor | None,
        unknow_feats: Tensor | None,
        known_feats: Tensor,
    ) -> Tensor:
        """`(B, n, 3)`, `(B, m, 3)`, `(B, C1, n)` and `(B, C2, m)` give `(B, C_out, n)`.

        Without `known`, m is 1 and every point gets those features.
        """
        if known is None:
            features = known_feats.expand(-1, -1, unknown.shape[1])
        else:
            distances, idx = pointnet2_utils.three_nn(unknown, known)
            closeness = (distances + 1e-8).reciprocal()
            weight = closeness / closeness.sum(2, keepdim=True)
            features = pointnet2_utils.three_interpolate(known_feats, idx, weight)
        if unknow_feats is not None:
            features = torch.cat([features, unknow_feats], 1)
        return self.mlp(features.unsqueeze(3)).squeeze(3).contiguous()
