import numpy as np
import pytest
from scipy import ndimage

from napari_basins.core.filters.separable import correlate, dilate, erode, filter_gaussian


@pytest.mark.parametrize("radius", [0, 1, 4, 11, 12, 17, 18, 25, 32, 49, 200])
def test_erosion_and_dilation_agree_with_scipy(radius, rng):
    values = rng.standard_normal((2, 30, 61, 70), np.float32)
    for radii in (*radius * np.eye(3, dtype=int), np.full(3, radius)):
        size = (1, *(2 * radii + 1))
        assert np.array_equal(erode(values, radii), ndimage.minimum_filter(values, size))
        assert np.array_equal(dilate(values, radii), ndimage.maximum_filter(values, size))


def test_parabolic_erosion_is_a_squared_distance_transform(rng):
    is_inside = rng.random((12, 30, 40)) > 0.002
    spacing = np.array([2.5, 1, 1.5])
    squares = erode(is_inside[np.newaxis] * np.float32(9**2), 9 / spacing, spacing**2)
    expected = ndimage.distance_transform_edt(is_inside, spacing).clip(max=9)
    np.testing.assert_allclose(np.sqrt(squares[0]), expected, rtol=1e-6)


@pytest.mark.parametrize("axis", range(3))
def test_correlation_agrees_with_scipy(axis, rng):
    values = rng.random((2, 5, 90, 600), np.float32)
    weights = rng.standard_normal(11)
    expected = ndimage.correlate1d(values, weights, axis + 1, mode="nearest")
    np.testing.assert_allclose(correlate(values, weights, axis), expected, atol=1e-5)


def test_a_constant_image_stays_exactly_flat():
    values = np.full((1, 7, 33, 101), 0.3, np.float32)
    assert np.ptp(filter_gaussian(values, np.array([0.8, 2, 5]))) == 0
