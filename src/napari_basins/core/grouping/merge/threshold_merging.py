"""Agglomeration in rounds with fixed cost thresholds.

A merge depends only on the regions near it, never on how many others there are. So a chunk gives
the same objects as the whole image, and a disturbance has a local effect.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...graph.sorting import argsort_stable
from ...graph.union_find import UnionFind
from ...runtime.compilation import Array, kernel
from ...runtime.progress import check_cancelled
from ..spec import RatedBoundaries
from .region_graph import RegionGraph

type CostFunction = Callable[[RegionGraph], Array]  # returns (E,) float32 costs


class ThresholdRound(NamedTuple):
    """The merges of one round.

    Attributes
    ----------
    pairs : (m, 2) int32 array
        The merged regions, by their indices before the round, in ascending order of height.
    heights : (m,) float64 array
        Above the previous threshold and at most this round's, so they ascend across rounds.
    lut : int32 array
        From the region indices before the round to those after it.
    graph : RegionGraph
        After the round.
    """

    pairs: Array
    heights: Array
    lut: Array
    graph: RegionGraph


def merge_by_thresholds(
    graph: RegionGraph, compute_costs: CostFunction, thresholds: Iterable[float]
) -> Iterator[ThresholdRound]:
    """Run one round between each two consecutive `thresholds`, which must ascend.

    This is Boruvka's algorithm, restricted so that only the smaller region of a pair can select
    their edge: a small region on a boundary then never connects the regions on its two sides.
    Rounds without a merge are not yielded. An infinite cost forbids a merge.
    """
    costs = None
    for lower, upper in pairwise(thresholds):
        if not len(graph.pairs):
            return
        check_cancelled()
        if costs is None:
            costs = compute_costs(graph)
            if not (costs < np.inf).any():
                return
        edges = _select_edges(graph, costs, upper)
        if not len(edges):
            continue
        edges = edges.take(argsort_stable(costs.take(edges)))
        pairs = graph.pairs.take(edges, axis=0)
        union_find = UnionFind(len(graph.node_sums))
        union_find.union_edges(pairs)
        lut = union_find.get_component_labels()
        # Strictly increasing in the cost, and equal to it at the threshold, with slope 1.
        step = upper - lower
        heights = lower + step / (1 + (upper - costs[edges].astype(np.float64)) / step)
        graph = graph.contract(lut)
        costs = None
        yield ThresholdRound(pairs, heights, lut, graph)


class MergeHistory:
    """The merges that were applied to the basins of one image, in their order.

    Attributes
    ----------
    lut : (n,) int32 array
        The current region index of each of the basins 1..n.
    representatives : int32 array
        One basin index, from 0, in each current region.
    """

    def __init__(self, basin_count: int) -> None:
        self.lut = np.arange(basin_count, dtype=np.int32)
        self.representatives = self.lut.copy()
        self._pairs = [np.empty((0, 2), np.int32)]
        self._heights = [np.empty(0)]

    @property
    def pairs(self) -> Array:
        """(m, 2) int32: a basin index from each side of every merge."""
        return np.concatenate(self._pairs)

    @property
    def heights(self) -> Array:
        """(m,) float64, in ascending order."""
        return np.concatenate(self._heights)

    def merge_regions(
        self,
        graph: RegionGraph,
        compute_costs: CostFunction,
        thresholds: Iterable[float],
        basin_groups: Array | None = None,
    ) -> RegionGraph:
        """Run and record `merge_by_thresholds` on the current regions; return the last graph.

        With `basin_groups`, an (n,) integer array, only basins of the same group are merged.
        """

        def compute_allowed_costs(graph: RegionGraph) -> Array:
            costs = compute_costs(graph)
            if basin_groups is not None:
                groups = basin_groups[self.representatives][graph.pairs]
                costs[groups[:, 0] != groups[:, 1]] = np.inf
            return costs

        lut = np.arange(len(graph.node_sums), dtype=np.int32)
        for merge_round in merge_by_thresholds(graph, compute_allowed_costs, thresholds):
            graph = merge_round.graph
            self._pairs.append(self.representatives.take(merge_round.pairs))
            self._heights.append(merge_round.heights)
            representatives = np.empty(len(graph.node_sums), np.int32)
            representatives[merge_round.lut] = self.representatives
            self.representatives = representatives
            lut = merge_round.lut.take(lut)
        self.lut = lut.take(self.lut)
        return graph

    def summarize(self, graph: RegionGraph, compute_log_odds: CostFunction) -> RatedBoundaries:
        """Return these merges, and the edges that remain in `graph`, with their log-odds."""
        log_odds = compute_log_odds(graph) if len(graph.pairs) else np.empty(0, np.float32)
        return RatedBoundaries(self.pairs, self.heights, self.lut, graph.pairs, log_odds)


def _select_edges(graph: RegionGraph, costs: Array, threshold: float) -> Array:
    """Return the edges up to `threshold` that are the cheapest of their smaller region."""
    node_count = len(graph.node_sums)
    min_costs = np.full(node_count, np.nextafter(np.float32(threshold), np.float32(np.inf)))
    cheapest_edges = np.full(node_count, -1, np.int32)
    _find_cheapest_edges(graph.pairs, costs, min_costs, cheapest_edges)
    nodes = np.flatnonzero(cheapest_edges >= 0)
    edges = cheapest_edges[nodes]
    neighbors = graph.pairs[edges, 0] + graph.pairs[edges, 1] - nodes
    size_differences = graph.node_sums[neighbors, 0] - graph.node_sums[nodes, 0]
    return edges[(size_differences > 0) | ((size_differences == 0) & (neighbors < nodes))]


@kernel
def _find_cheapest_edges(pairs: Array, costs: Array, min_costs: Array, edges: Array) -> None:
    for edge in range(len(pairs)):
        for end in range(2):
            node = pairs[edge, end]
            if costs[edge] < min_costs[node]:
                min_costs[node] = costs[edge]
                edges[node] = edge
