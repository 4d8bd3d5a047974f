import numpy as np
import pytest

from napari_basins.core.basins.oversegmentation import Oversegmentation
from napari_basins.core.features.cell_grid import CellGrid
from napari_basins.core.features.derivative_responses import (
    average_responses,
    describe_local_responses,
)
from napari_basins.core.image.multichannel import MultichannelImage
from napari_basins.core.learning.basin_features import get_basin_features


def compute_features(values, basins, spacing=None):
    image = MultichannelImage.from_array(values, spacing=spacing).to_float(np.float32)
    return get_basin_features(Oversegmentation.from_basins(image, basins), "basic").multiscale


def test_curvatures_equal_the_eigenvalues_of_a_quadratic():
    hessian = np.array([[0.5, -0.2], [-0.2, -0.1]])
    points = (np.indices((9, 9)).T - 4) * [2, 1]
    values = np.einsum("...i,ij,...j", points, hessian, points).T / 2
    groups = np.zeros((1, 9, 9), np.int32)
    groups[0, 4, 4] = 1
    steps = np.array([1.0, 2, 1])
    responses = average_responses(np.ascontiguousarray(values[None], np.float32), steps, groups)
    gradient, largest, smallest, _ = describe_local_responses(responses)[1]
    assert gradient == pytest.approx(0)
    assert [smallest, largest] == pytest.approx(np.linalg.eigvalsh(hessian), abs=1e-5)


@pytest.mark.parametrize(("shape", "spacing"), [((40, 56), (1, 2)), ((12, 16, 24), (3, 1, 1.5))])
def test_features_ignore_the_order_of_the_axes(shape, spacing):
    values = np.random.default_rng(0).uniform(0, 255, shape)
    blocks = np.indices(shape) // 5
    basins = 1 + np.ravel_multi_index(blocks, shape)
    expected = compute_features(values, basins, spacing)
    transposed = compute_features(values.T, basins.T, spacing[::-1])
    np.testing.assert_allclose(transposed, expected, rtol=0.01, atol=0.01)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (3, 2), (2, 1, 5)])
def test_tiny_constant_image_has_finite_features(shape):
    assert np.isfinite(compute_features(np.ones(shape), np.ones(shape, int))).all()


def test_a_crop_has_the_cells_of_its_frame():
    values = np.random.default_rng(0).random((1, 1, 32, 32), np.float32)
    image = MultichannelImage.from_array(values[0, 0])
    crop = image.crop((slice(None), slice(5, None), slice(10, None)))
    means = CellGrid.from_side(crop, 4).downsample_values(crop.values, CellGrid.from_side(crop, 1))
    expected = values.reshape(8, 4, 8, 4).mean(axis=(1, 3))
    np.testing.assert_allclose(means[0, 0, 1:, 1:], expected[2:, 3:], rtol=1e-5)
