"""Distances on the basin graph, in which boundaries and changes of color add to the length.

The constants of the metric were chosen with the simulated user of benchmarks/seeds.py.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from ...basins.oversegmentation import Oversegmentation
from ...features.appearance import build_neighbor_averaging, compute_color_features
from ...graph.adjacency_list import AdjacencyList
from ...grouping.merge import appearance_cost
from ...runtime.compilation import Array, inline_kernel, kernel, vector_kernel

# A boundary's strength is a product of powers of its cues, each relative to its typical value: the
# six of `appearance_cost`, then the contrasts between narrow and between wide color averages.
_CUE_EXPONENTS = np.array([0.17, 0.85, 0.18, 0.68, 0.37, 1.27, 0.13, 0.16], np.float32)
_CUE_OFFSET = 0.3
_AREA_EXPONENT = 1.13  # crossing a small boundary costs more, so that narrow leaks are long
_LENGTH_COST = 0.63  # per typical distance between adjacent centroids
_CONDUCTANCE_EXPONENT = -1.25  # of the strength
_COLOR_COST = 0.6  # per unit of length, for a typical contrast with the path's seed
_WIDE_COLOR_SHARE = 2 / 3
_MIN_TYPICAL_FRACTION = 0.05  # of the mean; it replaces a median of 0, as in a drawing


class ShortestPaths(NamedTuple):
    """The paths from some seeded nodes to all others."""

    distances: Array  # (n,) float64; infinite where no path leads
    sources: Array  # (n,) int32: the seeded node at which the path starts, or -1
    order: Array  # the int32 nodes that a path reaches, by ascending distance


class GeodesicGraph(NamedTuple):
    """The basins as the nodes 0..n-1, in compressed sparse rows.

    `crossing_costs`, `lengths` and `conductances` are float32, with an entry for each of
    `neighbors`. `colors` is (n, C) float32, scaled so that its distances are costs per length.
    """

    offsets: Array
    neighbors: Array
    sizes: Array
    colors: Array
    crossing_costs: Array
    lengths: Array
    conductances: Array

    @classmethod
    def from_oversegmentation(cls, oversegmentation: Oversegmentation) -> Self:
        """Measure the boundaries between the basins."""
        pairs, edge_sums, _ = appearance_cost.build_graph(oversegmentation)
        sizes = oversegmentation.statistics.sizes
        areas = edge_sums[:, 0]
        average_neighbors = build_neighbor_averaging(pairs, areas, len(sizes))
        narrow_colors = average_neighbors(compute_color_features(oversegmentation))
        wide_colors = average_neighbors(average_neighbors(narrow_colors))
        contrasts = [measure_edges(colors, pairs) for colors in (narrow_colors, wide_colors)]
        cues = [*(edge_sums.T[1:] / areas), *contrasts]
        log_cues = [np.log(_divide_by_typical(cue) + _CUE_OFFSET) for cue in cues]
        strengths = _divide_by_typical(np.exp(_CUE_EXPONENTS @ log_cues))

        areas = _divide_by_typical(areas)
        centroids = oversegmentation.geometry.centroids[1:] * oversegmentation.image.spacing
        lengths = _divide_by_typical(measure_edges(centroids, pairs))
        crossing_costs = strengths / areas**_AREA_EXPONENT + _LENGTH_COST * lengths
        conductances = areas * strengths**_CONDUCTANCE_EXPONENT
        colors = narrow_colors + _WIDE_COLOR_SHARE * (wide_colors - narrow_colors)
        colors *= _COLOR_COST / compute_typical_value(contrasts[0])
        offsets, neighbors, edge_indices = AdjacencyList.from_edges(pairs, len(sizes))
        return cls(
            offsets=offsets,
            neighbors=neighbors,
            sizes=sizes,
            colors=colors.astype(np.float32),
            crossing_costs=crossing_costs.astype(np.float32)[edge_indices],
            lengths=lengths.astype(np.float32)[edge_indices],
            conductances=conductances.astype(np.float32)[edge_indices],
        )

    def find_shortest_paths(self, seeded: Array, is_blocked: Array | None = None) -> ShortestPaths:
        """Search from the `seeded` nodes. No path enters a node that `is_blocked`."""
        node_count = len(self.sizes)
        distances = np.full(node_count, np.inf)
        if is_blocked is not None:
            distances[is_blocked] = -1  # no path improves on it
        sources, order, heap, heap_indices = np.full((4, node_count), -1, np.int32)
        distances[seeded] = 0
        sources[seeded] = seeded
        heap[: len(seeded)] = seeded
        heap_indices[seeded] = np.arange(len(seeded))
        keys = np.zeros(node_count)
        count = _search(self, len(seeded), distances, sources, order, heap, keys, heap_indices)
        distances[distances < 0] = np.inf
        return ShortestPaths(distances, sources, order[:count])

    def measure_sweep_cuts(self, order: Array) -> Array:
        """Return, for each prefix of the int32 nodes `order`, the conductance that leaves it."""
        cuts = np.empty(len(order))
        _sweep_cuts(self, order, np.zeros(len(self.sizes), bool), cuts)
        return cuts.clip(0)

    def diffuse_values(self, values: Array, free_nodes: Array, step_count: int) -> Array:
        """Return float32 `values` after each of the int32 `free_nodes` averages its neighbors."""
        source = values.astype(np.float32)
        target = source.copy()
        for _ in range(step_count):
            _average_neighbors(self, source, free_nodes, target)
            source, target = target, source
        return source


def measure_edges(rows: Array, pairs: Array) -> Array:
    """Return the Euclidean distance between the two (n, columns) `rows` of each pair."""
    return np.linalg.norm(rows[pairs[:, 0]] - rows[pairs[:, 1]], axis=1)


def compute_typical_value(values: Array) -> float:
    """Return a positive scale of non-negative `values`: as a rule their median."""
    if not values.any():
        return 1
    return max(float(np.median(values)), _MIN_TYPICAL_FRACTION * float(values.mean()))


def _divide_by_typical(values: Array) -> Array:
    return values / compute_typical_value(values)


@kernel
def _search(
    graph: GeodesicGraph,
    heap_size: int,
    distances: Array,
    sources: Array,
    order: Array,
    heap: Array,
    keys: Array,
    heap_indices: Array,
) -> int:
    """Run Dijkstra's algorithm (1959) on a binary heap, and return the number of settled nodes.

    A step also costs its length times the difference in color from the seed of its path.
    """
    offsets, neighbors, _, colors, crossing_costs, lengths, _ = graph
    settled_count = 0
    while heap_size:
        node = order[settled_count] = heap[0]
        settled_count += 1
        heap_size -= 1
        _remove_root(heap, keys, heap_indices, heap_size)
        node_distance = distances[node]
        source = np.uint32(sources[node])
        for edge in _get_edge_range(offsets, node):
            neighbor = np.uint32(neighbors[edge])
            distance = node_distance + crossing_costs[edge]
            if distance >= distances[neighbor]:
                continue
            squared_contrast = np.float32(0)
            for channel in range(colors.shape[1]):
                squared_contrast += (colors[neighbor, channel] - colors[source, channel]) ** 2
            distance += lengths[edge] * np.sqrt(squared_contrast)
            if distance < distances[neighbor]:
                if heap_indices[neighbor] < 0:
                    heap_indices[neighbor] = heap_size
                    heap_size += 1
                distances[neighbor] = distance
                sources[neighbor] = source
                index = np.int64(heap_indices[neighbor])
                _sift_up(heap, keys, heap_indices, neighbor, distance, index)
    return settled_count


@inline_kernel
def _get_edge_range(offsets: Array, node: int) -> range:
    return range(np.uint32(offsets[node]), np.uint32(offsets[node + 1]))  # spares the sign checks


@inline_kernel
def _sift_up(
    heap: Array, keys: Array, heap_indices: Array, node: Any, key: float, index: Any
) -> None:
    while index and keys[(index - 1) >> 1] > key:
        parent = (index - 1) >> 1
        _store_entry(heap, keys, heap_indices, heap[parent], keys[parent], index)
        index = parent
    _store_entry(heap, keys, heap_indices, node, key, index)


@inline_kernel
def _remove_root(heap: Array, keys: Array, heap_indices: Array, last: int) -> None:
    """Move the hole at the root down to a leaf, and insert the last entry there (Floyd, 1964)."""
    node = heap[last]
    key = keys[last]
    keys[last] = np.inf
    index = 0
    while 2 * index + 1 < last:
        child = 2 * index + 1 + (keys[2 * index + 2] < keys[2 * index + 1])
        _store_entry(heap, keys, heap_indices, heap[child], keys[child], index)
        index = child
    _sift_up(heap, keys, heap_indices, node, key, index)


@inline_kernel
def _store_entry(
    heap: Array, keys: Array, heap_indices: Array, node: Any, key: float, index: Any
) -> None:
    heap[index] = node
    keys[index] = key
    heap_indices[node] = index


@kernel
def _sweep_cuts(graph: GeodesicGraph, order: Array, is_inside: Array, cuts: Array) -> None:
    """Update the cut as each node joins the set, as in a sweep cut (Andersen et al., 2006)."""
    cut = 0.0
    for step, node in enumerate(order):
        for edge in _get_edge_range(graph.offsets, node):
            cut += graph.conductances[edge] * (1 - 2 * is_inside[np.uint32(graph.neighbors[edge])])
        is_inside[node] = True
        cuts[step] = cut


@vector_kernel
def _average_neighbors(graph: GeodesicGraph, values: Array, nodes: Array, out: Array) -> None:
    """Take one Jacobi step of the graph's Laplace equation on `nodes`."""
    for node in nodes:
        weighted_sum = total_weight = np.float32(0)
        for edge in _get_edge_range(graph.offsets, node):
            weighted_sum += graph.conductances[edge] * values[np.uint32(graph.neighbors[edge])]
            total_weight += graph.conductances[edge]
        out[node] = weighted_sum / total_weight if total_weight else values[node]
