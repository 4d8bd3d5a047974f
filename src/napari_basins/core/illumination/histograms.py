"""A measure of how distinct the modes of a sample of intensities are."""

import numpy as np

from ..runtime.compilation import Array

_CLASS_BIN_COUNT = 96
_MAX_CLASS_COUNT = 5
_TAIL_FRACTION = 0.002  # of the values, at each end, are clipped


def compute_class_errors(values: Array) -> Array:
    """Return the least within-class fraction of the variance of `values`, for 2 to 5 classes.

    This is Fisher's (1958) dynamic program on a histogram.
    """
    low, high = np.quantile(values, [_TAIL_FRACTION, 1 - _TAIL_FRACTION])
    values = (values.clip(low, high) - low) / (high - low or 1)
    bins = (values * (_CLASS_BIN_COUNT - 1)).round().astype(np.intp) + 1
    counts, sums, squares = (
        np.cumsum(np.bincount(bins, values**power, _CLASS_BIN_COUNT + 1)) for power in range(3)
    )
    counts, sums, squares = (moment - moment[:, np.newaxis] for moment in (counts, sums, squares))
    interval_errors = np.where(counts < 0, np.inf, squares - sums**2 / counts.clip(1))
    prefix_errors = interval_errors[0]
    errors = [prefix_errors[-1]]
    for _ in range(1, _MAX_CLASS_COUNT):
        prefix_errors = (prefix_errors[:, np.newaxis] + interval_errors).min(axis=0)
        errors.append(prefix_errors[-1])
    floored_errors = np.maximum(errors, 1e-9)
    return floored_errors[1:] / floored_errors[0]
