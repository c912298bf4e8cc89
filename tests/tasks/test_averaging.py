import pytest
from torch import nn

from pcdet3d.tasks.averaging import update_average


@pytest.mark.parametrize(("steps", "expected"), [(1, 1), (100, 91), (1000, 909.2)])
def test_the_average_lags_by_a_tenth_of_the_run(steps, expected):
    average, network = nn.BatchNorm1d(1), nn.BatchNorm1d(1)
    for step in range(1, steps + 1):
        network.bias.data.fill_(step)
        network.running_mean.fill_(step)
        update_average(average, network, step)
    assert [average.bias.item(), average.running_mean.item()] == pytest.approx([expected] * 2, 1e-3)
