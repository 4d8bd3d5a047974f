import numpy as np
import pytest
from skimage.measure import regionprops

from napari_basins.core.regions.geometry import RegionGeometry


@pytest.mark.parametrize("shape", [(4, 9, 11), (6, 7, 1)])
def test_geometry_agrees_with_scikit_image(rng, shape):
    labels = rng.integers(0, 30, shape, np.int32).repeat(shape[2] // 4 + 1, axis=2)
    geometry = RegionGeometry.from_labels(labels)
    for region in regionprops(labels):
        assert geometry.sizes[region.label] == region.area
        assert geometry.get_bounding_box(region.label) == region.slice
        np.testing.assert_allclose(geometry.centroids[region.label], region.centroid)
