"""The interface of `pointnet2_ops` on pcdet3d's kernels: channels first, with int32 indices.

Write `pcdet3d.ops.pointnet2` where a project imports `pointnet2_ops`. docs/pointnet2.md lists
what differs.
"""

from pcdet3d.ops.pointnet2 import pointnet2_modules, pointnet2_utils
from pcdet3d.ops.pointnet2.pointnet2_modules import (
    PointnetFPModule,
    PointnetSAModule,
    PointnetSAModuleMSG,
    build_shared_mlp,
)
from pcdet3d.ops.pointnet2.pointnet2_utils import (
    GroupAll,
    QueryAndGroup,
    ball_query,
    furthest_point_sample,
    gather_operation,
    grouping_operation,
    three_interpolate,
    three_nn,
)

__all__ = [
    "GroupAll",
    "PointnetFPModule",
    "PointnetSAModule",
    "PointnetSAModuleMSG",
    "QueryAndGroup",
    "ball_query",
    "build_shared_mlp",
    "furthest_point_sample",
    "gather_operation",
    "grouping_operation",
    "pointnet2_modules",
    "pointnet2_utils",
    "three_interpolate",
    "three_nn",
]
