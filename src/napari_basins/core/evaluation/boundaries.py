"""Boundary pixels, as in the Berkeley segmentation benchmark (Martin et al., 2004)."""

from itertools import product

import numpy as np

from ..runtime.compilation import Array

BOUNDARY_TOLERANCE = 0.0075  # of the image's diagonal; the benchmark's value


def find_boundary_points(labels: Array) -> Array:
    """Return the (n, ndim) first corners of the non-constant 2×2 blocks, thinned in 2D."""
    from skimage.morphology import thin  # slow to import, and only scores need it

    padded = np.pad(labels, (0, 1), mode="edge")
    is_boundary = np.zeros(labels.shape, bool)
    for shift in product((0, 1), repeat=labels.ndim):
        box = tuple(map(slice, shift, np.add(shift, labels.shape), strict=True))
        is_boundary |= padded[box] != labels
    return np.argwhere(thin(is_boundary) if labels.ndim == 2 else is_boundary)
