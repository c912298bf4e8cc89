import pytest

from pcdet3d.errors import InputError
from pcdet3d.inference import ModelCard
from pcdet3d.palette import class_colors

FORMAT_1 = {
    "format_version": 1,
    "task": "segmentation",
    "classes": ["floor", "wall"],
    "network": {"widths": [8, 16]},
    "preprocessing": {"cell_size": 0.04, "num_points": 64},
}


def test_format_1_is_read_and_written():
    stored = FORMAT_1 | {"label_ids": [4, 65], "colors": [(1, 2, 3), (4, 5, 6)]}
    stored |= {"scene_size": [5.5, 2.2]}
    checkpoint = {}
    ModelCard.read({"pcdet3d": stored}).write(checkpoint)
    assert checkpoint == {"pcdet3d": stored}


def test_label_ids_and_colours_are_optional():
    card = ModelCard.read({"pcdet3d": FORMAT_1})
    assert (card.label_ids, card.colors) == (None, class_colors(["floor", "wall"]))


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
