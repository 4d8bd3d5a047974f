"""Boundary and probability maps from other tools."""

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

import napari_basins as nb
from napari_basins.core.image.maps import rescale_maps

ROWS, COLUMNS = np.indices((96, 128))
CELLS = ROWS // 32 * 4 + COLUMNS // 32 + 1
IS_BOUNDARY = ndimage.morphological_gradient(CELLS, 3) > 0
BOUNDARY_MAP = ndimage.gaussian_filter(IS_BOUNDARY.astype(float), 1)
NOISE = np.random.default_rng(0).normal(100, 10, CELLS.shape)
FOREGROUND_MAP = np.where(COLUMNS < 64, 0.9, 0.1)


@pytest.mark.parametrize("preset", ["dark-walls", "bright-walls"])
@pytest.mark.parametrize(("dtype", "gain"), [("f4", 1), ("u1", 255), (">u2", 4095), ("f8", 1e-3)])
def test_relief_map_replaces_relief(preset, dtype, gain):
    labels = nb.segment(NOISE, preset, relief=(BOUNDARY_MAP * gain).astype(dtype)).labels()
    assert labels.max() == 12
    assert len(set(zip(labels[~IS_BOUNDARY], CELLS[~IS_BOUNDARY], strict=True))) == 12


@pytest.mark.parametrize("preset", ["classes", "regions", "dark-walls", "ncut"])
def test_foreground_map_masks_background(preset):
    labels = nb.segment(NOISE + 40 * CELLS, preset, foreground=FOREGROUND_MAP).labels()
    np.testing.assert_array_equal(labels > 0, COLUMNS < 64)


@pytest.mark.parametrize("preset", ["classes", "regions", "dark-walls"])
def test_empty_foreground_gives_no_labels(preset):
    result = nb.segment(NOISE, preset, foreground=FOREGROUND_MAP / 10)
    assert result.suggested == 0
    assert not result.labels().any()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.array([0.1, 0.4, np.nan, 0.6]), [False, False, False, True]),
        (np.array([False, True, True, False]), [False, True, True, False]),
        (np.array([0, 100, 140, 255], np.uint8), [False, False, True, True]),
        (np.array([0, 3, 7, 20], np.uint8), [False] * 4),
        (np.array([0, 7, 7, 0], np.uint8), [False, True, True, False]),
        (np.array([-20.0, -1, 1, 5]), [False, False, True, True]),
    ],
)
def test_foreground_threshold_holds_in_any_scale(values, expected):
    rescaled = rescale_maps({"foreground": values}, (4,))["foreground"]
    assert (rescaled >= 0.5).tolist() == expected


def test_wrong_shape_is_named():
    with pytest.raises(ValueError, match=r"relief has shape \(96, 128, 2\).*\(96, 128\).*channel"):
        nb.segment(NOISE, "dark-walls", relief=np.dstack([BOUNDARY_MAP] * 2))


def test_saved_model_requires_its_maps(tmp_path):
    result = nb.segment(NOISE, "dark-walls", relief=BOUNDARY_MAP)
    result.to_model(7).save(tmp_path / "cells.basins-model")
    model = nb.load_model(tmp_path / "cells.basins-model")
    assert model.map_names == ("relief",)
    labels = nb.segment(NOISE, model, relief=BOUNDARY_MAP).labels()
    np.testing.assert_array_equal(labels, result.labels(7))
    with pytest.raises(ValueError, match="fitted with a relief map"):
        nb.segment(NOISE, model)


def test_chunks_use_both_maps():
    maps = {"relief": np.tile(BOUNDARY_MAP * 900, 4), "foreground": np.tile(FOREGROUND_MAP, 4)}
    image = np.tile(NOISE, 4)
    expected = nb.segment(image, "dark-walls", **maps).labels()
    lazy_maps = {name: da.from_array(values, 64) for name, values in maps.items()}
    labels = (
        nb.segment(da.from_array(image), "dark-walls", chunk=128, **lazy_maps).labels().compute()
    )
    np.testing.assert_array_equal(labels > 0, expected > 0)
    assert len(set(zip(labels.flat, expected.flat, strict=True))) == expected.max() + 1


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
def test_instance_labels_as_foreground_are_a_mask(dtype):
    labels = (CELLS * ~IS_BOUNDARY).astype(dtype)
    for values in (labels, da.from_array(labels)):
        foreground = rescale_maps({"foreground": values}, labels.shape)["foreground"]
        assert np.array_equal(np.asarray(foreground), labels > 0)
    probability = (255 * BOUNDARY_MAP / BOUNDARY_MAP.max()).astype(dtype)
    foreground = rescale_maps({"foreground": probability}, labels.shape)["foreground"]
    assert np.allclose(foreground, probability / probability.max())
