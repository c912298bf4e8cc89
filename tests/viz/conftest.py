import numpy as np
import pytest


@pytest.fixture(scope="session")
def room():
    """Points and labels of a closed room, 6 x 4 x 3: ceiling 0, floor 1, walls 2, table 40."""
    rng = np.random.default_rng(0)
    surfaces = [
        (0, (0, 0, 3), (6, 4, 3)),
        (1, (0, 0, 0), (6, 4, 0)),
        *((2, (0, y, 0), (6, y, 3)) for y in (0, 4)),
        *((2, (x, 0, 0), (x, 4, 3)) for x in (0, 6)),
        (40, (2, 1.5, 0.75), (4, 2.5, 0.75)),
    ]
    points, labels = [], []
    for label, low, high in surfaces:
        count = int(500 * np.sort(np.subtract(high, low))[1:].prod())
        points.append(rng.uniform(low, high, (count, 3)) + rng.normal(0, 0.003, (count, 3)))
        labels.append(np.full(count, label))
    return np.concatenate(points), np.concatenate(labels)
