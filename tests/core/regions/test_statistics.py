import numpy as np
from scipy import ndimage

from napari_basins.core.regions.aggregation import average_by_group
from napari_basins.core.regions.statistics import RegionStatistics


def test_statistics_agree_with_scipy_under_a_large_offset(rng):
    basins = rng.integers(0, 20, (4, 20, 30), np.int32)
    values = 1e9 + rng.random((2, *basins.shape))
    statistics = RegionStatistics(values, basins)
    functions = {"means": np.mean, "variances": np.var, "minima": np.min, "maxima": np.max}
    for name, function in functions.items():
        expected = [
            ndimage.labeled_comprehension(channel, basins, range(1, 20), function, float, 0)
            for channel in values
        ]
        np.testing.assert_allclose(getattr(statistics, name).T, expected, rtol=1e-9)


def test_a_group_without_weight_has_the_mean_zero():
    rows = np.array([[1.0], [4.0], [7.0]])
    means, weights = average_by_group(rows, np.array([0, 0, 2]), np.array([2, 1, 5]))
    assert means.tolist() == [[2], [0], [7]]
    assert weights.tolist() == [3, 0, 5]
