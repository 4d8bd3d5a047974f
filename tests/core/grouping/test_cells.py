import dask.array as da
import numpy as np
import pytest
from nuclear_phantoms import compute_f1, draw_balls, expose_image
from scipy import ndimage
from skimage.segmentation import expand_labels, find_boundaries

import napari_basins as nb
from napari_basins.samples import generate_cells

CELLS = nb.Recipe.preset("cells").replace(nuclear_channel=0)
NUCLEI = draw_balls((200, 200), 7, 40)
# The cells touch, and are shifted off their nuclei, so that a Voronoi split misses their walls.
TOUCHING_CELLS = ndimage.shift(draw_balls((200, 200), 100, 40), 7, order=0, mode="nearest")


def segment_cells(nuclei, *signals, recipe=CELLS, **options):
    signals = [100 * (nuclei > 0), *signals]
    image = np.stack([expose_image(signal, seed=seed) for seed, signal in enumerate(signals)])
    return nb.segment(image, recipe, channel_axis=0, **options)


def compute_mean_iou(labels, truth):
    return nb.compare(labels, truth, scores=["covering"])["covering"]


@pytest.mark.parametrize("shape", [(200, 200), (40, 80, 80)])
def test_cells_end_at_the_background_and_share_labels_with_their_nuclei(shape):
    nuclei, cells = (draw_balls(shape, radius, 40) for radius in (7, 16))
    result = segment_cells(nuclei, 60 * (cells > 0))
    labels, found_nuclei = result.labels(), result.get_nuclei()
    assert compute_f1(labels, cells) == compute_f1(found_nuclei, nuclei) == 1
    assert compute_mean_iou(labels, cells) > 0.9
    assert np.array_equal(found_nuclei, labels * (found_nuclei > 0))


@pytest.mark.parametrize("cytoplasm", [0, 60])
def test_confluent_cells_meet_at_their_walls(cytoplasm):
    labels = segment_cells(NUCLEI, cytoplasm + 100 * find_boundaries(TOUCHING_CELLS)).labels()
    assert compute_mean_iou(expand_labels(NUCLEI, 100), TOUCHING_CELLS) < 0.6
    assert compute_mean_iou(labels, TOUCHING_CELLS) > 0.8


def test_the_dark_gaps_of_the_sample_stay_background():
    image = generate_cells()[0].pixels
    labels = nb.segment(image, CELLS, channel_axis=0).labels()
    cytoplasm = ndimage.gaussian_filter(image[1].astype(float), 1)
    low, high = np.quantile(cytoplasm, [0.01, 0.5])
    is_gap = cytoplasm < low + (high - low) / 4
    assert is_gap.mean() > 0.1
    assert np.mean(labels[is_gap] > 0) < 0.01


@pytest.mark.parametrize(("glow", "vignetting"), [(60, 0), (240, 0), (0, 0.7)])
def test_an_uneven_background_does_not_move_the_cells(glow, vignetting):
    nuclei, cells = (draw_balls((320, 320), radius, 40) for radius in (7, 16))
    field = np.exp(-((np.hypot(*np.indices(cells.shape) - 180) / 140) ** 2))
    signal = 60 * (1 + (cells > 0)) * (1 - vignetting * (1 - field)) + glow * field
    assert compute_mean_iou(segment_cells(nuclei, signal).labels(), cells) > 0.9


def test_gaps_between_crowded_cells_stay_background():
    cells = draw_balls((200, 200), 20, 40)
    labels = segment_cells(draw_balls((200, 200), 9, 40), 60 * (cells > 0)).labels()
    assert np.mean((labels > 0) == (cells > 0)) > 0.95


@pytest.mark.parametrize("other_signals", [[], [0 * NUCLEI]])
def test_without_a_stained_cytoplasm_nuclei_expand_by_a_distance(other_signals):
    result = segment_cells(NUCLEI, *other_signals, recipe=CELLS.replace(expansion=5))
    assert np.array_equal(result.labels(), expand_labels(result.get_nuclei(), 5))
    assert any("5 pixels" in note for note in result.notes)


def test_every_count_has_one_nucleus_in_each_cell():
    specks = np.roll(draw_balls((200, 200), 2.5, 100), 10, axis=1)
    result = segment_cells(NUCLEI + specks, 60 * (draw_balls((200, 200), 17, 40) > 0))
    assert result.suggested == NUCLEI.max() < result.counts[-1]
    for count in result.counts:
        nuclei = result.get_nuclei(count)
        assert np.unique(nuclei).tolist() == list(range(count + 1))
        assert np.array_equal(nuclei, result.labels(count) * (nuclei > 0))


def test_a_cell_whose_nucleus_is_mostly_outside_the_image_is_not_suggested():
    rows, columns = np.indices((200, 180))
    distances = np.hypot(rows % 40 - 20, (columns + 20) % 40 - 20)
    result = segment_cells(distances < 9, 60 * (distances < 22))
    assert result.suggested == 20
    assert not result.labels()[:, :15].any()  # no neighbor takes its cytoplasm
    assert result.labels(25)[20::40, 5].all()
    assert not result.get_nuclei()[:, :15].any()


def test_maps_describe_the_cells():
    is_foreground = np.indices(NUCLEI.shape)[0] < 198
    maps = {"foreground": is_foreground, "relief": find_boundaries(TOUCHING_CELLS)}
    labels = segment_cells(NUCLEI, **maps).labels()
    assert not labels[~is_foreground].any()
    assert compute_mean_iou(labels, TOUCHING_CELLS * is_foreground) > 0.85


def test_a_saved_model_and_chunks_give_the_same_cells_and_nuclei(tmp_path):
    signals = [100 * (draw_balls((320, 360), radius, 40) > 0) for radius in (7, 19)]
    image = np.stack([expose_image(signal) for signal in signals])
    result = nb.segment(image, CELLS, channel_axis=0)
    result.to_model().save(tmp_path / "cells.basins-model")
    restored = nb.segment(image, tmp_path / "cells.basins-model", channel_axis=0)
    assert np.array_equal(restored.labels(), result.labels())
    assert np.array_equal(restored.get_nuclei(), result.get_nuclei())

    lazy = nb.segment(da.from_array(image), CELLS, channel_axis=0, chunk=150)
    labels, nuclei = da.compute(lazy.labels(), lazy.get_nuclei())
    assert compute_mean_iou(labels, result.labels()) > 0.995
    assert np.array_equal(nuclei, labels * (result.get_nuclei() > 0))


def test_other_presets_have_no_separate_nuclei():
    with pytest.raises(ValueError, match="needs method='cells'"):
        nb.segment(NUCLEI, "nuclei").get_nuclei()


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_round_cells_of_a_large_field_are_not_taken_for_nuclei(order):
    image = np.pad(generate_cells()[0].pixels[order], [(0, 0), (0, 704), (0, 704)], "symmetric")
    result = nb.segment(image, "cells", channel_axis=0)
    assert f"channel {order.index(0) + 1} of 2" in result.notes[-1]
