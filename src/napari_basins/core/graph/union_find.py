"""Disjoint sets of integers (Tarjan and van Leeuwen, 1984)."""

from typing import Any

import numpy as np

from ..runtime.compilation import Array, inline_kernel, kernel


class UnionFind:
    """Union-find over ``0..size-1``. The root of a set is its smallest element.

    Attributes
    ----------
    parent_offsets : (size,) int32 array
        Each element's parent minus the element, so 0 at a root. A new instance is all zeros, and
        its untouched pages use no memory.
    """

    def __init__(self, size: int) -> None:
        self.parent_offsets = np.zeros(size, np.int32)

    def union_edges(self, edges: Array, max_unions: int | None = None) -> Array:
        """Join the ends of (E, 2) int32 `edges` in order, at most `max_unions` times.

        Returns the (E,) bool mask of the edges that joined two sets.
        """
        is_union = np.zeros(len(edges), bool)
        max_unions = len(edges) if max_unions is None else max_unions
        _union_edges(self.parent_offsets, edges, max_unions, is_union)
        return is_union

    def get_component_labels(self) -> Array:
        """Return the int32 index of each element's set, from 0 in the order of the roots."""
        labels = np.empty_like(self.parent_offsets)
        _label_components(self.parent_offsets, labels)
        return labels


@inline_kernel
def find_root(parent_offsets: Array, element: Any) -> int:
    """Return the root of the set of an int64 `element`, with path halving."""
    while parent_offsets[np.uint64(element)]:
        offset = parent_offsets[np.uint64(element)]
        offset += parent_offsets[np.uint64(element + offset)]
        parent_offsets[np.uint64(element)] = offset
        element += offset
    return element


@inline_kernel
def find_edge_roots(parent_offsets: Array, edges: Array, edge: int) -> tuple[int, int]:
    """Return the roots of both ends of ``edges[edge]``."""
    first = find_root(parent_offsets, np.int64(edges[edge, 0]))
    return first, find_root(parent_offsets, np.int64(edges[edge, 1]))


@inline_kernel
def union_roots(parent_offsets: Array, first: int, second: int) -> int:
    """Join the sets of two roots, and return the new root."""
    root = min(first, second)
    child = max(first, second)
    parent_offsets[np.uint64(child)] = root - child
    return root


@kernel
def _union_edges(parent_offsets: Array, edges: Array, max_unions: int, is_union: Array) -> None:
    union_count = 0
    for edge in range(len(edges)):
        if union_count >= max_unions:
            return
        first, second = find_edge_roots(parent_offsets, edges, edge)
        union_roots(parent_offsets, first, second)
        is_union[edge] = first != second
        union_count += first != second


@kernel
def _label_components(parent_offsets: Array, labels: Array) -> None:
    count = 0
    for element in range(len(labels)):
        offset = parent_offsets[element]
        labels[element] = count
        labels[element] = labels[np.uint64(element + offset)]  # a parent precedes its children
        count += offset == 0
