import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from skimage import data as samples

import napari_basins as nb


@pytest.mark.parametrize(
    ("shape", "spacing", "time_step"),
    [
        ((90, 131), (1, 1), 0.12),
        ((90, 131), (2, 0.5), 0.06),
        ((3, 5000), (1, 1), 0.12),
        ((9, 70, 81), (1, 1, 1), 0.06),
        ((9, 20, 31), (3, 1, 0.8), 0.05),
    ],
)
@pytest.mark.parametrize("conductance", [0.3, 2])
def test_diffusion_agrees_with_simpleitk(shape, spacing, time_step, conductance):
    image = np.resize(samples.camera()[100:], shape).astype(np.float32)
    reference = sitk.GetImageFromArray(image)
    reference.SetSpacing(spacing[::-1])
    expected = sitk.CurvatureAnisotropicDiffusion(reference, time_step, conductance, 1, 5)
    smoothed = nb.smooth(image, conductance=conductance, time_step=time_step, spacing=spacing)
    error = np.abs(smoothed - sitk.GetArrayFromImage(expected))
    assert error.mean() < 1e-4
    assert error.max() < 0.05  # flat spots amplify rounding


def test_color_diffusion_of_equal_channels_is_gray_diffusion():
    gray = samples.coins()[:80, :90]
    color = nb.smooth(np.dstack([gray] * 3), channel_axis=-1)
    np.testing.assert_allclose(color[..., 1], nb.smooth(gray), atol=0.01)


def test_color_diffusion_commutes_with_mirroring():
    image = samples.astronaut()[:80, :90]
    mirrored = nb.smooth(image[:, ::-1], channel_axis=-1)[:, ::-1]
    np.testing.assert_allclose(mirrored, nb.smooth(image, channel_axis=-1), atol=0.01)


def test_an_unstable_time_step_is_reported(rng):
    with pytest.warns(UserWarning, match="0.0625"):
        nb.smooth(rng.random((4, 5, 6)), time_step=0.12)


@pytest.mark.parametrize(("shape", "spacing"), [((30, 3), (1, 2)), ((7, 20, 30), (3, 1, 0.5))])
def test_gaussian_agrees_with_scipy(rng, shape, spacing):
    image = rng.random(shape)
    expected = ndimage.gaussian_filter(image, 2 / np.array(spacing), mode="nearest")
    smoothed = nb.smooth(image, "gaussian", sigma=2, spacing=spacing)
    np.testing.assert_allclose(smoothed, expected, atol=1e-6)


@pytest.mark.parametrize("method", ["curvature", "gaussian", "none"])
def test_pixels_outside_the_mask_affect_nothing(rng, method):
    image = rng.random((30, 30))
    mask = np.tri(30, dtype=bool)
    first = nb.smooth(image, method, mask=mask)
    second = nb.smooth(np.where(mask, image, 1e6), method, mask=mask)
    np.testing.assert_array_equal(first[mask], second[mask])


@pytest.mark.parametrize("method", ["curvature", "gaussian", "none"])
def test_returns_a_new_array(method):
    image = np.ones((4, 4), np.float32)
    smoothed = nb.smooth(image, method)
    assert not np.shares_memory(image, smoothed)
    np.testing.assert_allclose(smoothed, 1, atol=1e-6)


def test_bilateral_filter_against_its_definition(rng):
    image = rng.random((9, 11, 2)).astype(np.float32)
    padded = np.pad(image, [(2, 2), (2, 2), (0, 0)], "edge")
    expected = np.empty_like(image)
    squares = ((np.indices((5, 5)) - 2) ** 2).sum(axis=0)
    for y, x in np.ndindex(9, 11):
        patch = padded[y : y + 5, x : x + 5]
        weights = np.exp(-squares / 2 - ((patch - image[y, x]) ** 2).sum(-1) / 0.18) * (
            squares <= 4
        )
        expected[y, x] = np.average(patch.reshape(-1, 2), 0, weights.ravel())
    smoothed = nb.smooth(image, "bilateral", sigma=1, range_sigma=0.3, channel_axis=-1)
    assert np.allclose(smoothed, expected, atol=1e-5)
