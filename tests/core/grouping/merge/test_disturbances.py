"""The walls presets and `regions` on images with shading, padding, overlays or nothing at all."""

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage
from wall_phantoms import compute_vi, draw_cells, draw_walls

import napari_basins as nb

CELLS = draw_cells()
ROWS, COLUMNS = np.meshgrid(*[np.linspace(-1, 1, 192)] * 2, indexing="ij")
PRESETS = ["bright-walls", "dark-walls", "regions"]


def draw_image(preset):
    """Return an image that suits `preset`, and its true labels."""
    if preset == "regions":
        classes = np.random.default_rng(1).integers(5, size=CELLS.max() + 1)[CELLS]
        image = ndimage.gaussian_filter(70.0 + 30 * classes, 0.7)
        return np.random.default_rng(0).normal(image, 4), nb.objects(classes + 1)
    image = draw_walls(CELLS)
    return (image if preset == "bright-walls" else 220 - image), CELLS


def apply_ramp(image, truth):
    return image * (0.65 - 0.35 * ROWS), truth


def apply_vignetting(image, truth):
    return image * (1 - 0.33 * (ROWS**2 + COLUMNS**2)), truth


def add_padding(image, truth):
    widths = (70, 0), (25, 50)
    return np.pad(image + 500, widths), np.pad(truth, widths)


def add_overlay(image, truth, box):
    image[box] = 4095
    is_overlay = ndimage.binary_dilation(image == 4095, iterations=12)
    return image, truth * ~is_overlay


def add_scale_bar(image, truth):
    return add_overlay(image, truth, np.s_[176:181, 120:180])


def add_speck(image, truth):
    return add_overlay(image, truth, np.s_[60:64, 90:94])


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(
    "disturb", [apply_ramp, apply_vignetting, add_padding, add_scale_bar, add_speck]
)
def test_disturbance_leaves_objects_intact(preset, disturb):
    image, truth = disturb(*draw_image(preset))
    assert compute_vi(nb.segment(image, preset).labels(), truth) < 0.12


def test_walls_that_fade_with_depth_are_kept():
    cells = draw_cells((72, 48, 48), pitch=24)
    image = draw_walls(cells) * np.linspace(1, 0.25, 72)[:, np.newaxis, np.newaxis]
    assert compute_vi(nb.segment(image, "bright-walls").labels(), cells) < 0.1


def test_empty_background_beside_cells_is_one_object():
    truth = np.pad(CELLS, ((0, 0), (0, 320)), constant_values=CELLS.max() + 1)
    labels = nb.segment(draw_walls(truth), "bright-walls").labels()
    assert labels.max() == truth.max()
    assert compute_vi(labels, truth) < 0.02


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("shape", [(200, 300), (24, 64, 64)])
@pytest.mark.parametrize("correlation_length", [0, 1])
def test_noise_has_one_region(preset, shape, correlation_length):
    noise = np.random.default_rng(0).poisson(200, shape).astype(float)
    assert nb.segment(ndimage.gaussian_filter(noise, correlation_length), preset).suggested == 1


@pytest.mark.parametrize("preset", PRESETS)
def test_sparse_photons_have_one_region(preset):
    assert nb.segment(np.random.default_rng(0).poisson(0.3, (256, 256)), preset).suggested == 1


@pytest.mark.parametrize("correlation_length", [1, 2, 4])
def test_smooth_map_of_noise_has_one_region(rng, correlation_length):
    noise = rng.random((256, 256))
    relief = ndimage.gaussian_filter(noise, correlation_length)
    assert nb.segment(noise, "bright-walls", relief=relief).suggested == 1


def test_chunks_agree_with_whole_image_under_shading():
    cells = draw_cells((200, 700), pitch=24)
    image = draw_walls(cells, noise=30) * np.linspace(1, 0.3, 700)
    result = nb.segment(image, "bright-walls")
    labels = nb.segment(da.from_array(image), result.to_model(), chunk=175).labels().compute()
    assert nb.compare(labels, result.labels(), scores=["covering"])["covering"] > 0.995
