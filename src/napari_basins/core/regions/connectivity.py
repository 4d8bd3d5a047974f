"""Face-connected components of label images."""

import numpy as np
from numpy.typing import ArrayLike

from ..graph.union_find import UnionFind
from ..runtime.compilation import Array, kernel
from ..runtime.parallel import map_rows
from .labels import apply_lut, relabel_sequential, validate_labels


def label_components(labels: Array, other: Array | None = None) -> Array:
    """Return the int32 components of each nonzero label, numbered from 1 in raster order.

    With `other`, components also end wherever that changes. Both are ([Z,] Y, X) and fit int32.
    The algorithm is run-based two-pass labeling (He, Chao and Suzuki, 2008).
    """
    if not labels.size:
        return np.zeros(labels.shape, np.int32)
    shape = (1, 1, *labels.shape)[-3:]
    _, height, width = shape
    first = np.require(labels, np.int32, ["C", "W", "A"]).ravel()
    second = first if other is None else np.require(other, np.int32, ["C", "W", "A"]).ravel()
    runs = np.empty(labels.size, np.int32)
    union_find = UnionFind(_number_runs(first, second, width, runs) + 1)

    def find_run_edges(start_row: int, stop_row: int) -> Array:
        edges = []
        for offset in (width, height * width):
            start = max(start_row * width, offset)
            is_edge = np.empty(max(stop_row * width - start, 0), bool)
            _mark_run_edges(first, second, runs, start, offset, is_edge)
            if offset < height * width:  # the first row of a plane has no row above it
                is_edge.reshape(-1, width)[-(start // width) % height :: height] = False
            pixels = start + np.flatnonzero(is_edge)
            edges.append(np.column_stack([runs[pixels - offset], runs[pixels]]))
        return np.concatenate(edges)

    for edges in map_rows(find_run_edges, shape):
        union_find.union_edges(edges)
    return apply_lut(union_find.get_component_labels(), runs, out=runs).reshape(labels.shape)


def objects(labels: ArrayLike, label: int | None = None) -> Array:
    """Split one class, or all, into face-connected objects, numbered 1..n as int32.

    Examples
    --------
    >>> objects([[2, 1, 2, 2]], 2)
    array([[1, 0, 2, 2]], dtype=int32)
    """
    array = validate_labels(labels, None, "labels")
    if array.ndim not in (2, 3):
        raise ValueError(f"Labels need 2 or 3 axes, not shape {array.shape}.")
    return label_components(relabel_sequential(array)[0] if label is None else array == label)


@kernel
def _number_runs(labels: Array, other: Array, width: int, runs: Array) -> int:
    """Number the runs of equal nonzero pixels within each row from 1, and return their count."""
    count = 0
    for start in range(0, len(labels), width):
        row = labels[start : start + width]
        other_row = other[start:]
        run_row = runs[start:]
        previous = previous_other = np.int32(0)
        for x in range(len(row)):
            is_foreground = row[x] != 0
            count += is_foreground & ((row[x] != previous) | (other_row[x] != previous_other))
            previous = row[x]
            previous_other = other_row[x]
            run_row[x] = count * is_foreground
    return count


@kernel
def _mark_run_edges(
    labels: Array, other: Array, runs: Array, start: int, offset: int, is_edge: Array
) -> None:
    """Mark the first pixel at which each run touches an equal run that is `offset` earlier."""
    one = np.uint64(1)
    for index in range(len(is_edge)):
        pixel = np.uint64(start + index)
        neighbor = np.uint64(start + index - offset)
        is_edge[index] = (
            (labels[pixel] != 0)
            & (labels[pixel] == labels[neighbor])
            & (other[pixel] == other[neighbor])
        )
    for index in range(1, len(is_edge)):
        pixel = np.uint64(start + index)
        neighbor = np.uint64(start + index - offset)
        is_edge[np.uint64(index)] &= (runs[pixel] != runs[pixel - one]) | (
            runs[neighbor] != runs[neighbor - one]
        )
