import numpy as np
import pytest
import torch

from pcdet3d.data.crops import crop_around
from pcdet3d.inference import vote, voting
from tests.tiny_checkpoints import tiny_scan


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

    points[:, 0] /= 2  # one tile, and so one floor
    heights = points[:, 2] - np.percentile(points[:, 2], 1)
    expected = torch.from_numpy(np.column_stack([heights, colors / np.float32(255) * 4 - 2]))
    torch.testing.assert_close(vote(network, points, colors, 256), expected.softmax(dim=1))


def test_the_middle_of_a_crop_outvotes_its_rim_repeatably():
    def right_only_near_the_centre(positions, features):
        distance = positions[..., :2].norm(dim=-1)
        near = distance < 0.7 * distance.amax(dim=1, keepdim=True)
        return 20.0 * torch.stack([near, ~near], dim=-1)

    points, colors = scene(5000)
    points[:, 2] = 0
    votes = vote(right_only_near_the_centre, points, colors, 256)
    assert (votes.argmax(dim=1) == 0).float().mean() > 0.95
    assert torch.equal(vote(right_only_near_the_centre, points, colors, 256), votes)


def test_more_coincident_points_than_a_crop_holds_are_all_labelled():
    points, colors = scene(20)
    assert vote(lambda _, features: features, 0 * points, colors, 8).isfinite().all()


def test_each_crop_keeps_to_its_storey_and_measures_height_from_its_floor():
    room, colors = tiny_scan(density=100)
    places = np.array([[0, 0, 50], [0, 0, 53.5], [40, 0, 51]])  # the last lies up a hill
    points = (room + places[:, None]).reshape(-1, 3).astype("f4")

    def heights_as_odds(positions, features):
        assert positions[..., 2].max() < 3.3
        return positions[..., 2:] * torch.tensor([1, 0])

    votes = vote(heights_as_odds, points, np.tile(colors, (3, 1)), 512)
    np.testing.assert_allclose(votes[:, 0].logit(), np.tile(room[:, 2], 3), atol=0.02)


def test_work_grows_in_step_with_the_building(monkeypatch):
    def work(rooms):
        room, colors = tiny_scan()
        points = np.vstack([room + np.array([7 * x, 0, 0]) for x in range(rooms)]).astype("f4")
        searched, done = [], []

        def counted(points, *args, **kwargs):
            searched.append(len(points))
            return crop_around(points, *args, **kwargs)

        monkeypatch.setattr(voting, "crop_around", counted)
        vote(lambda _, f: f, points, np.tile(colors, (rooms, 1)), 512, advance=done.append)
        assert sum(done) == len(points)
        return sum(searched)

    assert work(32) < 5 * work(8)
