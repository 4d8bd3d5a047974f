"""The hierarchies of the merging presets."""

import dask.array as da
import numpy as np
import pytest
from phantoms import make_blobs, make_patchwork
from scipy import ndimage
from skimage.measure import label
from skimage.segmentation import find_boundaries
from wall_phantoms import draw_cells, draw_walls

import napari_basins as nb


def compute_object_f1(labels, truth):
    return nb.compare(labels, truth, scores=["object F1"])["object F1"]


@pytest.mark.parametrize("preset", ["regions", "bright-walls", "nuclei"])
def test_cuts_are_connected_and_nested(preset):
    result = nb.segment(make_blobs(noise=25)[0], preset)
    for count in result.counts[:40:3]:
        coarse = result.labels(count)
        fine = result.labels(result.grouping.clamp(count + 1))
        assert label(coarse, connectivity=1).max() == count
        assert set(fine[fine != coarse].tolist()) <= {count + 1}


def test_regions_finds_patches():
    image, truth = make_patchwork(8, 0, color=True, patches_per_class=1)
    labels = nb.segment(image, "regions", channel_axis=-1).labels()
    assert nb.compare(labels, truth, scores=["covering"])["covering"] > 0.95


@pytest.mark.parametrize(
    ("shape", "pitch"), [((160, 160), 16), ((400, 400), 200), ((48, 72, 72), 24)]
)
@pytest.mark.parametrize(("preset", "sign"), [("bright-walls", 1), ("dark-walls", -1)])
@pytest.mark.parametrize("noise", [0.5, 10])
def test_walls_suggest_the_cells(shape, pitch, preset, sign, noise):
    cells = draw_cells(shape, pitch)
    labels = nb.segment(sign * draw_walls(cells, noise), preset).labels()
    assert compute_object_f1(labels, cells) == 1


@pytest.mark.parametrize("half_width", [4, 7])
def test_noise_in_wide_walls_makes_no_specks(rng, half_width):
    cells = draw_cells((200, 200), 50)
    is_wall = ndimage.binary_dilation(find_boundaries(cells), iterations=half_width)
    image = rng.normal(ndimage.gaussian_filter(100.0 * is_wall, 3), 8)
    labels = nb.segment(image, "bright-walls").labels()
    assert compute_object_f1(labels, cells) == 1


@pytest.mark.parametrize("zoom", [0.5, 2, 3, 4])
def test_magnification_does_not_change_the_cells(zoom):
    cells = draw_cells()
    image = ndimage.zoom(draw_walls(cells, noise=15), zoom, order=1)
    labels = nb.segment(image, "bright-walls").labels()
    expected = ndimage.zoom(cells, zoom, order=0)
    assert compute_object_f1(labels, expected) == 1


def test_magnified_image_has_the_same_labels_in_chunks(tmp_path):
    image = ndimage.zoom(draw_walls(draw_cells((64, 400)), noise=15), 4, order=1)
    result = nb.segment(image, "bright-walls")
    result.to_model().save(tmp_path / "cells.basins-model")
    model = nb.load_model(tmp_path / "cells.basins-model")
    assert model.fitted.relief_scale >= 2
    labels = nb.segment(da.from_array(image), model, chunk=400).labels().compute()
    assert nb.compare(labels, result.labels(), scores=["covering"])["covering"] > 0.995


@pytest.mark.parametrize("shape", [(192, 192), (48, 72, 72)])
@pytest.mark.parametrize(("height", "noise"), [(0.25, 6), (0.12, 2), (0.1, 0)])
def test_weak_walls_above_the_noise_are_kept(rng, shape, height, noise):
    cells = draw_cells(shape, pitch=24 if len(shape) == 3 else 48)
    groups = rng.integers(3, size=cells.max() + 1)[cells]
    walls = np.where(find_boundaries(groups), 1, height * find_boundaries(cells))
    image = rng.normal(ndimage.gaussian_filter(120 * walls, 0.8), noise)
    assert compute_object_f1(nb.segment(image, "bright-walls").labels(), cells) == 1


@pytest.mark.parametrize(
    ("shape", "pitch"), [((128, 128), 16), ((300, 300), 100), ((48, 48, 72), 24)]
)
@pytest.mark.parametrize("sigma", [0, 2])
def test_distance_map_gives_the_cells(shape, pitch, sigma):
    cells = draw_cells(shape, pitch)
    distances = ndimage.distance_transform_edt(~find_boundaries(cells))
    relief = -ndimage.gaussian_filter(distances, sigma)
    labels = nb.segment(draw_walls(cells), "bright-walls", relief=relief).labels()
    assert compute_object_f1(labels, cells) == 1


@pytest.mark.parametrize("radius", [8, 25])
def test_distance_map_splits_touching_discs(radius):
    rows, columns = np.indices((12 * radius, 10 * radius)) / radius
    offsets = columns % 5 - 2.5
    is_disc = np.hypot(rows % 3 - 1.5, np.abs(offsets) - 0.8) < 1
    relief = -ndimage.distance_transform_edt(is_disc)
    labels = nb.segment(is_disc, "bright-walls", relief=relief, foreground=is_disc).labels()
    assert compute_object_f1(labels, label(is_disc * (1 + (offsets > 0)))) == 1


def test_counts_reach_tens_of_thousands(rng):
    result = nb.segment(rng.random((600, 600)), "dark-walls")
    assert result.curve.counts[-1] > 20_000
    assert len(np.unique(result.labels(20_000))) == 20_000
