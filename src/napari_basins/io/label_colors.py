"""The colors that exports give to labels without a color of their own."""

import numpy as np

from ..core.runtime.compilation import Array

_GOLDEN_ANGLE = (3 - 5**0.5) / 2  # in turns; consecutive labels get the most different hues
_MIN_COMPONENT = 0.1  # keeps every color visible on black


def compute_label_colors(labels: Array) -> Array:
    """Return the (..., 3) float32 RGB color, in 0..1, of each integer in `labels`."""
    turns = labels[..., np.newaxis] * _GOLDEN_ANGLE - np.arange(3) / 3
    weights = (1 + np.cos(2 * np.pi * turns)) / 2
    return (_MIN_COMPONENT + (1 - _MIN_COMPONENT) * weights).astype(np.float32)
