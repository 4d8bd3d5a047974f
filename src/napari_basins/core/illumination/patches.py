"""Means of small patches at sampled positions: a denoised sample that keeps its geometry."""

from itertools import product

import numpy as np

from ..image.multichannel import MultichannelImage
from ..image.sampling import take_pixels
from ..runtime.compilation import Array

_MAX_ANISOTROPY = 2.0  # a patch does not extend along an axis with coarser spacing
_MIN_PATCH_AXIS_LENGTH = 8  # pixels


def sample_positions(image: MultichannelImage, count: int) -> Array:
    """Return up to `count` repeatable (n, 3) pixel positions in the statistics mask."""
    mask = image.statistics_mask
    size = image.values[0].size
    if mask is not None:
        count = min(count * size // np.count_nonzero(mask), size)
    indices = ((np.arange(count) + np.random.default_rng(0).random(count)) * size / count).astype(
        int
    )
    if mask is not None:
        indices = indices[mask.ravel()[indices]]
    return np.transpose(np.unravel_index(indices, image.grid_shape))


def read_patches(image: MultichannelImage, positions: Array) -> Array:
    """Return the (C, patch size, n) float64 values of 3-pixel cubes around (n, 3) `positions`."""
    shape = np.array(image.grid_shape)
    is_fine = image.spacing <= _MAX_ANISOTROPY * image.min_spacing
    radii = (is_fine & (shape >= _MIN_PATCH_AXIS_LENGTH)).astype(int)
    strides = np.array([shape[1] * shape[2], shape[2], 1])
    offsets = np.array(list(product(*(range(-radius, radius + 1) for radius in radii)))) @ strides
    centers = positions.clip(radii, shape - 1 - radii) @ strides
    pixels = take_pixels(image.values, (offsets[:, np.newaxis] + centers).ravel())
    return pixels.reshape(image.channel_count, len(offsets), -1).astype(np.float64)
