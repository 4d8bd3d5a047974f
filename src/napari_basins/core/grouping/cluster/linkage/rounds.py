"""Complete, average and Ward linkage, in rounds that merge all reciprocal nearest neighbors.

These linkages are reducible: a union is never nearer to a third cluster than both of its parts.
The rounds therefore give the same tree as merging the cheapest pair each time (Bruynooghe, 1977).
"""

import math

import numpy as np

from ....runtime.compilation import Array
from ....runtime.progress import check_cancelled
from .clusters import Clusters, Criterion, MergeBatch
from .dense_search import DenseSearch
from .kd_tree import NODE_WIDTH, REMOVED, KdTree
from .matrix import merge_on_matrix

_MATRIX_CELLS_PER_POINT = 256
_REBUILD_FRACTION = 0.7  # of a tree's clusters still active, below which it is rebuilt

# The dense search replaces the tree if sample queries visit more than this share of the clusters.
# It is the ratio of their times per cluster; see benchmarks/scale.py.
_MAX_VISITED_FRACTION = 0.04
_PROBE_COUNT = 32
_MIN_DENSE_COLUMNS = 8
_MIN_DENSE_POINTS = 1000


class _TreeSearch:
    """The nearest-cluster search by k-d tree, with the methods of `DenseSearch`."""

    def __init__(self, clusters: Clusters, criterion: Criterion) -> None:
        self._clusters = clusters
        self._criterion = criterion
        self._components = np.arange(len(clusters.points))
        self._tree = KdTree.from_clusters(clusters, criterion, self._components)

    def find_nearest(self, active: Array, is_stale: Array, neighbors: Array, costs: Array) -> int:
        if len(active) < _REBUILD_FRACTION * len(self._tree.order):
            self._tree = KdTree.from_clusters(self._clusters, self._criterion, active)
        entries = np.flatnonzero(is_stale[self._tree.order])
        costs[self._tree.order[entries]] = np.inf
        return self._tree.find_nearest(
            self._clusters, self._criterion, self._components, entries, neighbors, costs
        )

    def record_merges(self, batch: MergeBatch) -> None:
        self._components[batch.second] = REMOVED


def merge_in_rounds(clusters: Clusters, criterion: Criterion) -> list[MergeBatch]:
    """Merge all `clusters` into one."""
    count = len(clusters.points)
    # Visiting all members of large clusters is slow, so the last merges use a small matrix.
    stop_count = 1 if criterion.is_bound_exact else math.isqrt(_MATRIX_CELLS_PER_POINT * count)
    search = _select_search(clusters, criterion)
    active = np.arange(count)
    neighbors = np.arange(count)
    costs = np.empty(count)
    is_stale = np.ones(count, bool)
    batches = []
    while len(active) > stop_count:
        check_cancelled()
        search.find_nearest(active, is_stale, neighbors, costs)
        nearest = neighbors[active]
        first = active[(neighbors[nearest] == active) & (active < nearest)]
        if not len(first):  # ties can form a cycle; the cheapest pair is always valid
            first = active[[costs[active].argmin()]]
        batch = MergeBatch(first, neighbors[first], costs[first])
        batches.append(batch)
        clusters.merge(criterion, batch)
        search.record_merges(batch)

        is_stale[active] = False
        is_stale[batch.second] = True
        active = active[~is_stale[active]]
        is_stale[first] = True
        is_stale[active] |= is_stale[neighbors[active]]
        is_stale[batch.second] = False
    if len(active) > 1:
        batches.append(merge_on_matrix(clusters, criterion, active))
    return batches


def _select_search(clusters: Clusters, criterion: Criterion) -> _TreeSearch | DenseSearch:
    """Return the faster search, judged by operation counts so that the choice is repeatable."""
    count, column_count = clusters.points.shape
    search = _TreeSearch(clusters, criterion)
    if (
        criterion.is_bound_exact
        and column_count >= _MIN_DENSE_COLUMNS
        and count >= _MIN_DENSE_POINTS
    ):
        is_probe = np.arange(count) % (count // _PROBE_COUNT) == 0
        neighbors = np.empty(count, np.int64)
        visit_count = search.find_nearest(np.arange(count), is_probe, neighbors, np.empty(count))
        if visit_count * NODE_WIDTH > _MAX_VISITED_FRACTION * count * is_probe.sum():
            return DenseSearch(clusters)
    return search
