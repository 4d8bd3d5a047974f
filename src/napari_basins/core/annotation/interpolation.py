"""Shape-based interpolation of labels between annotated slices (Raya and Udupa, 1990)."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import scipy
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from ..image.validation import Spacing, validate_spacing
from ..regions.labels import relabel_sequential, validate_labels
from ..runtime.compilation import Array
from ..runtime.progress import report_progress

# Of the smaller outline. Below this overlap an object has moved rather than grown, and its
# distance maps are aligned first: unaligned, a thin oblique vessel would vanish between slices.
_MIN_STATIC_OVERLAP = 0.7
_OUTLINE_SIGMA = 1.0  # pixels; removes the staircase of a rasterized outline
_MAX_BULGE = 3.0  # pixels beyond both neighbouring outlines


def interpolate_labels(labels: ArrayLike, axis: int = 0, *, spacing: Spacing = None) -> Array:
    """Fill in each label between the slices on which it is annotated.

    The outline follows a modified Akima cubic through the signed distance maps of those slices.
    Labels may be annotated on different slices. A label is not carried across a slice from which
    it is absent although a label that accompanies it on both sides was annotated there.

    Parameters
    ----------
    labels : ([Z,] Y, X) integer array
    axis : int
        The axis along which slices are filled in.
    spacing : sequence of float, optional
        The size of a pixel along each axis.

    Returns
    -------
    array
        A copy of `labels`, in which only pixels of value 0 have changed.

    Examples
    --------
    >>> interpolate_labels([[4, 0, 0, 0, 0], [0, 0, 0, 0, 0], [4, 4, 4, 0, 0]])
    array([[4, 0, 0, 0, 0],
           [4, 4, 0, 0, 0],
           [4, 4, 4, 0, 0]])
    """
    array = validate_labels(labels, None, "labels")
    if array.ndim not in (2, 3):
        raise ValueError(f"labels needs 2 or 3 axes, not shape {array.shape}.")
    axis = normalize_axis_index(axis, array.ndim)
    slice_spacing = np.delete(validate_spacing(spacing, array.ndim)[-array.ndim :], axis)
    compact, label_values = relabel_sequential(np.moveaxis(array, axis, 0))
    is_present = np.array(
        [np.bincount(plane.ravel(), minlength=len(label_values)) > 0 for plane in compact]
    )
    is_present[:, 0] = False

    filled = compact.copy()
    depths = np.zeros(compact.shape, np.float32)  # where labels compete, the deeper one wins
    for label, box in enumerate(scipy.ndimage.find_objects(compact), 1):
        report_progress("Interpolating slices", label / len(label_values))
        for key_indices in _list_key_runs(is_present, label):
            masks = compact[key_indices, *box[1:]] == label
            for index, depth in _interpolate_masks(masks, key_indices, slice_spacing):
                window = (index, *box[1:])
                is_taken = (depth > depths[window]) & (compact[window] == 0)
                filled[window][is_taken] = label
                depths[window][is_taken] = depth[is_taken]
    return np.ascontiguousarray(np.moveaxis(label_values.astype(array.dtype)[filled], 0, axis))


def _list_key_runs(is_present: Array, label: int) -> list[Array]:
    """Split the indices of a label's slices wherever it was left out on purpose."""
    key_indices = np.flatnonzero(is_present[:, label])
    is_interrupted = [
        (is_present[first + 1 : last] & is_present[first] & is_present[last]).any()
        for first, last in pairwise(key_indices)
    ]
    return np.split(key_indices, np.flatnonzero(is_interrupted) + 1)


def _interpolate_masks(
    masks: Array, key_indices: Array, spacing: Array
) -> Iterator[tuple[int, Array]]:
    """Yield the index and the signed distance map, positive inside, of each slice between keys."""
    distance_maps: dict[int, Array] = {}
    for key in np.flatnonzero(np.diff(key_indices) > 1).tolist():
        # The cubic between two keys depends on two more on either side.
        neighbors = range(max(key - 2, 0), min(key + 4, len(masks)))
        distance_maps = {
            i: distance_maps[i]
            if i in distance_maps
            else _compute_signed_distance(masks[i], spacing)
            for i in neighbors
        }
        indices = np.arange(key_indices[key] + 1, key_indices[key + 1])
        fractions = (indices - key_indices[key]) / (key_indices[key + 1] - key_indices[key])
        first, last = distance_maps[key], distance_maps[key + 1]
        if (step := _estimate_translation(masks[key], masks[key + 1])) is not None:
            for index, fraction in zip(indices, fractions, strict=True):
                depth = (1 - fraction) * _shift_map(first, fraction * step)
                yield index, depth + fraction * _shift_map(last, (fraction - 1) * step)
            continue
        # What both keys contain stays inside. Between different keys the outline may bulge.
        is_changing = ~(masks[key] & masks[key + 1]) & (masks[key] != masks[key + 1]).any()
        is_changing &= np.maximum(first, last) > -_MAX_BULGE * spacing.min()
        sigmas = _OUTLINE_SIGMA * spacing.min() / spacing
        samples = [
            scipy.ndimage.gaussian_filter(distance_maps[i], sigmas, mode="nearest")[is_changing]
            for i in neighbors
        ]
        if not is_changing.any():
            yield from ((index, first) for index in indices)
            continue
        curve = scipy.interpolate.Akima1DInterpolator(
            key_indices[neighbors], samples, method="makima"
        )
        for index, fraction in zip(indices, fractions, strict=True):
            depth = (1 - fraction) * first + fraction * last
            depth[is_changing] = curve(index)
            yield index, depth


def _compute_signed_distance(mask: Array, spacing: Array) -> Array:
    """Return the distance to the outline, which runs half a pixel outside the last centres."""
    padded = np.pad(mask, 1)
    interior = (slice(1, -1),) * mask.ndim
    half_pixel = spacing.min() / 2
    inside = scipy.ndimage.distance_transform_edt(padded, spacing)[interior] - half_pixel
    outside = scipy.ndimage.distance_transform_edt(~padded, spacing)[interior] - half_pixel
    return np.where(mask, inside, -outside)


def _estimate_translation(first: Array, last: Array) -> Array | None:
    """Return the step between the centroids of two masks, if it explains their poor overlap."""
    overlap = np.count_nonzero(first & last)
    if overlap >= _MIN_STATIC_OVERLAP * min(first.sum(), last.sum()):
        return None
    step = np.argwhere(last).mean(axis=0) - np.argwhere(first).mean(axis=0)
    aligned_overlap = np.count_nonzero(scipy.ndimage.shift(first, step.round(), order=0) & last)
    return step if aligned_overlap > overlap else None


def _shift_map(distance_map: Array, step: Array) -> Array:
    outside = -np.abs(distance_map).max()
    return scipy.ndimage.shift(distance_map, step, order=1, mode="grid-constant", cval=outside)
