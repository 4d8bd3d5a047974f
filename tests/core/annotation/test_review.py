"""Suggested merges and splits."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import label
from skimage.segmentation import find_boundaries
from wall_phantoms import compute_vi, draw_cells, draw_walls

import napari_basins as nb


def corrupt_labels(labels):
    """Return `labels` with two pairs of neighbors merged, and one object cut in two."""
    corrupted = labels.copy()
    for corner in (0, -1):
        first = labels[(corner,) * labels.ndim]
        is_neighbor = ndimage.binary_dilation(labels == first) & (labels != first)
        corrupted[labels == np.bincount(labels[is_neighbor]).argmax()] = first
    is_cut = labels == labels[(0,) * (labels.ndim - 1) + (-1,)]
    columns = np.indices(labels.shape)[-1]
    corrupted[is_cut & (columns > np.median(columns[is_cut]))] = labels.max() + 1
    return corrupted


@pytest.fixture(scope="module")
def result():
    return nb.segment(draw_walls(draw_cells()), "bright-walls")


@pytest.mark.parametrize("shape", [(192, 192), (48, 48, 72)])
@pytest.mark.parametrize("order", [1, -1])
def test_first_suggestions_undo_the_mistakes(shape, order):
    cells = draw_cells(shape, pitch=24)
    result = nb.segment(draw_walls(cells), "bright-walls")
    labels = corrupt_labels(result.labels())
    edits = nb.suggest_edits(result, labels, limit=3)
    assert sorted(edit.kind for edit in edits) == ["merge", "split", "split"]
    for edit in edits[::order]:
        assert not edit.is_applied(labels)
        labels = edit.apply(labels)
        assert edit.is_applied(labels)
    assert len(np.unique(labels)) == result.suggested
    assert compute_vi(labels, cells) < 0.01


@pytest.mark.parametrize("mode", ["inner", "thick"])
def test_objects_merge_across_a_watershed_line(result, mode):
    labels = corrupt_labels(result.labels())
    is_line = find_boundaries(labels, mode="thick")
    if mode == "inner":
        is_line &= labels < ndimage.maximum_filter(labels, 3)
    labels[is_line] = 0
    edits = nb.suggest_edits(result, labels, limit=3)
    assert sorted(edit.kind for edit in edits) == ["merge", "split", "split"]
    for edit in edits:
        labels = edit.apply(labels)
    np.testing.assert_array_equal(labels == 0, is_line)
    assert compute_vi(labels, draw_cells() * ~is_line) < 0.01
    assert nb.suggest_edits(result, labels)[0].probability < 0.5


def test_disconnected_parts_are_split(result):
    labels = result.labels()
    labels[labels == labels[-1, -1]] = labels[0, 0]
    edit = nb.suggest_edits(result, labels)[0]
    assert labels[edit.position] == labels[edit.opposite_position] == labels[0, 0]
    assert compute_vi(edit.apply(labels), result.labels()) == pytest.approx(0)


def test_suggestion_describes_its_pixels(result):
    labels = 7 * corrupt_labels(result.labels())
    labels[90:100] = 0
    labels.flags.writeable = False
    edits = nb.suggest_edits(result, labels)
    assert len(edits) == 30
    assert [edit.value for edit in edits] == sorted((edit.value for edit in edits), reverse=True)
    for edit in edits:
        expected = np.zeros(labels.shape, bool)
        expected[edit.bounding_box] = edit.mask
        np.testing.assert_array_equal(edit.apply(labels) != labels, expected)
        assert expected[edit.position]
        assert not expected[edit.opposite_position]
        assert (labels[edit.opposite_position], labels[edit.position]) == (
            edit.labels[0],
            edit.labels[-1],
        )
        assert 0 not in edit.labels


@pytest.mark.parametrize("preset", ["classes", "regions", "nuclei", "ncut"])
def test_other_presets_rejoin_a_cut_object(preset):
    rows, columns = np.indices((96, 96))
    is_disc = np.hypot(rows % 48 - 24, columns % 48 - 24) < 14
    result = nb.segment(np.random.default_rng(0).normal(50 + 100 * is_disc, 4), preset)
    expected = label(is_disc)
    labels = np.where((expected == 1) & (rows > 26), 9, expected)
    edit = nb.suggest_edits(result, labels)[0]
    np.testing.assert_array_equal(edit.apply(labels), expected)


def test_split_widens_a_full_dtype(result):
    labels = np.full(result.basins.shape, 255, np.uint8)
    assert np.unique(nb.suggest_edits(result, labels)[0].apply(labels)).tolist() == [255, 256]


def test_rejected_suggestions_are_not_repeated(result):
    labels = corrupt_labels(result.labels())
    edits = nb.suggest_edits(result, labels, limit=6)
    later_edits = nb.suggest_edits(result, labels, limit=3, rejected=edits[:3])
    assert [edit.position for edit in later_edits] == [edit.position for edit in edits[3:]]


def test_answers_select_training_objects(result):
    labels = corrupt_labels(result.labels())
    edits = nb.suggest_edits(result, labels, limit=3)
    for edit in edits:
        labels = edit.apply(labels)
    selected = nb.select_reviewed_objects(labels, edits)
    assert len(np.unique(selected)) == 1 + 2 + 2 + 1
    np.testing.assert_array_equal(selected[selected > 0], labels[selected > 0])


def test_empty_labels_have_no_suggestions(result):
    assert nb.suggest_edits(result, np.zeros_like(result.basins)) == []


def test_wrong_shape_is_named(result):
    with pytest.raises(ValueError, match=r"\(5, 5\).*\(192, 192\)"):
        nb.suggest_edits(result, np.ones((5, 5), int))
