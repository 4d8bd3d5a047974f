import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from skimage import data as samples
from skimage.measure import label

import napari_basins as nb
from napari_basins.core.basins.flooding import BasinHierarchy
from napari_basins.core.image.multichannel import MultichannelImage

reliefs = arrays(
    np.uint8, array_shapes(min_dims=2, max_dims=3, max_side=9), elements=st.integers(0, 8)
)


def count_itk_basins(relief, level):
    image = sitk.GetImageFromArray(relief.astype(np.float32))
    basins = sitk.MorphologicalWatershed(image, level * float(np.ptp(relief)), False, False)
    return max(sitk.GetArrayFromImage(basins).max(), 1)


def assert_numbered_and_connected(basins):
    assert np.array_equal(np.unique(basins[basins > 0]), np.arange(1, basins.max() + 1))
    assert label(basins, connectivity=1).max() == basins.max()


@pytest.mark.parametrize("level", [0, 0.01, 0.08, 0.3])
@pytest.mark.parametrize("shape", [(700, 600), (40, 90, 100)])
def test_counts_agree_with_simpleitk(level, shape):
    relief = nb.relief(np.resize(samples.camera(), shape))
    basins = nb.oversegment(relief, level=level)
    assert basins.max() == count_itk_basins(relief, level)
    assert_numbered_and_connected(basins)


@given(reliefs, st.sampled_from([0, 0.125, 0.25, 0.5]))
def test_counts_agree_with_simpleitk_on_plateaus(relief, level):
    basins = nb.oversegment(relief, level=level)
    assert basins.min() == 1
    assert basins.max() == count_itk_basins(relief, level)
    assert_numbered_and_connected(basins)


def test_threshold_clips_the_relief_from_below(rng):
    relief = rng.integers(0, 101, (50, 50))
    expected = nb.oversegment(np.maximum(relief, 25))
    np.testing.assert_array_equal(nb.oversegment(relief, threshold=0.25), expected)


def test_a_draining_plateau_is_divided_by_distance():
    relief = np.pad(np.ones((5, 12)), [(0, 0), (1, 1)])
    np.testing.assert_array_equal(nb.oversegment(relief), [[1] * 7 + [2] * 7] * 5)


def test_a_pixel_drains_to_the_nearer_of_equally_low_neighbors():
    relief = [[9, 3, 9], [3, 5, 9], [9, 9, 9]]
    assert nb.oversegment(relief, spacing=(1, 5))[1, 1] == 1
    assert nb.oversegment(relief, spacing=(5, 1))[1, 1] == 2


def test_float64_differences_survive_a_large_offset(rng):
    relief = rng.integers(0, 1000, (30, 30))
    np.testing.assert_array_equal(nb.oversegment(relief + 1e12), nb.oversegment(relief))


def test_basins_cover_exactly_the_mask():
    ramp = np.tile(np.arange(12.0), (6, 1))
    mask = (ramp > 2) & (ramp != 7)
    for basins in (nb.oversegment(ramp, mask=mask), nb.oversegment(ramp, 0, 1, 99, 1, mask=mask)):
        np.testing.assert_array_equal(basins > 0, mask)
        assert basins.max() == 2


@given(reliefs, st.integers(1, 12), st.integers(1, 12))
def test_limits_on_size_and_number(relief, min_size, max_basins):
    without_small = nb.oversegment(relief, min_size=min_size)
    assert np.bincount(without_small.ravel())[1:].min() >= min(min_size, relief.size)
    limited = nb.oversegment(relief, min_size=min_size, max_basins=max_basins)
    assert limited.max() == min(max_basins, without_small.max())
    assert_numbered_and_connected(limited)


@pytest.mark.parametrize("settings", [{"level": 8}, {"threshold": -1}, {"max_basins": 0}])
def test_invalid_parameters_are_named_in_the_error(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        nb.oversegment(np.eye(3), **settings)


@pytest.mark.parametrize("shape", [(600, 500), (30, 100, 110), (40, 1, 50), (40, 50, 1)])
def test_merge_depths_are_the_dynamics_of_the_minima(rng, shape):
    heights = rng.integers(0, 40, shape).astype(np.float32)
    pairs, depths = BasinHierarchy(MultichannelImage.from_array(heights)).merge_order
    assert len(pairs) == count_itk_basins(heights, 0) - 1
    assert np.all(np.diff(depths) >= 0)
    for depth in (2.5, 9.5):
        assert 1 + np.count_nonzero(depths > depth) == count_itk_basins(heights, depth / 39)


def test_a_small_basin_joins_the_neighbor_with_the_nearest_mean():
    heights = np.array([[0, 0, 0, 2, 1, 9, 0, 0, 0]], np.float32)
    image = np.array([0, 0, 0, 0, 7, 8, 8, 8, 8], np.float32).reshape(1, 1, 1, -1)
    hierarchy = BasinHierarchy(MultichannelImage.from_array(heights))
    assert hierarchy.get_basins(min_size=2).ravel().tolist() == [1] * 5 + [2] * 4
    assert hierarchy.get_basins(min_size=2, image=image).ravel().tolist() == [1] * 4 + [2] * 5
