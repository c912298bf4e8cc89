import pytest

from pcdet3d.errors import InputError
from pcdet3d.inference import ModelCard

FORMAT_1 = {
    "format_version": 1,
    "task": "segmentation",
    "classes": ["floor", "wall"],
    "network": {"widths": [8, 16]},
    "preprocessing": {"cell_size": 0.04, "num_points": 64},
}


def test_format_1_is_read_and_written():
    checkpoint = {}
    ModelCard.read({"pcdet3d": FORMAT_1}).write(checkpoint)
    assert checkpoint == {"pcdet3d": FORMAT_1}


@pytest.mark.parametrize(
    ("checkpoint", "message"),
    [
        ({"state_dict": {}}, "a.ckpt was not written by pcdet3d"),
        ({"pcdet3d": FORMAT_1 | {"format_version": 2}}, "a.ckpt .* needs a newer pcdet3d"),
    ],
)
def test_other_checkpoints_are_refused(checkpoint, message):
    with pytest.raises(InputError, match=message):
        ModelCard.read(checkpoint, "a.ckpt")
