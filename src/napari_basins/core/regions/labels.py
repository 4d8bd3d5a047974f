"""Validation, renumbering and look-up tables (LUTs) of label images."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..image.multichannel import MultichannelImage
from ..runtime.compilation import Array, kernel
from ..runtime.parallel import map_slabs

_LUT_SLAB_PIXELS = 1 << 19
_MAX_LUT_ENTRIES_PER_PIXEL = 4  # sparser labels are renumbered by sorting


def apply_lut(lut: Array, labels: Array, out: Array | None = None) -> Array:
    """Return ``lut[labels]`` for contiguous int32 `labels`, without bounds checks."""
    if out is None:
        out = np.empty(labels.shape, lut.dtype)
    map_slabs(
        partial(_apply_lut, lut, labels.ravel(), out.reshape(-1)), labels.size, _LUT_SLAB_PIXELS
    )
    return out


def validate_labels(labels: ArrayLike, shape: tuple[int, ...] | None, name: str) -> Array:
    """Return `labels` as non-negative integers of `shape`, or raise an error about `name`."""
    array = np.asarray(labels)
    if shape is not None and array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but the image has shape {shape}.")
    if array.dtype.kind not in "iu":
        if array.dtype.kind not in "bf":
            raise ValueError(f"{name} must hold whole numbers, but has dtype {array.dtype}.")
        is_whole = np.isfinite(array) & (array == np.floor(array))
        if not is_whole.all():
            raise ValueError(f"{name} must hold whole numbers, but holds {array[~is_whole][0]}.")
        array = array.astype(np.int64)
    if array.dtype.kind == "i" and array.min(initial=0) < 0:
        raise ValueError(f"{name} must not be negative, but holds {array.min()}.")
    return array


def relabel_sequential(labels: Array) -> tuple[Array, Array]:
    """Return int32 labels 1..n in the same order, and the original value of each of 0..n."""
    max_label = int(labels.max(initial=0))
    if max_label > _MAX_LUT_ENTRIES_PER_PIXEL * labels.size:
        values = np.union1d(labels, labels.dtype.type(0))
        return np.searchsorted(values, labels).astype(np.int32, order="C"), values
    labels = np.require(labels, np.int32, ["C", "W", "A"])
    is_present = np.zeros(max_label + 1, bool)
    is_present[0] = True
    map_slabs(partial(_mark_present, labels.ravel(), is_present), labels.size)
    lut = np.cumsum(is_present, dtype=np.int32) - 1
    return apply_lut(lut, labels), np.flatnonzero(is_present)


def validate_user_basins(basins: ArrayLike, image: MultichannelImage) -> Array:
    """Return a caller's basins as (Z, Y, X) int32 labels 1..n, with 0 outside the image's mask."""
    labels = validate_labels(basins, image.shape, "basins").reshape(image.grid_shape)
    labels, values = relabel_sequential(labels if image.mask is None else labels * image.mask)
    if len(values) == 1:
        raise ValueError("There are no basins: every pixel is 0 or outside the mask.")
    return labels


@kernel
def _apply_lut(lut: Array, labels: Array, out: Array, start: int, stop: int) -> None:
    source = labels[start:stop]
    target = out[start:stop]
    for pixel in range(len(source)):
        target[pixel] = lut[np.uint32(source[pixel])]


@kernel
def _mark_present(labels: Array, is_present: Array, start: int, stop: int) -> None:
    for label in labels[start:stop]:
        if not is_present[label]:  # writing only once keeps the threads' cache lines shared
            is_present[label] = True
