import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from oracles import same_partition
from skimage.measure import label

from napari_basins.core.regions.connectivity import label_components


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=3), elements=st.integers(0, 2)))
def test_components_agree_with_scikit_image(labels):
    assert same_partition(label_components(labels), label(labels, connectivity=1))


@pytest.mark.parametrize("shape", [(500, 700), (30, 101, 110)])
def test_components_end_where_the_other_image_changes(rng, shape):
    mask = rng.random(shape) > 0.2
    other = rng.random(shape) > 0.3
    expected = label(mask * (1 + other), connectivity=1)
    np.testing.assert_array_equal(label_components(mask, other), expected)
