"""Nearest clusters from a k-d tree with wide nodes, each bounded in one vectorized pass."""

from typing import NamedTuple, Self

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ....runtime.compilation import Array, inline_kernel, kernel, vector_kernel
from ....runtime.parallel import map_slabs
from .clusters import (
    WARD,
    Clusters,
    Criterion,
    compute_box_distances,
    compute_pair_cost,
    compute_ward_cost,
    is_preferred,
)
from .metrics import compute_term

NODE_WIDTH = 32
REMOVED = -2  # the component of a cluster that was merged into another, and of an empty entry

_MIXED = -1  # the component of an entry above several components
_QUERIES_PER_TASK = 512
_STACK_SIZE = 8 * NODE_WIDTH
_MAX_WEIGHT = 1e150  # above any sum of valid weights, with a finite square


class KdTree(NamedTuple):
    """Nodes of `NODE_WIDTH` entries, with the leaves first and the root last.

    An entry of a leaf is a cluster; any other entry summarizes a child node.
    """

    order: Array  # the cluster in each entry of the leaves
    parent_entries: Array  # the flat index of the entry that summarizes each node
    child_nodes: Array  # the node that each flat entry summarizes
    box_low: Array  # (nodes, d, NODE_WIDTH)
    box_high: Array
    min_weights: Array  # (nodes, NODE_WIDTH)
    max_scatters: Array
    components: Array  # that of all clusters under an entry, or _MIXED

    @classmethod
    def from_clusters(cls, clusters: Clusters, criterion: Criterion, members: Array) -> Self:
        """Lay out a tree over the clusters in `members`. `find_nearest` computes its boxes."""
        level_size = -(-len(members) // NODE_WIDTH)
        root = 0
        levels = [np.zeros(0, np.int64)]
        while level_size > 1:
            root += level_size
            levels.append(root * NODE_WIDTH + np.arange(level_size))
            level_size = -(-level_size // NODE_WIDTH)
        parent_entries = np.concatenate(levels)
        child_nodes = np.zeros((root + 1) * NODE_WIDTH, np.int64)
        child_nodes[parent_entries] = np.arange(root)
        box_shape = (root + 1, clusters.points.shape[1], NODE_WIDTH)
        return cls(
            order=sort_spatially(clusters.box_low, criterion.formula, members),
            parent_entries=parent_entries,
            child_nodes=child_nodes,
            box_low=np.zeros(box_shape),
            box_high=np.zeros(box_shape),
            min_weights=np.ones((root + 1, NODE_WIDTH)),
            max_scatters=np.ones((root + 1, NODE_WIDTH)),
            components=np.full((root + 1, NODE_WIDTH), REMOVED),
        )

    def find_nearest(
        self,
        clusters: Clusters,
        criterion: Criterion,
        components: Array,
        entries: Array,
        neighbors: Array,
        costs: Array,
    ) -> int:
        """For the clusters in some leaf `entries`, write the cheapest one of another component.

        On input, `costs` limits each search. Where no cluster is that cheap, the neighbor is -1 and
        the cost is a lower bound. Returns the number of nodes that were visited.
        """
        _update_boxes(self, clusters, components)

        def search_entries(start: int, stop: int) -> int:
            scratch = np.empty((3, _STACK_SIZE))
            stack = np.empty(_STACK_SIZE, np.int64)
            queries = entries[start:stop]
            return _search_tree(
                self, clusters, criterion, queries, neighbors, costs, scratch, stack
            )

        return sum(map_slabs(search_entries, len(entries), _QUERIES_PER_TASK))


def sort_spatially(points: Array, formula: int, members: Array) -> Array:
    """Sort `members` so that each aligned run of a power of `NODE_WIDTH` is a k-d tree's cell."""
    order = members.copy()
    _split_cells(points, formula, order, np.empty(len(order)), np.empty((_STACK_SIZE, 2), np.int64))
    return order


@kernel
def _split_cells(points: Array, formula: int, order: Array, keys: Array, stack: Array) -> None:
    """Split each cell near its median, along the axis on which a sample of it spreads most."""
    stack[0, 0] = 0
    stack[0, 1] = len(order)
    stack_size = 1
    while stack_size:
        stack_size -= 1
        start = stack[stack_size, 0]
        stop = stack[stack_size, 1]
        if stop - start <= NODE_WIDTH:
            continue
        axis = 0
        max_spread = -1.0
        stride = (stop - start) // NODE_WIDTH
        half = stride * NODE_WIDTH // 2
        for column in range(points.shape[1]):
            spread = 0.0
            for i in range(start, start + half, stride):
                far_value = points[order[i + half], column]
                spread += compute_term(formula, points[order[i], column], far_value)
                spread += compute_term(formula, points[order[i + stride], column], far_value)
            if spread > max_spread:
                axis = column
                max_spread = spread
        for i in range(start, stop):
            keys[i] = points[order[i], axis]
        alignment = NODE_WIDTH
        while alignment * NODE_WIDTH < stop - start:
            alignment *= NODE_WIDTH
        middle = start + (stop - start + alignment - 1) // alignment // 2 * alignment
        _partition_keys(keys, order, start, stop, middle)
        stack[stack_size, 1] = stack[stack_size + 1, 0] = middle
        stack[stack_size + 1, 1] = stop
        stack_size += 2


@inline_kernel
def _partition_keys(keys: Array, order: Array, start: int, stop: int, middle: int) -> None:
    """Move the smallest keys before `middle`, by quickselect with branch-free partitioning."""
    random_state = stop
    while start < middle < stop:
        random_state = (random_state * 1103515245 + 12345) & 0x7FFFFFFF  # C's sample `rand`
        pivot = keys[start + random_state % (stop - start)]
        split = start
        for includes_pivot in (False, True):
            for i in range(split, stop):
                key = keys[i]
                keys[i], keys[split] = keys[split], key
                order[i], order[split] = order[split], order[i]
                split += (key < pivot) | (includes_pivot & (key == pivot))
            if split > start:
                break
        if split <= middle:
            start = split
        elif includes_pivot:
            return
        else:
            stop = split


@vector_kernel
def _update_boxes(tree: KdTree, clusters: Clusters, components: Array) -> None:
    column_count = clusters.points.shape[1]
    for entry in range(len(tree.order)):
        cluster = tree.order[entry]
        node, lane = divmod(entry, NODE_WIDTH)
        tree.components[node, lane] = components[cluster]
        tree.min_weights[node, lane] = clusters.weights[cluster]
        tree.max_scatters[node, lane] = clusters.scatters[cluster]
        for column in range(column_count):
            tree.box_low[node, column, lane] = clusters.box_low[cluster, column]
            tree.box_high[node, column, lane] = clusters.box_high[cluster, column]
    for child in range(len(tree.parent_entries)):
        node, lane = divmod(tree.parent_entries[child], NODE_WIDTH)
        child_components = tree.components[child]
        component = REMOVED
        min_weight = _MAX_WEIGHT
        max_scatter = 0.0
        for i in range(len(child_components)):
            if child_components[i] != REMOVED:
                is_uniform = component in (REMOVED, child_components[i])
                component = child_components[i] if is_uniform else _MIXED
                min_weight = min(min_weight, tree.min_weights[child, i])
                max_scatter = max(max_scatter, tree.max_scatters[child, i])
        tree.components[node, lane] = component
        tree.min_weights[node, lane] = min_weight
        tree.max_scatters[node, lane] = max_scatter
        for column in range(column_count if component != REMOVED else 0):
            low = np.inf
            high = -np.inf
            for i in range(len(child_components)):
                is_present = child_components[i] != REMOVED
                low = min(low, tree.box_low[child, column, i] if is_present else np.inf)
                high = max(high, tree.box_high[child, column, i] if is_present else -np.inf)
            tree.box_low[node, column, lane] = low
            tree.box_high[node, column, lane] = high


@vector_kernel
def _search_tree(
    tree: KdTree,
    clusters: Clusters,
    criterion: Criterion,
    entries: Array,
    neighbors: Array,
    costs: Array,
    scratch: Array,
    stack: Array,
) -> int:
    """Run a depth-first branch and bound, from each query's own leaf and then from the root."""
    lane_count = tree.components.shape[1]
    leaf_count = (len(tree.order) + NODE_WIDTH - 1) // NODE_WIDTH
    root = len(tree.parent_entries)
    bounds = scratch[0, :lane_count]
    stack_bounds = scratch[1]
    previous_component = REMOVED
    best_cost = np.inf
    visit_count = 0
    for entry in entries:
        query = tree.order[entry]
        query_leaf = entry // NODE_WIDTH
        component = tree.components[query_leaf, entry % NODE_WIDTH]
        low = clusters.box_low[query]
        high = clusters.box_high[query]
        weight = clusters.weights[query]
        scatter = clusters.scatters[query]
        # Only a component's cheapest edge matters, so its previous search limits this one.
        best_cost = min(costs[query], best_cost if component == previous_component else np.inf)
        best_cluster = -1
        previous_component = component
        stack[0] = root
        stack[1] = query_leaf
        stack_bounds[0] = stack_bounds[1] = 0
        stack_size = 2 if root else 1
        while stack_size:
            stack_size -= 1
            if stack_bounds[stack_size] > best_cost:
                continue
            node = stack[stack_size]
            first_child = stack_size
            visit_count += 1
            compute_box_distances(
                criterion, low, high, tree.box_low[node], tree.box_high[node], bounds, scratch[2]
            )
            if criterion.linkage == WARD:
                for lane in range(lane_count):
                    scatters = scatter + tree.max_scatters[node, lane]
                    min_weight = tree.min_weights[node, lane]
                    bounds[lane] = compute_ward_cost(bounds[lane], weight, min_weight, scatters)
            lane_mask = 0
            for lane in range(lane_count):
                other = tree.components[node, lane]
                is_eligible = (other != component) & (other != REMOVED)
                lane_mask |= (is_eligible & (bounds[lane] <= best_cost)) << lane
            while lane_mask:
                lane = trailing_zeros(lane_mask)
                lane_mask &= lane_mask - 1
                cost = bounds[lane]
                if node >= leaf_count:
                    child = tree.child_nodes[node * NODE_WIDTH + lane]
                    if child != query_leaf:
                        index = stack_size  # an insertion sort keeps the nearest child on top
                        while index > first_child and stack_bounds[index - 1] < cost:
                            stack[index] = stack[index - 1]
                            stack_bounds[index] = stack_bounds[index - 1]
                            index -= 1
                        stack[index] = child
                        stack_bounds[index] = cost
                        stack_size += 1
                elif cost <= best_cost:
                    cluster = tree.order[node * NODE_WIDTH + lane]
                    if not criterion.is_bound_exact:
                        cost = compute_pair_cost(clusters, criterion, query, cluster, best_cost)
                    if is_preferred(query, cluster, cost, best_cluster, best_cost):
                        best_cluster = cluster
                        best_cost = cost
        neighbors[query] = best_cluster
        costs[query] = best_cost
    return visit_count
