"""Comparison of pixels with a constant, in the pixels' own dtype."""

import math

import numpy as np

from ..runtime.compilation import Array


def match_interval(pixels: Array, value: float, tolerance: float) -> Array:
    """Return where `pixels` are within `tolerance` of `value`."""
    low = value - tolerance
    high = value + tolerance
    if pixels.dtype.kind in "iu":  # a float limit would convert every pixel to float64
        low = math.ceil(low)
        high = math.floor(high)
    with np.errstate(over="ignore"):  # a limit beyond the range of float16 becomes infinite
        return pixels == low if low == high else (pixels >= low) & (pixels <= high)


def match_color(values: Array, color: tuple[float, ...], tolerance: float = 0) -> Array:
    """Return where all channels of (C, *space) `values` are within `tolerance` of `color`."""
    is_match = match_interval(values[0], color[0], tolerance)
    for channel, value in zip(values[1:], color[1:], strict=True):
        is_match &= match_interval(channel, value, tolerance)
    return is_match
