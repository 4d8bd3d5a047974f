"""The cost of merging regions of photographs, organs and lesions.

It is a product of powers of dimensionless cues. Every exponent and offset here was fitted to the
training images of BSDS500; `benchmarks/quality_regions.py` scores them on the validation images.
"""

import numpy as np

from ...basins.oversegmentation import Oversegmentation
from ...features.appearance import (
    BasinAppearance,
    build_neighbor_averaging,
    compute_hellinger_distances,
    compute_soft_histograms,
    compute_texture_features,
)
from ...regions.aggregation import add_rows
from ...runtime.compilation import Array
from ...runtime.memory import check_memory
from ...runtime.parallel import map_parallel, map_slabs
from .region_graph import MergeRound, RegionGraph, build_relief_graph, merge_regions

# Columns of `node_sums`, after the size and the relief: at first the colors, later histograms.
_FIRST_COLOR = 2
_COLOR_BINS = slice(2, 34)
_TEXTURE_BINS = slice(34, 50)
_CONTEXT_RADII = (2, 6)  # edges of the graph, over which a basin's histogram is averaged

# One entry for each column of `edge_sums` after the area: the relief; the contrast of the two
# basins; the distance between their color contexts at each radius; the same for texture.
_BOUNDARY_EXPONENTS = np.array([1.1, 0.5, 0.35, 1.35, 0.7, 0.75], np.float32)
_BOUNDARY_OFFSETS = np.array([0.04, 0.05, 0.02, 0.02, 0.02, 0.02], np.float32)
_CONTRAST_COLUMN = 2

_COLOR_EXPONENT = 0.85  # of the Hellinger distance between the two regions' histograms
_TEXTURE_EXPONENT = 0.55
_HISTOGRAM_OFFSET = 0.06
_SIZE_EXPONENT = 0.45  # of the reduced size ab / (a + b), in pixels
_AREA_EXPONENT = -0.3  # of the boundary's area
_ROUGHNESS_EXPONENT = -0.4  # of each region's mean relief
_ROUGHNESS_OFFSET = 0.45  # in units of the image's mean relief

_STOP_COST = 0.14  # for an image of up to `_REFERENCE_PIXEL_COUNT` pixels
_REFERENCE_PIXEL_COUNT = 481 * 321  # a photograph of BSDS500
_STOP_SIZE_EXPONENT = 0.15  # costs rise with the size of the regions, and so with the image's

# Histograms are the expensive cues. In an image with more basins than this, they are computed only
# after a cost without them has doubled the regions' width. The constants below adapt both costs.
_MAX_HISTOGRAM_BASINS = 20_000
_COARSENING_ROUND_DIVISOR = 2
_COARSENING_SIZE_EXPONENT = 0.8
_COARSENING_COLOR_EXPONENT = 0.3  # of the distance between the two regions' mean colors
_COARSE_CONTEXT_RADII = (1, 4)
_COARSE_COST_RATIO = 2.3  # of costs with and without coarsening, at equal counts

_BYTES_PER_NODE = 700
_BYTES_PER_EDGE = 100
_SLAB_EDGES = 1 << 15


def merge_by_appearance(oversegmentation: Oversegmentation) -> tuple[Array, Array]:
    """Return all merges in order: (m, 2) int32 basin indices from 0, and their ascending costs."""
    appearance = BasinAppearance.from_oversegmentation(oversegmentation)
    first_pairs, first_costs, lut, graph = coarsen_basins(oversegmentation, appearance)
    pairs = [first_pairs]
    log_costs = [first_costs]
    log_ratio = np.log(_COARSE_COST_RATIO if len(first_pairs) else 1)
    basin_indices = np.empty(len(graph.node_sums), np.int32)
    basin_indices[lut] = np.arange(len(lut))
    merge_rounds = merge_regions(graph, compute_log_costs)
    del graph  # each round replaces it by a smaller one
    for merge_round in merge_rounds:
        pairs.append(basin_indices[merge_round.pairs])
        log_costs.append(merge_round.costs - log_ratio)
    return np.concatenate(pairs), np.exp(np.maximum.accumulate(np.concatenate(log_costs)))


def build_graph(oversegmentation: Oversegmentation) -> RegionGraph:
    """Return the graph of the basins, with the sums that `compute_log_costs` needs."""
    appearance = BasinAppearance.from_oversegmentation(oversegmentation)
    graph = _build_contrast_graph(oversegmentation, appearance.colors)
    return _add_histograms(graph, appearance.tensor_sums, _CONTEXT_RADII)


def coarsen_basins(oversegmentation: Oversegmentation, appearance: BasinAppearance) -> MergeRound:
    """Merge the basins if there are many, and give the resulting graph the sums of `build_graph`.

    The merges have the log cost minus infinity.
    """
    basin_count = len(appearance.colors)
    lut = np.arange(basin_count, dtype=np.int32)
    pairs = [np.empty((0, 2), np.int32)]
    graph = _build_contrast_graph(oversegmentation, appearance.colors)
    if basin_count > _MAX_HISTOGRAM_BASINS:
        node_count = basin_count >> len(oversegmentation.image.active_axes)
        for merge_round in merge_regions(
            graph, _compute_coarsening_costs, node_count, _COARSENING_ROUND_DIVISOR
        ):
            lut = merge_round.lut[lut]
            pairs.append(merge_round.pairs)
            graph = merge_round.graph
    tensor_sums = add_rows(appearance.tensor_sums, lut, len(graph.node_sums))
    radii = _COARSE_CONTEXT_RADII if len(pairs) > 1 else _CONTEXT_RADII
    log_costs = np.full(basin_count - len(graph.node_sums), -np.inf)
    graph = _add_histograms(graph, tensor_sums, radii)
    return MergeRound(np.concatenate(pairs), log_costs, lut, graph)


def compute_log_costs(graph: RegionGraph) -> Array:
    """Return the (E,) float32 log cost of each edge. Small or rough regions are cheap to merge."""
    log_costs = _compute_boundary_costs(graph, _SIZE_EXPONENT)
    sizes = graph.node_sums[:, 0].copy()
    for bins, exponent in ((_COLOR_BINS, _COLOR_EXPONENT), (_TEXTURE_BINS, _TEXTURE_EXPONENT)):
        distances = compute_hellinger_distances(graph.node_sums, bins, sizes, graph.pairs)
        log_costs += exponent * np.log(distances + _HISTOGRAM_OFFSET)
    return log_costs


def fit_stop_cost(oversegmentation: Oversegmentation) -> float:
    """Return the cost at which merging is suggested to stop."""
    relative_size = oversegmentation.statistics.sizes.sum() / _REFERENCE_PIXEL_COUNT
    return float(_STOP_COST * max(relative_size, 1) ** _STOP_SIZE_EXPONENT)


def _build_contrast_graph(oversegmentation: Oversegmentation, colors: Array) -> RegionGraph:
    """Return the relief graph, with the basins' contrast on edges and their `colors` on nodes."""
    graph = build_relief_graph(
        oversegmentation, _CONTRAST_COLUMN + 1, _FIRST_COLOR + colors.shape[1]
    )
    contrasts = _compute_color_distances(colors, graph.pairs)
    graph.edge_sums[:, _CONTRAST_COLUMN] = graph.edge_sums[:, 0] * contrasts
    graph.node_sums[:, _FIRST_COLOR:] = graph.node_sums[:, :1] * colors
    return graph


def _add_histograms(graph: RegionGraph, tensor_sums: Array, radii: tuple[int, int]) -> RegionGraph:
    """Replace the colors of a contrast graph by histograms, and add the distances of contexts."""
    node_count = len(graph.node_sums)
    check_memory(
        _BYTES_PER_NODE * node_count + _BYTES_PER_EDGE * len(graph.pairs),
        f"Merging {node_count:,} basins",
        "Raise the merging level or the minimum size, or crop the image.",
    )
    sizes = graph.node_sums[:, :1]
    areas = graph.edge_sums[:, 0]
    node_sums = np.empty((node_count, _TEXTURE_BINS.stop), np.float32)
    node_sums[:, :_FIRST_COLOR] = graph.node_sums[:, :_FIRST_COLOR]
    average_neighbors = build_neighbor_averaging(graph.pairs, areas, node_count)
    unit_totals = np.ones(node_count, np.float32)

    def sum_context_distances(features: Array, bins: slice) -> Array:
        histograms = compute_soft_histograms(features, bins.stop - bins.start)
        np.multiply(histograms, sizes, out=node_sums[:, bins])
        distances = []
        for radius in range(1, radii[-1] + 1):
            histograms = average_neighbors(histograms)
            if radius in radii:
                distances.append(
                    compute_hellinger_distances(histograms, slice(None), unit_totals, graph.pairs)
                )
        return np.transpose(areas * distances)

    descriptors = [
        (graph.node_sums[:, _FIRST_COLOR:] / sizes, _COLOR_BINS),
        (compute_texture_features(tensor_sums, sizes[:, 0]), _TEXTURE_BINS),
    ]
    context_sums = map_parallel(lambda descriptor: sum_context_distances(*descriptor), descriptors)
    edge_sums = np.ascontiguousarray(np.hstack([graph.edge_sums, *context_sums]))
    return RegionGraph(graph.pairs, edge_sums, node_sums)


def _compute_coarsening_costs(graph: RegionGraph) -> Array:
    colors = graph.node_sums[:, _FIRST_COLOR:] / graph.node_sums[:, :1]
    distances = _compute_color_distances(colors, graph.pairs)
    distances += _BOUNDARY_OFFSETS[_CONTRAST_COLUMN - 1]
    log_costs = _compute_boundary_costs(graph, _COARSENING_SIZE_EXPONENT)
    log_costs += _COARSENING_COLOR_EXPONENT * np.log(distances, out=distances)
    return log_costs


def _compute_boundary_costs(graph: RegionGraph, size_exponent: float) -> Array:
    """Return the terms of the log cost that use the nodes' sizes and relief, and the edge sums."""
    inverse_sizes = 1 / graph.node_sums[:, 0]
    mean_reliefs = graph.node_sums[:, 1] * inverse_sizes
    node_costs = _ROUGHNESS_EXPONENT * np.log(mean_reliefs + _ROUGHNESS_OFFSET)
    log_costs = np.empty(len(graph.pairs), np.float32)

    def fill_slab(start: int, stop: int) -> None:
        first, second = graph.pairs[start:stop].T.astype(np.intp, order="C")
        areas, *cue_sums = graph.edge_sums[start:stop].T.copy()
        costs = node_costs.take(first) + node_costs.take(second) + _AREA_EXPONENT * np.log(areas)
        costs -= size_exponent * np.log(inverse_sizes.take(first) + inverse_sizes.take(second))
        for cue, sums in enumerate(cue_sums):
            costs += _BOUNDARY_EXPONENTS[cue] * np.log(sums / areas + _BOUNDARY_OFFSETS[cue])
        log_costs[start:stop] = costs

    map_slabs(fill_slab, len(log_costs), _SLAB_EDGES)
    return log_costs


def _compute_color_distances(colors: Array, pairs: Array) -> Array:
    distances = np.empty(len(pairs), np.float32)

    def fill_slab(start: int, stop: int) -> None:
        first, second = pairs[start:stop].T
        differences = colors.take(first, axis=0) - colors.take(second, axis=0)
        distances[start:stop] = np.sqrt(np.einsum("ec,ec->e", differences, differences))

    map_slabs(fill_slab, len(pairs), _SLAB_EDGES)
    return distances
