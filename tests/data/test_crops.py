import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from pcdet3d.data.crops import crop_around


@given(st.integers(2, 60), st.integers(2, 60))
def test_a_crop_is_the_nearest_points_weighted_as_in_randlanet(count, size):
    centre, *points = np.random.default_rng(count).random((count + 1, 3))
    crop = crop_around(np.array(points), centre, size)
    distances, indices = KDTree(points).query(centre, min(size, count))
    assert sorted(crop.indices) == sorted(indices)
    expected = (1 - distances**2 / distances.max() ** 2) ** 2
    np.testing.assert_allclose(
        crop.closeness[crop.indices.argsort()], expected[indices.argsort()], atol=1e-12
    )
