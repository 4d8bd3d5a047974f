"""Exact nearest clusters for Euclidean Ward linkage, where a k-d tree cannot prune.

A float32 matrix product gives a lower bound of every cost. It leaves each cluster a short list of
candidates, whose costs are then computed in float64, and a bound for all other clusters. Ward
linkage is reducible, so that bound survives later merges, and a list serves until it is exceeded.
"""

from typing import Any

import numpy as np

from ....runtime.blas import limit_blas_threads
from ....runtime.compilation import Array, vector_kernel
from ....runtime.parallel import map_slabs
from .clusters import Clusters, MergeBatch, compute_ward_cost, is_preferred

_LANE_COUNT = 256
_CANDIDATE_COUNT = 24
_QUERIES_PER_PRODUCT = 128
_COLUMNS_PER_PRODUCT = 4 * _LANE_COUNT  # so that a product stays in the cache
_QUERIES_PER_TASK = 2048
_COMPACTION_FRACTION = 0.85  # of the rows still active, below which the matrix is rebuilt
_REMOVED_NORM = 1e30
_UNDERFLOW_MARGIN = 1e-30


class DenseSearch:
    """The nearest-cluster search of `merge_in_rounds` by matrix products."""

    def __init__(self, clusters: Clusters) -> None:
        count = len(clusters.points)
        self._clusters = clusters
        self._origin = np.median(clusters.points, axis=0)
        self._length_unit = np.abs(clusters.points - self._origin).max()
        self._weight_unit = clusters.weights.sum()
        self._parent_offsets = np.zeros(count, np.int32)
        self._candidates = np.zeros((count, _CANDIDATE_COUNT), np.int32)
        self._bounds = np.zeros(count)  # of the cost to any cluster without a candidate in it
        self._row_indices = np.empty(count, np.int64)
        self._build_matrix(np.arange(count))

    def find_nearest(self, active: Array, is_stale: Array, neighbors: Array, costs: Array) -> None:
        """Write the nearest cluster, and its cost, for the `active` clusters that are stale."""
        if len(active) < _COMPACTION_FRACTION * len(self._members):
            self._build_matrix(active)
        stale = active[is_stale[active]]
        costs[stale] = np.inf
        listed = stale[self._bounds[stale] > 0]

        def check_candidates(queries: Array) -> None:
            _check_candidates(
                self._clusters, self._parent_offsets, self._candidates, queries, neighbors, costs
            )

        def search_rows(start: int, stop: int) -> None:
            queries = expired[start:stop]
            rows = self._row_indices[queries]
            # Against a row (y, |y|², 1), the row (-2x, 1, |x|²) gives the squared distance.
            factors = np.c_[-2 * self._matrix[rows, :-2], self._matrix[rows, :-3:-1]]
            self._select_candidates(queries, factors)
            check_candidates(queries)
            for index in np.flatnonzero(costs[queries] >= self._bounds[queries]):
                self._check_row(queries[index], factors[index], neighbors, costs)

        map_slabs(lambda a, b: check_candidates(listed[a:b]), len(listed), _QUERIES_PER_TASK)
        expired = stale[costs[stale] >= self._bounds[stale]]
        with limit_blas_threads():
            map_slabs(search_rows, len(expired), _QUERIES_PER_PRODUCT)

    def record_merges(self, batch: MergeBatch) -> None:
        """Follow a batch that `Clusters.merge` has applied."""
        self._parent_offsets[batch.second] = batch.first - batch.second
        self._bounds[batch.first] = 0
        self._matrix[self._row_indices[batch.second], -2] = _REMOVED_NORM
        self._write_rows(batch.first)

    @property
    def _cost_unit(self) -> float:
        return self._length_unit**2 * self._weight_unit

    def _build_matrix(self, members: Array) -> None:
        self._members = members
        self._row_indices[members] = np.arange(len(members))
        self._matrix = np.ones((len(members), len(self._origin) + 2), np.float32)
        self._inverse_weights = np.empty(len(members), np.float32)
        self._write_rows(members)

    def _write_rows(self, members: Array) -> None:
        rows = self._row_indices[members]
        centroids = (self._clusters.box_low[members] - self._origin) / self._length_unit
        # Shrinking the norms covers all float32 rounding (Higham, 2002, section 3.1).
        margin = 2 * (len(self._origin) + 8) * float(np.finfo(np.float32).eps)
        norms = np.einsum("ij,ij->i", centroids, centroids)
        self._matrix[rows, :-2] = centroids
        self._matrix[rows, -2] = (1 - margin) * norms - _UNDERFLOW_MARGIN
        with np.errstate(over="ignore"):  # infinity only lowers the bound to 0
            self._inverse_weights[rows] = self._weight_unit / self._clusters.weights[members] / 2

    def _select_candidates(self, queries: Array, factors: Array) -> None:
        """Keep the clusters with the lowest cost bounds as each query's candidates."""
        minima = np.full((2, len(queries), _LANE_COUNT), np.inf, np.float32)
        columns = np.zeros((len(queries), _LANE_COUNT), np.int32)
        rows = self._row_indices[queries]
        for start in range(0, len(self._matrix), _COLUMNS_PER_PRODUCT):
            squared_distances = factors @ self._matrix[start : start + _COLUMNS_PER_PRODUCT].T
            _update_lane_minima(
                squared_distances, start, rows, self._inverse_weights, minima[0], minima[1], columns
            )
        lanes = np.argpartition(minima[0], _CANDIDATE_COUNT, axis=1)[:, : _CANDIDATE_COUNT + 1]
        self._candidates[queries] = self._members[np.take_along_axis(columns, lanes[:, :-1], 1)]
        # Any other cluster is in an unselected lane, or is not the minimum of its lane.
        next_minima = minima[0, np.arange(len(queries)), lanes[:, -1]]
        bounds = np.minimum(next_minima, minima[1].min(axis=1), dtype=np.float64)
        self._bounds[queries] = bounds * self._cost_unit

    def _check_row(self, query: int, factors: Array, neighbors: Array, costs: Array) -> None:
        """Check every cluster that may be nearest, where ties or rounding defeat the short list."""
        row = self._row_indices[query]
        inverse_weights = self._inverse_weights + self._inverse_weights[row]
        with np.errstate(over="ignore"):  # a removed cluster's bound may be infinite
            lower_bounds = self._matrix @ factors / inverse_weights
        max_bound = np.float64(costs[query] / self._cost_unit)
        candidates = self._members[lower_bounds <= max_bound].astype(np.int32)
        neighbors[query], costs[query] = _find_cheapest(
            self._clusters, self._parent_offsets, query, candidates
        )


@vector_kernel
def _update_lane_minima(
    squared_distances: Array,
    first_column: int,
    query_rows: Array,
    inverse_weights: Array,
    minima: Array,
    second_minima: Array,
    columns: Array,
) -> None:
    """Keep the two lowest costs in each lane: the columns that are equal modulo `_LANE_COUNT`."""
    for index in range(len(query_rows)):
        row = squared_distances[index]
        if 0 <= query_rows[index] - first_column < len(row):
            row[query_rows[index] - first_column] = _REMOVED_NORM
        inverse_weight = inverse_weights[query_rows[index]]
        for start in range(0, len(row), _LANE_COUNT):
            span = row[start : start + _LANE_COUNT]
            offset = first_column + start
            span_inverse_weights = inverse_weights[offset:]
            for lane in range(len(span)):
                cost = span[lane] / (inverse_weight + span_inverse_weights[lane])
                minimum = minima[index, lane]
                second_minima[index, lane] = min(second_minima[index, lane], max(minimum, cost))
                minima[index, lane] = min(minimum, cost)
                column = columns[index, lane]
                columns[index, lane] = np.int32(offset + lane) if cost < minimum else column


@vector_kernel
def _check_candidates(
    clusters: Clusters,
    parent_offsets: Array,
    candidates: Array,
    queries: Array,
    neighbors: Array,
    costs: Array,
) -> None:
    for query in queries:
        neighbors[query], costs[query] = _find_cheapest(
            clusters, parent_offsets, query, candidates[query]
        )


@vector_kernel
def _find_cheapest(
    clusters: Clusters, parent_offsets: Array, query: int, candidates: Array
) -> tuple[int, float]:
    """Return the cheapest of the clusters that now contain `candidates`, and its exact cost."""
    best_cluster = -1
    best_cost = np.inf
    for candidate in candidates:
        cluster: Any = np.int64(candidate)
        while parent_offsets[cluster]:  # without path compression, which threads would race on
            cluster += parent_offsets[cluster]
        if cluster == query:
            continue
        a = min(query, cluster)
        b = max(query, cluster)
        squared_distance = 0.0
        for column in range(clusters.box_low.shape[1]):
            squared_distance += (clusters.box_low[a, column] - clusters.box_low[b, column]) ** 2
        cost = compute_ward_cost(squared_distance, clusters.weights[a], clusters.weights[b], 0.0)
        if is_preferred(query, cluster, cost, best_cluster, best_cost):
            best_cluster = cluster
            best_cost = cost
    return best_cluster, best_cost
