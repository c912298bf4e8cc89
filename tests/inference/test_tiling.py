import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pcdet3d.inference.tiling import EVERYWHERE, Tile, split


def tiles(points, **settings):
    return list(split(points, Tile(np.arange(len(points)), EVERYWHERE), **settings))


@given(st.integers(1, 500), st.floats(0, 60), st.floats(0, 2))
def test_each_point_is_in_one_core_and_in_every_margin_that_reaches_it(count, size, margin):
    points = np.random.default_rng(count).uniform(0, size, (count, 3)).round()
    parts = tiles(points, side=10, margin=margin)
    assert (sum(tile.core.holds(points) for tile in parts) == 1).all()
    for rows, core in parts:
        assert set(rows) >= set(np.flatnonzero(core.widened(margin).holds(points)))


def test_strays_and_sparse_clouds_make_no_tiles():
    points = np.random.default_rng(0).uniform(0, 8, (1000, 3))
    assert len(tiles(100 * points, side=10, margin=2, enough=1000)) == 1
    points[:3] *= 1e6
    assert len(tiles(points, side=10, margin=2)) == 1
