import numpy as np
import pytest
import torch

from pcdet3d.inference import vote


def scene(count):
    rng = np.random.default_rng(count)
    points = (rng.random((count, 3)) * [20, 10, 3]).astype("f4")
    return points, rng.integers(256, size=(count, 3), dtype="u1")


@pytest.mark.parametrize("count", [1, 2, 32, 256, 257, 5000])
def test_every_point_gets_its_own_prediction(count):
    points, colors = scene(count)

    def network(positions, features):
        assert positions.shape[1] == min(count, 256)
        return features[..., 2:]

    expected = torch.from_numpy(np.column_stack([points[:, 2], colors / np.float32(255) * 4 - 2]))
    torch.testing.assert_close(vote(network, points, colors, 256), expected.softmax(dim=1))


def test_the_middle_of_a_crop_outvotes_its_rim_repeatably():
    def right_only_near_the_centre(positions, features):
        distance = positions[..., :2].norm(dim=-1)
        near = distance < 0.7 * distance.amax(dim=1, keepdim=True)
        return 20.0 * torch.stack([near, ~near], dim=-1)

    points, colors = scene(5000)
    points[:, 2] = 0
    votes = vote(right_only_near_the_centre, points, colors, 256)
    assert (votes.argmax(dim=1) == 0).float().mean() > 0.98
    assert torch.equal(vote(right_only_near_the_centre, points, colors, 256), votes)


def test_more_coincident_points_than_a_crop_holds_are_all_labelled():
    points, colors = scene(20)
    assert vote(lambda _, features: features, 0 * points, colors, 8).isfinite().all()
