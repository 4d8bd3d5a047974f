"""Features of the boundaries between regions, from the relief's profile across each pixel face.

Heights are measured from the local level, in units of the local contrast, so the features depend
neither on the image's gain and offset nor on its shading.
"""

from collections.abc import Callable

import numpy as np

from ...basins.oversegmentation import Oversegmentation
from ...regions.aggregation import add_rows
from ...runtime.compilation import Array
from ...runtime.parallel import map_slabs
from .face_profiles import (
    AREA,
    EDGE_COLUMN_COUNT,
    GAPS,
    HEIGHT,
    MAX_HEIGHT,
    MIN_HEIGHT,
    RIDGE_DROPS,
    SHARPENED_HEIGHT,
    SOFT_MINIMUM_RATE,
    SQUARED_HEIGHT,
    sum_profiles,
)
from .local_contrast import LocalContrast
from .region_graph import RegionGraph

_SATURATION_LENGTH = 64  # finest-axis pixels: half the chunk margin
_MIN_OPEN_FRACTION = 0.05  # of a region's perimeter; it bounds the logarithm of the enclosure
# The depth of two regions is the soft minimum of their wall, less this mix of their mean heights.
# These four values only shape an input of the network, whose weights are fitted.
_SMALLER_FLOOR_WEIGHT = 0.5
_LARGER_FLOOR_WEIGHT = 0.3
_DEPTH_OFFSET = 0.4  # local contrasts
_MIN_DEPTH = 0.1  # local contrasts

NODE_COLUMN_COUNT = 8
_NODE_FEATURE_COUNT = 10
_MEAN_HEIGHT, _FLOOR, _NOISE = 3, 5, 9  # rows of the node features
_PAIR_FEATURE_COUNT = 9
FEATURE_COUNT = EDGE_COLUMN_COUNT + 2 * _NODE_FEATURE_COUNT + _PAIR_FEATURE_COUNT

SMALLER_LOG_WIDTH = EDGE_COLUMN_COUNT  # the first feature of the smaller region

_SLAB_EDGES = 1 << 13


def build_boundary_graph(
    oversegmentation: Oversegmentation,
    contrast: LocalContrast,
    lut: Array,
    pairs: Array,
    areas: Array,
) -> RegionGraph:
    """Return the graph of some unions of basins, with the sums that the features need.

    Parameters
    ----------
    lut : (n,) int32 array
        The region index, from 0, of each of the basins 1..n.
    pairs : (E, 2) int32 array
        Every pair of adjacent regions, with the smaller index first.
    areas : (E,) array
        Of their boundaries, in the units of the spacing.
    """
    sums = _sum_over_basins(oversegmentation, contrast, lut)
    node_sums = np.ascontiguousarray(sums[:, :NODE_COLUMN_COUNT])

    order = np.argsort(pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1], kind="stable")
    pairs = pairs.take(order, axis=0)
    # The window of the smaller region is the one that lies at the boundary.
    inverse_sizes = 1 / sums[:, :1]
    weighted_windows = sums[:, NODE_COLUMN_COUNT:] * inverse_sizes**2
    first, second = pairs.T
    edge_windows = weighted_windows.take(first, axis=0) + weighted_windows.take(second, axis=0)
    edge_windows /= inverse_sizes.take(first, axis=0) + inverse_sizes.take(second, axis=0)
    edge_sums = sum_profiles(
        oversegmentation, np.r_[np.int32(-1), lut], pairs, areas.take(order), edge_windows
    )
    return RegionGraph(pairs, edge_sums, node_sums)


def map_boundary_features(
    graph: RegionGraph, ndim: int, transform: Callable[[Array], Array]
) -> Array:
    """Concatenate ``transform(features)`` over slabs of the edges of a boundary graph.

    `features` is an (edges, FEATURE_COUNT) float32 array. Lengths are roots of areas and volumes,
    so that they mean the same in 2D and 3D.
    """
    node_count = len(graph.node_sums)
    wall_columns = graph.edge_sums[:, : HEIGHT + 1].copy()
    first_sums, second_sums = (
        add_rows(wall_columns, nodes.copy(), node_count) for nodes in graph.pairs.T
    )
    perimeters, wall_sums = (first_sums + second_sums).T
    node_features = _compute_node_features(graph.node_sums, perimeters, wall_sums, ndim)

    def transform_slab(start: int, stop: int) -> Array:
        smaller, larger = order_by_size(graph, graph.pairs[start:stop])
        edge_sums = graph.edge_sums[start:stop, :EDGE_COLUMN_COUNT]
        areas = edge_sums[:, AREA].copy()
        features = np.empty((FEATURE_COUNT, stop - start), np.float32)
        boundary = features[:EDGE_COLUMN_COUNT]
        smaller_region = features[EDGE_COLUMN_COUNT:][:_NODE_FEATURE_COUNT]
        larger_region = features[EDGE_COLUMN_COUNT + _NODE_FEATURE_COUNT : -_PAIR_FEATURE_COUNT]
        node_features.take(smaller, 1, smaller_region, "clip")
        node_features.take(larger, 1, larger_region, "clip")

        np.divide(edge_sums.T, areas, out=boundary)
        boundary[AREA] = _compress_length(np.sqrt(areas) if ndim == 3 else areas)
        boundary[SQUARED_HEIGHT] = compute_deviation(boundary[HEIGHT], boundary[SQUARED_HEIGHT])
        soft_minima = boundary[GAPS:SHARPENED_HEIGHT]
        soft_minima[:] = MIN_HEIGHT - np.log(soft_minima) / SOFT_MINIMUM_RATE

        pair = features[-_PAIR_FEATURE_COUNT:]
        # A region that one neighbor nearly encloses is more likely an organelle than a cell.
        pair[0] = areas / perimeters.take(smaller)
        pair[1] = np.sqrt(areas / perimeters.take(larger))
        pair[2] = ndim == 3
        pair[3] = np.log(1 + _MIN_OPEN_FRACTION - np.minimum(pair[0], 1))
        # A weak wall is told from no wall by its height in units of the noise.
        pair[4:6] = boundary[RIDGE_DROPS]
        pair[6] = boundary[HEIGHT] - np.maximum(smaller_region[_FLOOR], larger_region[_FLOOR])
        pair[4:7] /= np.minimum(smaller_region[_NOISE], larger_region[_NOISE])
        pair[4:7] = np.log(np.maximum(pair[4:7], 0) + 1)
        floors = _SMALLER_FLOOR_WEIGHT * smaller_region[_MEAN_HEIGHT]
        floors += _LARGER_FLOOR_WEIGHT * larger_region[_MEAN_HEIGHT]
        pair[7:] = np.log(np.maximum(soft_minima - floors + _DEPTH_OFFSET, _MIN_DEPTH))
        return transform(features.T)

    return np.concatenate(map_slabs(transform_slab, len(graph.pairs), _SLAB_EDGES))


def compute_basin_sizes(oversegmentation: Oversegmentation) -> Array:
    """Return the (n,) float32 sizes of the basins, in the unit of `pixel_lengths`."""
    pixel_size = oversegmentation.pixel_lengths[oversegmentation.image.active_axes].prod()
    return (oversegmentation.relief_statistics.sizes * pixel_size).astype(np.float32)


def order_by_size(graph: RegionGraph, pairs: Array) -> tuple[Array, Array]:
    """Return the region with fewer pixels of each of the (E, 2) `pairs`, and the other one."""
    first, second = pairs.T.astype(np.intp)
    sizes = graph.node_sums[:, 0]
    smaller = np.where(sizes[first] < sizes[second], first, second)
    return smaller, first + second - smaller


def compute_deviation(means: Array, mean_squares: Array) -> Array:
    """Return the standard deviation from the first two moments."""
    return np.sqrt(np.maximum(mean_squares - means**2, 0))


def _sum_over_basins(
    oversegmentation: Oversegmentation, contrast: LocalContrast, lut: Array
) -> Array:
    """Return each region's `node_sums`, followed by its sums of the local level and contrast."""
    statistics = oversegmentation.relief_statistics
    sizes = compute_basin_sizes(oversegmentation)
    levels, contrasts, noises, reference = contrast
    heights = ((statistics.means[:, 0] - levels) / contrasts).clip(MIN_HEIGHT, MAX_HEIGHT)
    floors = ((statistics.minima[:, 0] - levels) / contrasts).clip(MIN_HEIGHT, MAX_HEIGHT)
    variances = np.minimum(statistics.variances[:, 0] / contrasts**2, MAX_HEIGHT)
    basin_means = np.array([
        np.ones_like(heights), heights, heights**2 + variances, floors, variances,
        np.log(contrasts / reference), 1 / sizes, noises / contrasts, levels, contrasts,
    ], np.float32)  # fmt: skip
    basin_sums = np.multiply(basin_means.T, sizes[:, np.newaxis], order="C")
    return add_rows(basin_sums, lut, int(lut.max()) + 1)


def _compute_node_features(
    node_sums: Array, perimeters: Array, wall_sums: Array, ndim: int
) -> Array:
    """Return the (_NODE_FEATURE_COUNT, N) float32 features of the regions."""
    sizes = node_sums[:, 0].copy()
    means = np.divide(node_sums.T[1:NODE_COLUMN_COUNT], sizes, order="C")
    heights, squared_heights, floors, variances, log_contrasts, basin_densities, noises = means
    safe_perimeters = np.maximum(perimeters, 1)
    return np.array(
        [
            _compress_length(sizes ** np.float32(1 / ndim)),
            _compress_length(2 * ndim * sizes / safe_perimeters),  # thickness
            _compress_length(basin_densities ** np.float32(-1 / ndim)),  # width of a basin
            heights,
            compute_deviation(heights, squared_heights),
            floors,
            np.sqrt(variances),
            log_contrasts,
            wall_sums / safe_perimeters,
            noises,
        ],
        np.float32,
    )


def _compress_length(lengths: Array) -> Array:
    """Return a logarithm that saturates, since a chunk shows only a part of a very large region."""
    return -np.log(1 / lengths + np.float32(1 / _SATURATION_LENGTH))
