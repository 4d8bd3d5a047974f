"""The order in which flooding merges basins: by their dynamics (Grimaud, 1992).

The passes between basins are flooded from the lowest, as in Kruskal's algorithm. A pass that joins
two components has a depth: its height above the higher of their minima.
"""

import numpy as np

from ..graph.sorting import argsort_stable
from ..graph.union_find import UnionFind, find_edge_roots, union_roots
from ..runtime.compilation import Array, kernel
from ..runtime.parallel import map_rows

_SLAB_PIXELS = 1 << 18
_SPAN_PIXELS = 2048  # processed at a time, so that the flags stay in the L1 cache


def compute_merge_order(
    basins: Array, heights: Array, minima: Array, max_depth: float = np.inf
) -> tuple[Array, Array]:
    """Return the (m, 2) int32 pairs of basins that merge, and their (m,) ascending depths.

    `basins` and `minima` are the watershed of the (Z, Y, X) `heights`. Merges that are deeper than
    `max_depth` are omitted.
    """
    depth_limit = heights.dtype.type(max_depth)

    def find_slab_passes(start_row: int, stop_row: int) -> tuple[Array, Array]:
        pairs, pass_heights = _find_saddles(
            basins, heights, minima, depth_limit, start_row, stop_row
        )
        # A pass that is not in its slab's minimum spanning forest is not in the image's either.
        order = argsort_stable(pass_heights)
        edges = pairs.take(order, axis=0)
        edges -= edges.min(initial=len(minima))  # the slab's labels span a short range
        kept = order.compress(UnionFind(edges.max(initial=0) + 1).union_edges(edges))
        return pairs.take(kept, axis=0), pass_heights.take(kept)

    slabs = map_rows(find_slab_passes, basins.shape, _SLAB_PIXELS)
    pairs, pass_heights = map(np.concatenate, zip(*slabs, strict=True))
    del slabs
    order = argsort_stable(pass_heights)
    pairs = pairs.take(order, axis=0)
    depths = pass_heights.take(order)
    _convert_passes_to_depths(UnionFind(len(minima)).parent_offsets, pairs, minima.copy(), depths)
    kept = np.flatnonzero(depths <= depth_limit)
    order = kept.take(argsort_stable(depths.take(kept)))
    return pairs.take(order, axis=0), depths.take(order)


def _find_saddles(
    basins: Array, heights: Array, minima: Array, max_depth: float, start_row: int, stop_row: int
) -> tuple[Array, Array]:
    """Return the pairs and heights of the faces of some rows that may be passes."""
    depth, height, width = basins.shape
    offsets = np.array([1, width, height * width][: 3 if depth > 1 else 2])
    # Bit 2 * i marks a pixel with a neighbor at +offsets[i], and bit 2 * i + 1 at -offsets[i].
    z, y = np.divmod(np.arange(start_row, stop_row), height)
    x = np.arange(width)
    row_sides = (y < height - 1) * 4 + (y > 0) * 8 + (z < depth - 1) * 16 + (z > 0) * 32
    column_sides = (x < width - 1) + (x > 0) * 2
    sides = (row_sides.astype(np.uint8)[:, np.newaxis] | column_sides.astype(np.uint8)).ravel()

    capacity = len(offsets) * len(sides) + 1
    pairs = np.empty((capacity, 2), np.int32)
    pass_heights = np.empty(capacity, heights.dtype)
    count = _collect_saddles(
        basins.ravel(),
        heights.ravel(),
        minima,
        max_depth,
        start_row * width,
        offsets,
        sides,
        np.empty(_SPAN_PIXELS, np.uint32),
        pairs,
        pass_heights,
    )
    return pairs[:count], pass_heights[:count]


@kernel
def _collect_saddles(
    basins: Array,
    heights: Array,
    minima: Array,
    max_depth: float,
    start: int,
    offsets: Array,
    sides: Array,
    scratch: Array,
    pairs: Array,
    pass_heights: Array,
) -> int:
    """List the faces between two basins that have no lower detour around a unit square.

    With faces ordered by their higher pixel and then their lower one, a face with such a detour is
    the maximum of a cycle, so the minimum spanning forest does not need it. A face more than
    `max_depth` above both minima is omitted too: its two sides are too deep for any later merge.
    """
    count = 0
    for span_start in range(start, start + len(sides), len(scratch)):
        span_stop = min(span_start + len(scratch), start + len(sides))
        for axis in range(len(offsets)):
            step = offsets[axis]
            length = min(span_stop, len(basins) - step) - span_start
            labels = basins[span_start:]
            far_labels = basins[span_start + step :]
            pixel_sides = sides[span_start - start :]
            bit = np.uint8(1 << 2 * axis)
            for i in range(length):
                is_inside = (pixel_sides[i] & bit != 0) & (min(labels[i], far_labels[i]) > 0)
                scratch[i] = is_inside & (labels[i] != far_labels[i])

            for side in range(2 * len(offsets)):
                if side // 2 == axis:
                    continue
                shift = -offsets[side // 2] if side % 2 else offsets[side // 2]
                first = max(span_start, -shift)
                near = heights[first:]
                far = heights[first + step :]
                shifted_near = heights[first + shift :]
                shifted_far = heights[first + shift + step :]
                flags = scratch[first - span_start :]
                pixel_sides = sides[first - start :]
                bit = np.uint8(1 << side)
                for i in range(min(span_stop, len(basins) - step - max(shift, 0)) - first):
                    is_lower = (shifted_near[i] < far[i]) & (shifted_far[i] < near[i])
                    flags[i] &= not (is_lower & (pixel_sides[i] & bit != 0))

            saddle_count = 0
            for i in range(length):
                is_saddle = scratch[i]
                scratch[np.uint32(saddle_count)] = i
                saddle_count += is_saddle
            near = heights[span_start:]
            far = heights[span_start + step :]
            for index in scratch[:saddle_count]:
                a = np.uint32(labels[index])
                b = np.uint32(far_labels[index])
                pass_height = max(near[index], far[index])
                pairs[np.uint32(count), 0] = a
                pairs[np.uint32(count), 1] = b
                pass_heights[np.uint32(count)] = pass_height
                count += pass_height - max(minima[a], minima[b]) <= max_depth
    return count


@kernel
def _convert_passes_to_depths(
    parent_offsets: Array, pairs: Array, minima: Array, pass_heights: Array
) -> None:
    """Replace each of the ascending `pass_heights` by its depth, or by NaN if it closes a cycle."""
    for edge in range(len(pairs)):
        first, second = find_edge_roots(parent_offsets, pairs, edge)
        if first == second:
            pass_heights[edge] = np.nan
        else:
            pass_heights[edge] -= max(minima[first], minima[second])
            minima[union_roots(parent_offsets, first, second)] = min(minima[first], minima[second])
