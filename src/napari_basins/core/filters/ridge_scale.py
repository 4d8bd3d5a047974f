"""The scale of a relief's ridges, by automatic scale selection (Lindeberg, 1998).

The response of a line detector is symmetric on noise and on step edges, but skewed on ridges. So
its third moment peaks at the ridges' width, however noisy the image is.
"""

from collections.abc import Iterator

import numpy as np
import scipy

from ..image.multichannel import MultichannelImage
from ..runtime.compilation import Array
from .separable import compute_derivatives, filter_gaussian

MAX_SCALE = 8.0  # the widest detector allows no more

_WIDTHS = np.array([1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64])  # of the detector, in pixels
_SAMPLE_PIXELS = 1 << 16  # for each of two axes
_MIN_LINE_WIDTHS = 4  # a line must be so many times as long as the detector is wide

# Pixels: the widths that are measured on the membranes of em_isbi2012, and on white noise after the
# smoothing of the walls presets.
_UNIT_RIDGE_WIDTH = 4.75
_UNIT_NOISE_WIDTH = 2.2
_UNIT_SIGMA = 0.6  # pixels: that smoothing

# Scales are rounded, and small ones become 1, so that a local disturbance rarely changes them.
_SCALE_STEP = 0.5
_MIN_SCALE = 1.4
_MIN_PEAK_FRACTION = 0.05  # of the highest third moment; shot noise gives a lower peak
_MIN_SKEWNESS = 0.1  # of the response to ridges
_MIN_STANDARD_SCORE = 3  # of that skewness, against Gaussian noise

# The slope of a distance map is within this fraction of its median on more than this fraction of
# the pixels that are not flat. For noise and for walls, that is a quarter of them or fewer.
_SLOPE_TOLERANCE = 0.15
_MIN_UNIFORM_FRACTION = 0.5
_FLAT_SLOPE = 0.1  # of the root mean square slope
_SLOPE_ROW_COUNT = 32


def estimate_ridge_scale(relief: Array, image: MultichannelImage) -> float:
    """Return the factor, at least 1, by which the ridges are wider than the walls presets expect.

    `relief` is (Z, Y, X), and `image` gives its spacing and mask. Where ridges have several
    widths, the narrowest counts. A relief of noise alone is measured by its correlation length.
    """
    lines = list(_sample_lines(relief, image))
    moments = np.array([_compute_moments(lines, width) for width in _WIDTHS])
    counts, variances, third_moments = moments[moments[:, 0] > 0].T
    widths = _WIDTHS[: len(counts)]
    skewnesses = third_moments / np.maximum(variances**1.5, np.finfo(float).tiny)
    # The variance of a sample's skewness is 6 / n, and responses are independent a width apart.
    standard_errors = np.sqrt(6 * widths / counts)
    is_skewed = np.abs(skewnesses) > np.maximum(
        _MIN_STANDARD_SCORE * standard_errors, _MIN_SKEWNESS
    )

    is_ridge = is_skewed & (third_moments > _MIN_PEAK_FRACTION * third_moments.max(initial=0))
    # Dividing by the width keeps walls from being a mere shoulder of the peak of wider structures.
    if ridge_width := _find_first_peak(third_moments / widths, is_ridge):
        scale = ridge_width / _UNIT_RIDGE_WIDTH
    elif not is_skewed.any():
        scale = _find_first_peak(variances, ~is_skewed) / _UNIT_NOISE_WIDTH
    else:
        scale = 1
    # The ridges of a distance map are as wide as its cells, but have no width of their own.
    if scale < _MIN_SCALE or _has_uniform_slope(relief, image):
        return 1.0
    return min(round(scale / _SCALE_STEP) * _SCALE_STEP, MAX_SCALE)


def smooth_to_scale(relief: Array, image: MultichannelImage, scale: float) -> Array:
    """Return the (Z, Y, X) `relief` with the noise that it would have `scale` times smaller."""
    if scale == 1:
        return relief
    sigma = _UNIT_SIGMA * np.sqrt(scale**2 - 1) * image.min_spacing
    return filter_gaussian(relief[np.newaxis], sigma / image.spacing)[0]


def _has_uniform_slope(relief: Array, image: MultichannelImage) -> bool:
    """Return whether the gradient's magnitude is nearly constant wherever it is not 0."""
    mask = image.statistics_mask
    row_count = relief.size // relief.shape[-1]
    rows = np.arange(row_count)
    if mask is not None:
        rows = rows[mask.any(axis=-1).ravel()]
    rows = rows[:: len(rows) // _SLOPE_ROW_COUNT | 1]
    spacing = image.spacing / image.min_spacing
    derivatives = [
        compute_derivatives(relief[np.newaxis], spacing, row, row + 1) for row in rows.tolist()
    ]
    slopes = np.linalg.norm(derivatives, axis=1).reshape(len(rows), -1)
    if mask is not None:
        slopes = slopes[mask.reshape(row_count, -1)[rows]]
    slopes = slopes[slopes >= _FLAT_SLOPE * np.sqrt(np.mean(slopes**2))]
    median = np.median(slopes)
    return bool(
        np.mean(np.abs(slopes - median) <= _SLOPE_TOLERANCE * median) > _MIN_UNIFORM_FRACTION
    )


def _sample_lines(relief: Array, image: MultichannelImage) -> Iterator[tuple[Array, Array | None]]:
    """Yield the cumulative sums along evenly spaced lines, and those of their masked pixels."""
    mask = image.statistics_mask
    if mask is not None:  # padding must not change which lines are sampled
        (box,) = scipy.ndimage.find_objects(mask.view(np.uint8))
        relief = relief[box]
        mask = mask[box]
    fine_axes = [
        axis for axis in image.active_axes if image.spacing[axis] < _MIN_SCALE * image.min_spacing
    ]
    for axis in fine_axes[-2:]:
        lines = np.moveaxis(relief, axis, -1)
        line_count = relief.size // lines.shape[-1]
        stride = relief.size // _SAMPLE_PIXELS | 1
        indices = np.unravel_index(np.arange(0, line_count, stride), lines.shape[:-1])
        yield (
            lines[indices].cumsum(axis=1, dtype=float),
            None if mask is None else (~np.moveaxis(mask, axis, -1)[indices]).cumsum(axis=1),
        )


def _compute_moments(lines: list[tuple[Array, Array | None]], width: int) -> Array:
    """Return the count, mean square and mean cube of a box's mean less that of its two flanks."""
    totals = np.zeros(3)
    for sums, masked_counts in lines:
        if sums.shape[1] < _MIN_LINE_WIDTHS * width:
            continue
        step = (width + 1) // 2  # closer responses are redundant
        starts = np.arange(0, sums.shape[1] - 3 * width, step)
        first, second, third, fourth = (sums[:, starts + index * width] for index in range(4))
        responses = (3 * (third - second) - (fourth - first)) / (2 * width)
        if masked_counts is not None:
            responses = responses[masked_counts[:, starts] == masked_counts[:, starts + 3 * width]]
        squares = responses * responses
        totals += step * np.array([responses.size, squares.sum(), (squares * responses).sum()])
    return totals / [1, max(totals[0], 1), max(totals[0], 1)]


def _find_first_peak(values: Array, is_allowed: Array) -> float:
    """Return the interpolated width of the first allowed local maximum of `values`, or else 0."""
    is_falling = np.diff(values) < 0
    peaks = np.flatnonzero(is_allowed[:-1] & is_falling & np.r_[True, ~is_falling][:-1])
    if not len(peaks):
        return 0
    if peaks[0] == 0:
        return 1
    around = slice(peaks[0] - 1, peaks[0] + 2)
    quadratic, linear, _ = np.polyfit(np.log(_WIDTHS[around]), values[around], 2)
    return float(np.exp(-linear / (2 * quadratic)))
