"""The region adjacency graph, and its greedy agglomeration in rounds."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from ...basins.oversegmentation import Oversegmentation
from ...graph.contraction import contract_edges
from ...graph.sorting import argsort_stable
from ...graph.union_find import UnionFind, find_edge_roots, union_roots
from ...regions.aggregation import add_rows
from ...runtime.compilation import Array, kernel
from ...runtime.progress import check_cancelled

# Above this many regions, a round merges one in `_LARGE_ROUND_DIVISOR` of them at least.
_LARGE_REGION_COUNT = 1000
_LARGE_ROUND_DIVISOR = 4
_CANDIDATES_PER_MERGE = 3  # a round considers this many of the cheapest edges for each merge


class RegionGraph(NamedTuple):
    """Regions, numbered from 0, with quantities that are summed when regions merge."""

    pairs: Array  # (E, 2) int32: the adjacent regions
    edge_sums: Array  # (E, columns) float32 sums over each boundary; column 0 is its area
    node_sums: Array  # (N, columns) float32 sums over each region; column 0 is its pixel count

    def contract(self, lut: Array) -> Self:
        """Return the graph in which region i is part of region ``lut[i]``; `lut` is int32."""
        pairs, edge_lut = contract_edges(self.pairs, lut)
        return type(self)(
            pairs,
            add_rows(self.edge_sums, edge_lut, len(pairs)),
            add_rows(self.node_sums, lut, int(lut.max()) + 1),
        )


class MergeRound(NamedTuple):
    """The merges of one round, in their order."""

    pairs: Array  # (m, 2) int32: for both merged regions, their first node in the initial graph
    costs: Array  # (m,)
    lut: Array  # int32: the region after this round of each region before it
    graph: RegionGraph  # after this round


def build_relief_graph(
    oversegmentation: Oversegmentation, edge_column_count: int = 2, node_column_count: int = 2
) -> RegionGraph:
    """Return the graph of the basins. Column 1 of both tables sums the relief; later ones are 0.

    The relief is measured from its minimum, in units of its mean.
    """
    adjacency = oversegmentation.adjacency
    statistics = oversegmentation.relief_statistics
    minimum = oversegmentation.relief.min(where=oversegmentation.basins > 0, initial=np.inf)
    means = statistics.means[:, 0] - minimum
    unit = float(np.average(means, weights=statistics.sizes)) or 1
    edge_sums = np.zeros((len(adjacency.pairs), edge_column_count), np.float32)
    edge_sums[:, 0] = adjacency.areas
    edge_sums[:, 1] = np.maximum(adjacency.height_sums - minimum * adjacency.areas, 0) / unit
    node_sums = np.zeros((len(means), node_column_count), np.float32)
    node_sums[:, 0] = statistics.sizes
    node_sums[:, 1] = statistics.sizes * means / unit
    return RegionGraph(adjacency.pairs - 1, edge_sums, node_sums)


def merge_regions(
    graph: RegionGraph,
    compute_costs: Callable[[RegionGraph], Array],
    min_count: int = 1,
    round_divisor: int = 10,
) -> Iterator[MergeRound]:
    """Merge across the cheapest edges, until `min_count` regions remain or none are adjacent.

    Each round merges one in `round_divisor` of the regions and then recomputes all costs, so the
    total work is proportional to the size of the graph.
    """
    first_nodes = np.arange(len(graph.node_sums), dtype=np.int32)
    while len(graph.pairs) and (count := len(graph.node_sums)) > min_count:
        check_cancelled()
        divisor = round_divisor
        if count > _LARGE_REGION_COUNT:
            divisor = min(divisor, _LARGE_ROUND_DIVISOR)
        max_merges = min(max(count // divisor, 1), count - min_count)
        costs = compute_costs(graph)
        edges = _find_cheapest_edges(costs, _CANDIDATES_PER_MERGE * max_merges)
        pairs = graph.pairs.take(edges, axis=0)
        union_find = UnionFind(count)
        is_merged = np.zeros(len(edges), bool)
        _merge_edges(
            pairs,
            graph.node_sums[:, 0].copy(),
            max_merges,
            np.zeros(count, bool),
            union_find.parent_offsets,
            is_merged,
        )
        lut = union_find.get_component_labels()
        merged_pairs = first_nodes.take(pairs.compress(is_merged, axis=0))
        costs = costs.take(edges.compress(is_merged))
        del edges, pairs
        graph = graph.contract(lut)
        yield MergeRound(merged_pairs, costs, lut, graph)
        first_nodes = first_nodes.compress(union_find.parent_offsets == 0)


def _find_cheapest_edges(costs: Array, count: int) -> Array:
    """Return ``argsort_stable(costs)[:count]`` without sorting the other edges."""
    last = min(count, len(costs)) - 1
    candidates = np.flatnonzero(~(costs > np.partition(costs, last)[last]))
    return candidates.take(argsort_stable(costs.take(candidates))[:count])


@kernel
def _merge_edges(
    pairs: Array,
    sizes: Array,
    max_merges: int,
    has_merged: Array,
    parent_offsets: Array,
    is_merged: Array,
) -> None:
    """Merge along `pairs` in order, and mark those that were used in `is_merged`.

    A small region is cheap to merge with any neighbor. After its first merge its other edges need
    new costs, or it would connect two large regions.
    """
    merge_count = 0
    for edge in range(len(pairs)):
        a = pairs[edge, 0]
        b = pairs[edge, 1]
        if merge_count < max_merges and not has_merged[a if sizes[a] < sizes[b] else b]:
            has_merged[a] = has_merged[b] = is_merged[edge] = True
            first, second = find_edge_roots(parent_offsets, pairs, edge)
            union_roots(parent_offsets, first, second)
            merge_count += 1
