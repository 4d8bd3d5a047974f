"""Boundaries learned from corrected objects."""

from functools import cache

import dask.array as da
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage.segmentation import find_boundaries
from wall_phantoms import compute_vi, draw_cells, draw_walls

import napari_basins as nb


def draw_example(preset, seed, shape=(192, 192)):
    """Return an image whose true objects `preset` does not find untaught, and those objects."""
    pitch = 48 if len(shape) == 2 else 24
    cells = draw_cells(shape, pitch, seed)
    decoys = ndimage.gaussian_filter(
        1.0 * find_boundaries(draw_cells(shape, pitch, seed + 50)), 0.8
    )
    if preset == "regions":  # brightness steps are true boundaries, and bright lines are not
        image = 25 * np.random.default_rng(seed).permutation(cells.max() + 1)[cells] + 250 * decoys
        return np.random.default_rng(seed).normal(image, 3), cells
    return draw_walls(cells, seed=seed) + 50 * decoys, cells  # faint walls are not true ones


@cache
def fit_example_model(preset, shape=(192, 192)):
    images, labels = zip(*(draw_example(preset, seed, shape) for seed in range(3)), strict=True)
    return nb.fit_model(list(images), list(labels), preset)


@pytest.mark.parametrize(
    ("preset", "shape"),
    [("bright-walls", (192, 192)), ("regions", (192, 192)), ("bright-walls", (48, 48, 48))],
)
def test_model_ignores_what_was_not_labeled_a_boundary(preset, shape):
    image, truth = draw_example(preset, 7, shape)
    untaught_vi = compute_vi(nb.segment(image, preset).labels(), truth)
    taught_vi = compute_vi(nb.segment(image, fit_example_model(preset, shape)).labels(), truth)
    assert taught_vi < 0.4 * untaught_vi


@pytest.mark.parametrize("preset", ["bright-walls", "regions"])
def test_saved_model_gives_same_labels_whole_and_in_chunks(preset, tmp_path):
    model = fit_example_model(preset, (192, 192))
    image, _ = draw_example(preset, 8, (144, 576))
    expected = nb.segment(image, model).labels()
    model.save(tmp_path / "cells.basins-model")
    loaded = nb.load_model(tmp_path / "cells.basins-model")
    np.testing.assert_array_equal(nb.segment(image, loaded).labels(), expected)
    labels = nb.segment(da.from_array(image), loaded, chunk=192).labels().compute()
    assert nb.compare(labels, expected, scores=["covering"])["covering"] > 0.99


def test_large_image_is_learned_from_its_labeled_tiles():
    image, truth = draw_example("bright-walls", 0, (576, 576))
    widths = (0, 0), (3072, 0)
    model = nb.fit_model(np.pad(image, widths, "wrap"), np.pad(truth, widths), "bright-walls")
    image, truth = draw_example("bright-walls", 7)
    untaught_vi = compute_vi(nb.segment(image, "bright-walls").labels(), truth)
    assert compute_vi(nb.segment(image, model).labels(), truth) < 0.4 * untaught_vi


def test_model_refuses_other_dimensions():
    model = fit_example_model("bright-walls", (192, 192))
    with pytest.raises(ValueError, match="3 spatial axes, but the model learned boundaries in 2"):
        nb.segment(np.zeros((8, 8, 8)), model)


def test_single_object_has_no_boundary_to_learn():
    image, truth = draw_example("bright-walls", 0)
    with pytest.raises(ValueError, match="no boundary between two objects"):
        nb.fit_model(image, truth * (truth == 6), "bright-walls")


def test_four_electron_micrographs_suffice(data_directory):
    def read_slice(kind, index):
        return np.asarray(Image.open(data_directory / f"em_isbi2012/{kind}/{index:02}.png"))

    images = [read_slice("images", index) for index in range(10)]
    truths = [ndimage.label(read_slice("labels", index))[0] for index in range(10)]
    model = nb.fit_model(images[:4], truths[:4], "dark-walls")
    scores = [
        nb.compare(nb.segment(image, model).labels(), truth, mask=truth > 0)
        for image, truth in zip(images[4:], truths[4:], strict=True)
    ]
    assert np.mean([score["variation of information"] for score in scores]) < 0.3
