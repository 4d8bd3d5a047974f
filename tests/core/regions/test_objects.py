"""The public `objects` against scikit-image and SciPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage
from skimage.measure import label

import napari_basins as nb

SHAPES = array_shapes(min_dims=2, max_dims=3, max_side=7)


@given(arrays(np.uint8, SHAPES, elements=st.integers(0, 2), fill=st.nothing()))
def test_objects_match_connected_components(labels):
    objects = nb.objects(labels)
    expected = label(labels, connectivity=1)
    # Where the last axis has one pixel, scikit-image numbers the components in another order.
    pairs = set(zip(objects.flat, expected.flat, strict=True))
    assert len(pairs) == len(np.unique(expected)) == len(np.unique(objects))
    np.testing.assert_array_equal(nb.objects(labels, 2), ndimage.label(labels == 2)[0])
