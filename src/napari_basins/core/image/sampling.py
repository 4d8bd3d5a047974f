"""Repeatable pixel samples, on which whole-image statistics are estimated."""

import math

import numpy as np

from ..runtime.compilation import Array

_MAX_SAMPLE_SIZE = 1 << 17  # pixels


def sample_indices(grid_shape: tuple[int, ...], mask: Array | None) -> Array:
    """Return the sorted flat indices of a stratified sample of the pixels in `mask`."""
    pixel_count = math.prod(grid_shape)
    mask_count = pixel_count if mask is None else np.count_nonzero(mask)
    if mask_count <= _MAX_SAMPLE_SIZE:
        return np.arange(pixel_count) if mask is None else np.flatnonzero(mask)
    # A regular stride could alias with the rows, or with a pattern in the image.
    stride = mask_count // (_MAX_SAMPLE_SIZE // 2)
    starts = np.arange(0, pixel_count - stride + 1, stride)
    indices = starts + np.random.default_rng(0).integers(stride, size=len(starts))
    return indices if mask is None else indices[mask.ravel()[indices]]


def take_pixels(values: Array, indices: Array) -> Array:
    """Return the (C, N) pixels of (C, Z, Y, X) `values` at flat `indices`, in any memory layout."""
    if values[0].flags.c_contiguous:
        return np.stack([channel.ravel().take(indices) for channel in values])
    z, y, x = np.unravel_index(indices, values.shape[1:])
    return values[:, z, y, x]


def sample_pixels(values: Array, mask: Array | None) -> Array:
    """Return a (C, N) sample of the pixels of (C, Z, Y, X) `values` that are in `mask`."""
    if mask is None and values[0].size <= _MAX_SAMPLE_SIZE:
        return values.reshape(len(values), -1)
    return take_pixels(values, sample_indices(values.shape[1:], mask))
