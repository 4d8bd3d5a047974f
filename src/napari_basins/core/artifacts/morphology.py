"""Binary dilation by shifted slices, which is many times faster than SciPy's for a box."""

from collections.abc import Iterable

import numpy as np

from ..runtime.compilation import Array


def dilate_mask(mask: Array, radii: int | Iterable[int]) -> Array:
    """Return a new bool array: `mask` dilated by a box with one radius, in pixels, per axis."""
    dilated = mask.copy()
    for axis, radius in enumerate([radii] * mask.ndim if isinstance(radii, int) else radii):
        layers = np.moveaxis(dilated, axis, 0)
        for _ in range(radius):
            layers[1:] |= layers[:-1]
            layers[:-1] |= layers[1:]
    return dilated
