"""Edge contraction in linear time."""

import numpy as np

from ..runtime.compilation import Array, kernel


def contract_edges(pairs: Array, lut: Array) -> tuple[Array, Array]:
    """Map the nodes of a graph through `lut`, then drop loops and combine parallel edges.

    Parameters
    ----------
    pairs : (E, 2) int32 array
    lut : int32 array
        The new index of each node, or -1 to drop the node with its edges.

    Returns
    -------
    new_pairs : (E', 2) int32 array
        The smaller node is first, and the rows are sorted by it.
    edge_lut : (E,) int32 array
        The row of `new_pairs` that each edge became, or -1.
    """
    node_count = int(lut.max(initial=0)) + 1
    new_pairs = np.empty(pairs.shape, np.int32)
    order = np.empty(len(pairs), np.uint32)
    cursors = np.zeros(node_count + 1, np.uint32)
    kept_count = _sort_by_first_node(pairs, lut, cursors, new_pairs, order)
    edge_lut = np.full(len(pairs), -1, np.int32)
    latest_edges = np.full(node_count, -1, np.int32)
    edge_count = _combine_parallel_edges(new_pairs, order[:kept_count], latest_edges, edge_lut)
    return new_pairs[:edge_count], edge_lut


@kernel
def _sort_by_first_node(
    pairs: Array, lut: Array, cursors: Array, sorted_pairs: Array, order: Array
) -> int:
    """Counting-sort the mapped edges. Dropped edges go last; return the number of the others."""
    last_bucket = len(cursors) - 1
    kept_count = 0
    for is_scatter_pass in range(2):
        for edge in range(len(pairs)):
            a = lut[np.uint32(pairs[edge, 0])]
            b = lut[np.uint32(pairs[edge, 1])]
            bucket = min(np.uint32(min(a, b) | -(a == b)), np.uint32(last_bucket))
            index = cursors[bucket]
            cursors[bucket] = index + 1
            if is_scatter_pass:
                sorted_pairs[index, 0] = bucket
                sorted_pairs[index, 1] = max(a, b)
                order[index] = edge
        if not is_scatter_pass:
            for node in range(last_bucket):
                bucket_size = cursors[node]
                cursors[node] = kept_count
                kept_count += bucket_size
            cursors[last_bucket] = kept_count
    return kept_count


@kernel
def _combine_parallel_edges(
    pairs: Array, order: Array, latest_edges: Array, edge_lut: Array
) -> int:
    """Deduplicate sorted `pairs` in place. `latest_edges` is indexed by the second node."""
    count = 0
    bucket_start = 0
    previous_first = -1
    for index in range(len(order)):
        first = pairs[index, 0]
        second = np.uint32(pairs[index, 1])
        bucket_start = max(bucket_start, count * (first != previous_first))
        previous_first = first
        latest = latest_edges[second]
        is_new = latest < bucket_start
        edge = max(latest, count * is_new)
        latest_edges[second] = edge
        edge_lut[order[index]] = edge
        pairs[np.uint32(count), 0] = first
        pairs[np.uint32(count), 1] = second
        count += is_new
    return count
