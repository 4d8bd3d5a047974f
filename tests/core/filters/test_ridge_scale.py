"""The scale of a relief's ridges."""

import numpy as np
import pytest
from scipy import ndimage
from wall_phantoms import draw_cells, draw_walls

from napari_basins.core.filters.ridge_scale import estimate_ridge_scale
from napari_basins.core.image.multichannel import MultichannelImage

WALLS = ndimage.gaussian_filter(draw_walls(draw_cells(), noise=0), 1.2)


def estimate_scale(relief, **options):
    image = MultichannelImage.from_array(relief.astype(np.float32), **options)
    return estimate_ridge_scale(image.values[0], image)


@pytest.mark.parametrize("zoom", [1, 2, 4])
@pytest.mark.parametrize("noise", [0, 20])
def test_scale_follows_the_magnification_despite_noise(rng, zoom, noise):
    relief = rng.normal(ndimage.zoom(WALLS, zoom, order=1), noise)
    assert estimate_scale(relief) == pytest.approx(zoom, rel=0.25)


def test_wide_bright_bodies_do_not_hide_thin_walls():
    rows, columns = np.indices(WALLS.shape)
    is_body = np.hypot(rows % 96 - 48, columns % 96 - 48) < 20
    assert estimate_scale(WALLS + 100 * is_body) == 1


def test_masked_pixels_are_ignored(rng):
    relief = ndimage.zoom(WALLS, 3, order=1)
    mask = np.indices(relief.shape)[1] < 400
    expected = estimate_scale(relief, mask=mask)
    relief[:, 400::8] = 1000
    assert estimate_scale(relief, mask=mask) == expected > estimate_scale(relief)


@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (64, 64), (5, 40, 40)])
def test_constant_relief_has_scale_1(shape):
    assert estimate_scale(np.ones(shape)) == 1
