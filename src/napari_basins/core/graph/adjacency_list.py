"""The neighbors of each node of an undirected graph."""

from typing import NamedTuple, Self

import numpy as np

from ..runtime.compilation import Array, kernel


class AdjacencyList(NamedTuple):
    """A graph in compressed sparse rows. All arrays are int32."""

    offsets: Array  # node i has the entries ``offsets[i]:offsets[i + 1]`` of the other arrays
    neighbors: Array
    edge_indices: Array  # the row of `pairs` that gave each entry

    @classmethod
    def from_edges(cls, pairs: Array, node_count: int) -> Self:
        """Build the list from (E, 2) `pairs` of the nodes ``0..node_count-1``."""
        ends = pairs.ravel()
        order = np.argsort(ends, kind="stable").astype(np.int32)
        offsets = np.r_[0, np.cumsum(np.bincount(ends, minlength=node_count))].astype(np.int32)
        return cls(offsets, ends[order ^ 1].astype(np.int32), order >> 1)

    def find_component(self, node: int, lut: Array) -> Array:
        """Return the nodes that are connected to `node` within its label in the int32 `lut`."""
        queue = np.empty(len(self.offsets), np.int32)
        is_visited = np.zeros(len(self.offsets), bool)
        count = _search_breadth_first(
            self.offsets, self.neighbors, lut, int(node), is_visited, queue
        )
        return queue[:count].copy()


@kernel
def _search_breadth_first(
    offsets: Array, neighbors: Array, lut: Array, source: int, is_visited: Array, queue: Array
) -> int:
    queue[0] = source
    is_visited[source] = True
    head = 0
    tail = 1
    while head < tail:
        node = queue[head]
        head += 1
        for neighbor in neighbors[offsets[node] : offsets[node + 1]]:
            if not is_visited[neighbor] and lut[neighbor] == lut[source]:
                is_visited[neighbor] = True
                queue[tail] = neighbor
                tail += 1
    return tail
