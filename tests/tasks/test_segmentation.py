from types import SimpleNamespace

import numpy as np
import pytest

from pcdet3d.tasks import Segmentation


@pytest.mark.parametrize(("balance", "expected"), [(1, [1, 50]), (0.5, [1, 50**0.5]), (0, [1, 1])])
def test_classes_are_weighted_by_the_training_rooms(balance, expected):
    task = Segmentation(["a", "b"], 0.04, 64, class_balance=balance, widths=[4, 4])
    data = SimpleNamespace(class_counts=lambda: np.array([7, 0]))
    task.trainer = SimpleNamespace(datamodule=data)
    task.setup("fit")
    assert task.class_weights.tolist() == pytest.approx(expected, rel=0.02)
