"""Single linkage: the minimum spanning tree, by Borůvka's algorithm."""

import numpy as np

from ....graph.union_find import UnionFind
from ....runtime.compilation import Array
from .clusters import Clusters, Criterion, MergeBatch
from .kd_tree import KdTree


def compute_spanning_tree(clusters: Clusters, criterion: Criterion) -> list[MergeBatch]:
    """Return the edges of the tree. In each batch, every component adds its cheapest edge."""
    component_count = point_count = len(clusters.points)
    components = np.arange(point_count)
    tree = KdTree.from_clusters(clusters, criterion, components)
    union_find = UnionFind(point_count)
    neighbors = np.full(point_count, -1)
    costs = np.zeros(point_count)
    batches = []

    def compute_component_minima() -> Array:
        """Return, for each point, the lowest known cost of an edge out of its component."""
        has_neighbor = neighbors >= 0
        minima = np.full(component_count, np.inf)
        np.minimum.at(minima, components[has_neighbor], costs[has_neighbor])
        return minima[components]

    while component_count > 1:
        neighbors[components[neighbors] == components] = -1
        max_costs = compute_component_minima()
        # A point's last cost is a lower bound of its next, so most points need no search.
        is_stale = (neighbors < 0) & (costs < max_costs)
        costs[is_stale] = max_costs[is_stale]
        entries = np.flatnonzero(is_stale[tree.order])
        tree.find_nearest(clusters, criterion, components, entries, neighbors, costs)
        points = np.flatnonzero((neighbors >= 0) & (costs == compute_component_minima()))
        # Of a component's tied edges, only one is certain to be in the tree.
        points = points[np.unique(components[points], return_index=True)[1]]
        points = points[union_find.union_edges(np.c_[points, neighbors[points]].astype(np.int32))]
        batches.append(MergeBatch(points, neighbors[points], costs[points]))
        components = union_find.get_component_labels().astype(np.int64)
        component_count -= len(points)
    return batches
