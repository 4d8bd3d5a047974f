"""The entropy of intensities that a gain field has corrected, from a kernel density estimate."""

import numpy as np

from ..runtime.compilation import Array, vector_kernel
from .shading import MIN_GAIN

_BINS_PER_BANDWIDTH = 2
_MAX_BIN_COUNT = 1 << 13  # values beyond the histogram fall into its outermost bins
_RADIUS = 4 * _BINS_PER_BANDWIDTH  # bins
_WINDOW = np.exp(-0.5 * (np.arange(-_RADIUS, _RADIUS + 1) / _BINS_PER_BANDWIDTH) ** 2)
_WINDOW /= _WINDOW.sum()
_MIN_DENSITY = 1e-300
_LOG_BATCH_SIZE = 32  # gains are multiplied before one logarithm is taken


def compute_field_entropy(
    values: Array, basis: Array, parameters: Array, bandwidth: float
) -> tuple[float, Array]:
    """Return the negative log-likelihood of a corrected value, and its gradient by `parameters`.

    It is in nats, up to a constant, and counts the gains, so a field gains nothing by shrinking.
    `values` is (n,) and `basis` (terms, n), both contiguous float64. `parameters` holds the field's
    slope, then its weight on each term.
    """
    gradient = np.empty(len(parameters))
    rows = np.empty((4, len(values)))
    histograms = np.empty((2, _MAX_BIN_COUNT + 4 * _RADIUS + 2))
    bin_width = float(bandwidth) / _BINS_PER_BANDWIDTH
    entropy = _evaluate_field(values, basis, parameters, bin_width, rows, histograms, gradient)
    return entropy, gradient


@vector_kernel
def _evaluate_field(
    values: Array,
    basis: Array,
    parameters: Array,
    bin_width: float,
    rows: Array,
    histograms: Array,
    gradient: Array,
) -> float:
    """Bin the corrected values linearly, blur the histogram, and differentiate each step."""
    count = len(values)
    slope = parameters[0]
    shifts, gains, corrected, by_shift = rows[0], rows[1], rows[2], rows[3]
    histogram, log_density = histograms[0], histograms[1]
    for i in range(count):
        shifts[i] = 0
    for term in range(len(basis)):
        for i in range(count):
            shifts[i] += parameters[1 + term] * basis[term, i]
    for i in range(count):
        gains[i] = max(1 + slope * shifts[i], MIN_GAIN)
        corrected[i] = (values[i] - shifts[i]) / gains[i]

    entropy = 0.0
    gain_product = 1.0
    low = high = corrected[0]
    for i in range(count):
        low = min(low, corrected[i])
        high = max(high, corrected[i])
        gain_product *= gains[i]
        if i % _LOG_BATCH_SIZE == 0 or i == count - 1:
            entropy += np.log(gain_product) / count
            gain_product = 1.0
    origin = np.floor(max(low / bin_width, -_MAX_BIN_COUNT / 2))
    last_position = min(max(high / bin_width - origin, 0.0), _MAX_BIN_COUNT - 1.0)
    bin_count = int(last_position) + 2
    for index in range(bin_count + 4 * _RADIUS):
        histogram[index] = 0
    for i in range(count):
        position = min(max(corrected[i] / bin_width - origin, 0.0), last_position)
        index = int(position)
        histogram[2 * _RADIUS + index] += (1 - (position - index)) / count
        histogram[2 * _RADIUS + index + 1] += (position - index) / count
    for index in range(bin_count + 2 * _RADIUS):
        density = _MIN_DENSITY
        for offset in range(2 * _RADIUS + 1):
            density += _WINDOW[offset] * histogram[index + offset]
        log_density[index] = np.log(density)
        entropy -= density * log_density[index]

    potentials = histogram
    for index in range(bin_count):
        potential = 0.0
        for offset in range(2 * _RADIUS + 1):
            potential += _WINDOW[offset] * log_density[index + offset]
        potentials[index] = potential
    by_slope = 0.0
    for i in range(count):
        index = int(min(max(corrected[i] / bin_width - origin, 0.0), last_position))
        by_value = (potentials[index] - potentials[index + 1]) / bin_width
        by_gain = (1 - by_value * corrected[i]) / gains[i] * (gains[i] > MIN_GAIN)
        by_shift[i] = slope * by_gain - by_value / gains[i]
        by_slope += by_gain * shifts[i]
    gradient[0] = by_slope / count
    for term in range(len(basis)):
        total = 0.0
        for i in range(count):
            total += basis[term, i] * by_shift[i]
        gradient[1 + term] = total / count
    return entropy
