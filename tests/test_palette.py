from itertools import combinations
from math import dist

import pytest

from pcdet3d.data import s3dis_readers, scannet_readers
from pcdet3d.palette import UNLABELLED_COLOR, class_colors


@pytest.mark.parametrize("names", [s3dis_readers.CLASSES, scannet_readers.CLASSES])
def test_known_classes_are_far_apart_and_keep_their_colour_in_any_company(names):
    colors = class_colors(names)
    assert min(dist(a, b) for a, b in combinations([*colors, UNLABELLED_COLOR], 2)) > 25
    assert [class_colors(["pipe", name.upper()])[1] for name in names] == colors


def test_other_and_repeated_names_get_colours_of_their_own():
    colors = class_colors([*map(str, range(300)), "chair", "Chair", "bookcase", "bookshelf"])
    assert len(set(colors)) == 304
    assert all(type(value) is int and 0 <= value <= 255 for color in colors for value in color)
