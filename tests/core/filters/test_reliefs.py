import numpy as np
import pytest
from scipy import ndimage

import napari_basins as nb


@pytest.mark.parametrize("channel_count", [1, 2, 5])
@pytest.mark.parametrize(("shape", "spacing"), [((9, 12), (2, 0.5)), ((5, 6, 7), (3, 1, 0.5))])
def test_reliefs_follow_the_structure_tensor(rng, channel_count, shape, spacing):
    image = rng.random((*shape, channel_count))
    derivatives = np.stack(
        [
            ndimage.correlate1d(image, [-1, 0, 1], axis, mode="nearest") / (2 * step)
            for axis, step in enumerate(spacing)
        ],
        axis=-2,
    )
    eigenvalues = np.linalg.eigvalsh(derivatives @ derivatives.swapaxes(-1, -2))
    expected = {
        "gradient": np.sqrt(eigenvalues.sum(axis=-1)),
        "pca": eigenvalues[..., -1] - eigenvalues[..., -2],
    }
    for method, relief in expected.items():
        actual = nb.relief(image, method, channel_axis=-1, spacing=spacing)
        np.testing.assert_allclose(actual, relief, atol=1e-5)


def test_walls_are_the_image_or_its_negative(rng):
    image = rng.random((4, 5)).astype(np.float32)
    np.testing.assert_array_equal(nb.relief(image, "bright"), image)
    np.testing.assert_array_equal(nb.relief(image, "dark"), -image)


def test_nan_does_not_spread(rng):
    image = rng.random((9, 9))
    image[4, 4] = np.nan
    with pytest.warns(UserWarning, match="1 pixels"):
        relief = nb.relief(nb.smooth(image))
    np.testing.assert_array_equal(np.isnan(relief), np.isnan(image))


@pytest.mark.parametrize("shape", [(21, 21), (21, 21, 21)])
def test_energy_has_one_ridge_on_a_step_and_on_a_line(shape):
    x = np.indices(shape)[-1]
    for image in (np.sign(x - 10), x == 10):
        profile = nb.relief(image, "energy").reshape(-1, 21)[0]
        assert profile.argmax() == 10
        assert ndimage.label(profile > profile.max() / 4)[1] == 1
