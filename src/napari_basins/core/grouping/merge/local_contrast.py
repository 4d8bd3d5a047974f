"""The local level, contrast and noise of the relief, estimated on basins."""

import operator
from typing import NamedTuple

import numpy as np

from ...basins.oversegmentation import Oversegmentation
from ...filters.separable import filter_gaussian
from ...runtime.compilation import Array, kernel
from ...runtime.parallel import map_parallel

# Lengths are in the unit of `Oversegmentation.pixel_lengths`.
# In 2D, and half as much in 3D: several cells, but within a chunk's margin.
_WINDOW_SIGMA = 48.0

_GRID_STEP = 8
_REFERENCE_SAMPLE_SIZE = 10_000  # basins
_ARTIFACT_WEIGHT = 1e-3  # not 0, so that a window inside an artifact still has a mean
_REFERENCE_QUANTILE = 0.8  # of the local contrast over the pixels
# Of the reference contrast. Illumination rarely falls further, but an empty background does.
_MIN_RELATIVE_CONTRAST = 0.25
_MIN_RELATIVE_NOISE = 0.01  # local contrasts; it keeps the logarithm finite without noise


class LocalContrast(NamedTuple):
    """The mean and standard deviation of the relief in a window around each of the basins 1..n.

    Attributes
    ----------
    levels, contrasts : (n,) float32 arrays
    noises : (n,) float32 array
        The typical difference between the minima of adjacent basins, which walls do not raise.
    reference : float
        The contrast of the well-lit part of the image. It is positive.
    """

    levels: Array
    contrasts: Array
    noises: Array
    reference: float


def estimate_local_contrast(
    oversegmentation: Oversegmentation, reference: float | None = None
) -> LocalContrast:
    """Average the basins' statistics by normalized convolution on a coarse grid.

    `reference` is fitted if it is None.
    """
    image = oversegmentation.image
    statistics = oversegmentation.relief_statistics
    # These three passes over the pixels are independent, and two of them are serial.
    passes = [
        lambda: oversegmentation.adjacency,
        lambda: statistics.minima,
        lambda: oversegmentation.geometry,
    ]
    map_parallel(operator.call, passes)
    ndim = len(image.active_axes)
    pixel_lengths = oversegmentation.pixel_lengths
    sigmas = _WINDOW_SIGMA / max(ndim - 1, 1) / pixel_lengths
    steps = np.maximum(np.round(_GRID_STEP / pixel_lengths), 1)
    grid_shape = tuple(np.ceil(image.grid_shape / steps).astype(int))
    grid_positions = (oversegmentation.geometry.centroids[1:] / steps).astype(np.intp)
    cell_indices = np.ravel_multi_index(tuple(grid_positions.T), grid_shape)
    # A basin is binned at its centroid, so one that is wider than the window must not dominate it.
    weights = np.minimum(statistics.sizes, np.prod(sigmas[image.active_axes]))
    if image.inlier_mask is not None:
        artifact_basins = oversegmentation.basins[~image.inlier_mask]
        weights[artifact_basins[artifact_basins > 0] - 1] *= _ARTIFACT_WEIGHT

    def sum_in_window(values: Array) -> Array:
        sums = np.bincount(cell_indices, values, np.prod(grid_shape)).astype(np.float32)
        return filter_gaussian(sums.reshape(1, *grid_shape), sigmas / steps).ravel()[cell_indices]

    total_weights = sum_in_window(weights)
    means = statistics.means[:, 0]
    levels = sum_in_window(weights * means) / total_weights
    squared_deviations = statistics.variances[:, 0] + (means - levels) ** 2
    contrasts = np.sqrt(sum_in_window(weights * squared_deviations) / total_weights)
    if reference is None:
        sample = slice(None, None, len(weights) // _REFERENCE_SAMPLE_SIZE + 1)
        quantile = np.quantile(
            contrasts[sample], _REFERENCE_QUANTILE, weights=weights[sample], method="inverted_cdf"
        )
        reference = float(quantile) or 1.0
    contrasts = np.maximum(contrasts, _MIN_RELATIVE_CONTRAST * reference)

    table = np.zeros((len(means) + 1, 3), np.float32)
    table[1:, 0] = statistics.minima[:, 0]
    _sum_differences(oversegmentation.adjacency.pairs, table)
    differences = table[1:, 1] / np.maximum(table[1:, 2], 1)
    log_noises = np.log(differences + _MIN_RELATIVE_NOISE * contrasts)
    noises = np.exp(sum_in_window(log_noises) / sum_in_window(np.ones(len(means))))
    return LocalContrast(levels, contrasts, noises, reference)


@kernel
def _sum_differences(pairs: Array, table: Array) -> None:
    """For each node, sum the absolute differences of column 0 to its neighbors, and count them."""
    for edge in range(len(pairs)):
        first = table[np.uint32(pairs[edge, 0])]
        second = table[np.uint32(pairs[edge, 1])]
        difference = abs(first[0] - second[0])
        first[1] += difference
        second[1] += difference
        first[2] += 1
        second[2] += 1
