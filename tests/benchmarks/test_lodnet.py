import pytest
import torch
from torch.testing import assert_close

from benchmarks.lodnet import peer_ball, peer_nearest, scenes
from pcdet3d import ops
from pcdet3d.models import LODNet
from pcdet3d.models.lodnet_reference import Searches, lodnet_predictions


def test_the_baseline_computes_the_same_boxes_while_no_ball_overflows():
    pytest.importorskip("pykdtree")
    torch.manual_seed(0)
    net = LODNet(width=16, num_tokens=64, num_queries=8, decoder_layers=2).eval()
    points = scenes(1, None).points[:, :2000].contiguous()
    peers = Searches(ops.furthest_point_sample, peer_ball, peer_nearest)
    assert_close(lodnet_predictions(net, points, None, peers), net(points))
