"""One call of each op, as a function of points `(B, N, 3)` and features `(B, N, 6)`."""

import torch

from pcdet3d import ops
from tests.ops.clouds import cloud, randn

CALLS = {}


def inputs(device, dtype=torch.float32, size=40):
    points, features = cloud("uniform", 2, size, dtype), randn(2, size, 6, dtype=dtype)
    return points.to(device).requires_grad_(), features.to(device).requires_grad_()


def _call(function):
    CALLS[function.__name__] = function
    return function


def _neighbors(points):
    return ops.knn(points.detach(), points.detach(), 4)


def _lengths(points):
    return points.shape[1] - 3 * torch.arange(points.shape[0], device=points.device)


def _normalization(weight, bias):
    statistics = torch.zeros_like(weight), torch.ones_like(weight)
    return ops.Normalization(weight, bias, *statistics, training=True, negative_slope=0.2)


@_call
def furthest_point_sample(points, features):
    return ops.furthest_point_sample(points, 8, lengths=_lengths(points), start=1)


@_call
def knn(points, features):
    return ops.knn(points, features[..., :3], 5, lengths=_lengths(points))


@_call
def three_nn(points, features):
    return ops.three_nn(points, features[..., :3])


@_call
def ball_query(points, features):
    return ops.ball_query(points, points, 0.3, 5, query_lengths=_lengths(points))


@_call
def spatial_order(points, features):
    return ops.spatial_order(points)


@_call
def group(points, features):
    return ops.group(features, _neighbors(points).indices)


@_call
def three_interpolate(points, features):
    return ops.three_interpolate(features, _neighbors(points).indices, features[..., :4])


@_call
def invert_indices(points, features):
    return ops.invert_indices(_neighbors(points).indices, points.shape[1])


@_call
def neighbor_max(points, features):
    return ops.neighbor_max(features, _neighbors(points).indices)


@_call
def batch_norm(points, features):
    norm = _normalization(features[0, 0], features[0, 1])
    return ops.batch_norm(features, norm), norm.running_mean, norm.running_var


@_call
def edge_terms(points, features):
    constants = torch.ones_like(points).cumsum(1).cumsum(2) / 50
    return ops.edge_terms(features, constants, features[0, :6, :2].unflatten(0, (2, 3)))


@_call
def edge_attention(points, features):
    weights = features[0, :4, :3].unbind()
    terms, norm = features.unflatten(2, (2, 3)), _normalization(*weights[2:])
    return ops.edge_attention(terms, _neighbors(points), *weights[:2], norm)


@_call
def grid_subsample(points, features):
    return ops.grid_subsample(points[0], 0.3, features[0], (features[0, :, 0] > 0).long())


def _boxes(points, features):
    return torch.cat([points, features[..., :3].abs()], 2)[:, :8]


@_call
def box_iou(points, features):
    return ops.box_iou(_boxes(points, features), _boxes(points + 0.05, features * 0.7))


@_call
def points_in_boxes(points, features):
    return ops.points_in_boxes(points, _boxes(points, features))


@_call
def nms(points, features):
    return ops.nms(
        _boxes(points, features), features[:, :8, 3], 0.01, labels=(points[:, :8, 0] > 0.3).long()
    )
