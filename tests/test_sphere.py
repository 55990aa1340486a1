import numpy as np
import pytest
from scipy.spatial.distance import cdist

from isoscape.sphere import nearest_few, unit_vectors


@pytest.mark.parametrize("count", [3, 500])
@pytest.mark.parametrize("places", [2000, 150])
def test_the_nearest_few_equal_a_full_sort_with_or_without_a_tree(count, places):
    lon, lat = np.random.default_rng(0).uniform(-90, 90, (2, 2000 + count))
    points, others = np.split(unit_vectors({"lon": 2 * lon, "lat": lat}), [count])
    others = others[np.arange(len(others)) % places]
    expected = cdist(points, others).argsort(kind="stable")[:, :10]
    np.testing.assert_array_equal(nearest_few(points, others, 10), expected)
