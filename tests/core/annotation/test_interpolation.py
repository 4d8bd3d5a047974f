import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import napari_basins as nb

Z, Y, X = np.indices((33, 64, 64))


def compute_dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def keep_slices(labels, indices, axis=0):
    sparse = np.zeros_like(labels)
    np.moveaxis(sparse, axis, 0)[indices] = np.moveaxis(labels, axis, 0)[indices]
    return sparse


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_two_ellipsoids_are_restored_along_any_axis(axis):
    truth = np.zeros(Z.shape, np.uint16)
    truth[np.hypot(Z - 16, np.hypot(Y - 16, X - 16)) < 13.5] = 3
    truth[np.hypot(Z - 16, np.hypot(Y - 44, X - 44) * 0.75) < 13.5] = 700
    sparse = keep_slices(truth, slice(0, None, 4), axis)
    filled = nb.interpolate_labels(sparse, axis)
    assert filled.dtype == truth.dtype
    assert min(compute_dice(filled == label, truth == label) for label in (3, 700)) > 0.97


def test_a_thin_oblique_tube_stays_connected():
    truth = (np.hypot(Y - 8 - 1.5 * Z, X - 30) < 3).astype(np.uint8)
    filled = nb.interpolate_labels(keep_slices(truth, slice(0, None, 8)))
    assert compute_dice(filled > 0, truth > 0) > 0.9


def test_labels_may_be_annotated_on_different_slices():
    labels = np.zeros((9, 4, 8), int)
    labels[[0, 4, 8], :, :3] = 1
    labels[[2, 6], :, 5:] = 2
    filled = nb.interpolate_labels(labels)
    assert filled[:, 0, 0].tolist() == [1] * 9
    assert filled[:, 0, 7].tolist() == [0, 0, 2, 2, 2, 2, 2, 0, 0]


def test_a_label_is_not_carried_across_a_slice_that_omits_it():
    labels = np.zeros((7, 4, 8), int)
    labels[::2, :, :3] = 1
    labels[[0, 4, 6], :, 5:] = 2
    assert nb.interpolate_labels(labels)[:, 0, 7].tolist() == [2, 0, 0, 0, 2, 2, 2]


@given(arrays(np.uint8, (6, 5, 5), elements=st.integers(0, 2), fill=st.just(0)), st.integers(0, 2))
def test_annotated_pixels_and_the_input_never_change(labels, axis):
    original = labels.copy()
    filled = nb.interpolate_labels(labels, axis)
    assert np.array_equal(labels, original)
    assert np.array_equal(filled[labels > 0], labels[labels > 0])
