"""Color and texture descriptors of regions, and histograms of them that add up in a merge."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from ..basins.oversegmentation import Oversegmentation
from ..filters.separable import compute_derivatives
from ..runtime.compilation import Array, kernel, vector_kernel
from ..runtime.parallel import map_parallel, map_slabs
from ..runtime.progress import check_cancelled
from .kmeans import compute_squared_distances, refine_centers

# These are dimensionless, and were chosen on BSDS500's training images; see
# benchmarks/quality_regions.py.
_CHANNEL_SCALE_OFFSET = 0.15  # of the widest channel's standard deviation
_CHANNEL_SCALE_EXPONENT = -0.8
_ENERGY_OFFSET = 0.01  # of the mean gradient energy
_BANDWIDTH_OFFSET = 0.002  # of the features' total variance
_NEIGHBOR_WEIGHT = 2 / 3  # in one step of averaging; the region itself has the rest

_KMEANS_SAMPLE_SIZE = 2000
_KMEANS_ITERATIONS = 6
_MIN_LOG_WEIGHT = -30  # avoids subnormal numbers
_SLAB_PIXELS = 1 << 16
_SLAB_ROWS = 4096
_SLAB_EDGES = 1 << 15


class BasinAppearance(NamedTuple):
    """One float32 row for each of the basins 1..n."""

    colors: Array  # see `compute_color_features`
    tensor_sums: Array  # see `sum_structure_tensors`

    @classmethod
    def from_oversegmentation(cls, oversegmentation: Oversegmentation) -> Self:
        """Compute both descriptors, each on a thread of its own."""
        functions = compute_color_features, sum_structure_tensors
        return cls(*map_parallel(lambda function: function(oversegmentation), functions))


def compute_color_features(oversegmentation: Oversegmentation) -> Array:
    """Return the (n, C) float32 basin means, centered and scaled by `compute_channel_scales`."""
    deviations = _center_means(oversegmentation)
    return (deviations * compute_channel_scales(oversegmentation)).astype(np.float32)


def compute_channel_scales(oversegmentation: Oversegmentation) -> Array:
    """Return (C,) gains toward unit variance. Faint channels, such as hue, stay fainter."""
    sizes = oversegmentation.statistics.sizes
    sigmas = np.sqrt(np.average(_center_means(oversegmentation) ** 2, 0, sizes))
    max_sigma = sigmas.max() or 1
    scales = (sigmas / max_sigma + _CHANNEL_SCALE_OFFSET) ** _CHANNEL_SCALE_EXPONENT / max_sigma
    return scales.astype(np.float32)


def sum_structure_tensors(oversegmentation: Oversegmentation) -> Array:
    """Return the float32 sum of the smoothed image's structure tensor over each basin 1..n.

    The columns are yy, xx and yx in 2D, and zz, yy, xx, zy, zx and yx in 3D.
    """
    image = oversegmentation.smoothed
    basin_rows = oversegmentation.basins.reshape(-1, image.grid_shape[2])
    sums = np.zeros((basin_rows.max() + 1, 6 if image.grid_shape[0] > 1 else 3), np.float32)
    row_count = max(_SLAB_PIXELS // basin_rows.shape[1], 1)
    for start in range(0, len(basin_rows), row_count):
        check_cancelled()
        slab = basin_rows[start : start + row_count]
        derivatives = compute_derivatives(image.values, image.spacing, start, start + len(slab))
        _accumulate_tensors(derivatives.reshape(*derivatives.shape[:2], -1), slab.ravel(), sums)
    return sums[1:]


def compute_texture_features(tensor_sums: Array, sizes: Array) -> Array:
    """Return the log gradient amplitude and the anisotropy of regions, as float32 rows.

    `tensor_sums` are sums of rows of `sum_structure_tensors`, over regions with `sizes` pixels.
    """
    ndim = 3 if tensor_sums.shape[1] == 6 else 2
    tensors = tensor_sums / sizes.astype(np.float32)[:, np.newaxis]
    energy = tensors[:, :ndim].sum(axis=1, keepdims=True)
    energy += _ENERGY_OFFSET * energy.mean() or 1
    anisotropy = np.c_[np.diff(tensors[:, :ndim]), 2 * tensors[:, ndim:]] / energy
    return np.c_[np.log(energy) / 2, anisotropy].astype(np.float32)


def compute_soft_histograms(features: Array, bin_count: int) -> Array:
    """Assign each float32 row to `bin_count` k-means centers, by Gaussian weights with sum 1."""
    sample = features[:: -(-len(features) // _KMEANS_SAMPLE_SIZE)]
    centers = sample[np.linspace(0, len(sample) - 1, bin_count).astype(int)]
    centers, _ = refine_centers(sample, centers, max_iterations=_KMEANS_ITERATIONS)
    bandwidth = compute_squared_distances(sample, centers).min(axis=1).mean()
    bandwidth += _BANDWIDTH_OFFSET * sample.var(axis=0).sum()
    histograms = np.empty((len(features), bin_count), np.float32)

    def fill_rows(start: int, stop: int) -> None:
        distances = compute_squared_distances(features[start:stop], centers)
        log_weights = (distances.min(axis=1, keepdims=True) - distances) / (bandwidth or 1)
        weights = np.exp(np.maximum(log_weights, _MIN_LOG_WEIGHT))
        histograms[start:stop] = weights / weights.sum(axis=1, keepdims=True)

    map_slabs(fill_rows, len(features), _SLAB_ROWS)
    return histograms


def build_neighbor_averaging(pairs: Array, areas: Array, count: int) -> Callable[[Array], Array]:
    """Return a function that averages each of `count` rows with those of its neighbors.

    The neighbors are the (E, 2) int32 `pairs`, weighted by their boundary `areas`.
    """
    areas = np.ascontiguousarray(areas, np.float32)
    perimeters = np.bincount(pairs.ravel(), areas.repeat(2), count).astype(np.float32)[
        :, np.newaxis
    ]
    own_weights = np.where(perimeters > 0, np.float32(1 - _NEIGHBOR_WEIGHT), np.float32(1))
    neighbor_weights = _NEIGHBOR_WEIGHT / np.where(perimeters > 0, perimeters, 1)

    def average_rows(rows: Array) -> Array:
        table = np.ascontiguousarray(rows, np.float32).reshape(count, -1)
        sums = np.zeros_like(table)
        _sum_neighbor_rows(table, pairs, areas, sums)
        sums *= neighbor_weights
        sums += own_weights * table
        return sums.reshape(rows.shape)

    return average_rows


def compute_hellinger_distances(
    histograms: Array, columns: slice, totals: Array, pairs: Array
) -> Array:
    """Return the distance, 0 to √2, between `pairs` of rows, whose `columns` sum to `totals`."""
    first_column, stop_column, _ = columns.indices(histograms.shape[1])
    distances = np.empty(len(pairs), np.float32)

    def fill_slab(start: int, stop: int) -> None:
        slab = slice(start, stop)
        _compute_hellinger(
            histograms, first_column, stop_column, totals, pairs[slab], distances[slab]
        )

    map_slabs(fill_slab, len(pairs), _SLAB_EDGES)
    return distances


def _center_means(oversegmentation: Oversegmentation) -> Array:
    statistics = oversegmentation.statistics
    return statistics.means - np.average(statistics.means, 0, statistics.sizes)


@kernel
def _accumulate_tensors(derivatives: Array, basins: Array, sums: Array) -> None:
    """Add the outer products of (axes, C, pixels) `derivatives` to the rows of their `basins`."""
    for channel in range(derivatives.shape[1]):
        dz = derivatives[0, channel]
        dy = derivatives[-2, channel]
        dx = derivatives[-1, channel]
        for pixel in range(len(basins)):
            z, y, x = dz[pixel], dy[pixel], dx[pixel]
            row = sums[np.uint32(basins[pixel])]
            if len(derivatives) == 2:
                row[0] += y * y
                row[1] += x * x
                row[2] += y * x
            else:
                for column, product in enumerate((z * z, y * y, x * x, z * y, z * x, y * x)):
                    row[np.uint32(column)] += product


@kernel
def _sum_neighbor_rows(rows: Array, pairs: Array, weights: Array, sums: Array) -> None:
    for edge in range(len(pairs)):
        weight = weights[edge]
        for end in range(2):
            source = rows[np.uint32(pairs[edge, end])]
            target = sums[np.uint32(pairs[edge, 1 - end])]
            for column in range(len(source)):
                target[column] += weight * source[column]


@vector_kernel
def _compute_hellinger(
    histograms: Array, start: int, stop: int, totals: Array, pairs: Array, distances: Array
) -> None:
    for edge in range(len(pairs)):
        a = pairs[edge, 0]
        b = pairs[edge, 1]
        first = histograms[a, start:stop]
        second = histograms[b, start:stop]
        overlap = np.float32(0)
        for column in range(len(first)):
            overlap += np.sqrt(first[column] * second[column])
        distances[edge] = np.sqrt(max(2 - 2 * overlap / np.sqrt(totals[a] * totals[b]), 0))
