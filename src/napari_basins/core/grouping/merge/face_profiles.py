"""Sums of the relief's profile across the pixel faces of each boundary between two regions."""

from typing import NamedTuple

import numpy as np

from ...basins.oversegmentation import Oversegmentation
from ...regions.labels import apply_lut
from ...runtime.compilation import Array, compute_negative_exp, inline_kernel, vector_kernel
from ...runtime.parallel import map_slabs
from ...runtime.progress import check_cancelled

# Distances from the crest, in the unit of `pixel_lengths`, at which both sides are sampled.
_PROFILE_DISTANCES = (1, 2, 4, 8)
# In local contrasts: heights are clipped to this range, which bounds the effect of debris.
MIN_HEIGHT = np.float32(-3)
MAX_HEIGHT = np.float32(6)
# Per local contrast. A soft minimum lets a wide gap open a wall, but not a pinhole.
SOFT_MINIMUM_RATE = np.float32(4)
# An unsharp mask at the crest makes thin walls stand out, but not wide dark bodies.
_CURVATURE_DISTANCE_INDEX = 1
_SHARPENING = np.float32(0.35)  # the weight of each axis's second difference

# Columns of `edge_sums`. Each but the first is summed over the faces, weighted by their areas.
AREA, HEIGHT, SQUARED_HEIGHT = range(3)
GAPS = 3  # two terms of soft minima: of the height and of the sharpened height
SHARPENED_HEIGHT = 5
_DROPS = 6  # for each distance, the smaller and the larger drop from the crest
RIDGE_DROPS = slice(_DROPS + 2, _DROPS + 5, 2)  # the smaller drops at the distances 2 and 4
EDGE_COLUMN_COUNT = _DROPS + 2 * len(_PROFILE_DISTANCES)

# In 3D a boundary of n faces is sampled at about this multiple of the root of n; half as many raise
# VI on em3d_gala by 0.04. They are counted along the boundary, so a chunk's origin has no effect.
_SAMPLING_FACTOR_3D = 2.5

_CACHE_BITS = 17
_MAX_SLAB_COUNT = 2  # each slab has its own copy of the sums
_MIN_SLAB_PIXELS = 1 << 20
_BLOCK_PIXELS = 1 << 17  # relabeled at a time, between two checks for cancellation
_MIN_BLOCK_LAYERS = 2


class _EdgeIndex(NamedTuple):
    """Finds the row of a pair of regions."""

    # (E, 4) int32: the sorted pairs, the stride between two sampled faces, and the number of faces
    # until the next one. They share a row, since each face reads all four.
    table: Array
    first_edges: Array  # for each region, the first row that starts with it or a higher one
    cache: Array  # uint32: a direct-mapped hash table of recently found rows


def sum_profiles(
    oversegmentation: Oversegmentation, lut: Array, pairs: Array, areas: Array, edge_windows: Array
) -> Array:
    """Return the (E, EDGE_COLUMN_COUNT) float32 sums over each boundary.

    Parameters
    ----------
    lut : (n + 1,) int32 array
        The region index of each of the basins 0..n; that of basin 0 is -1.
    pairs : (E, 2) int32 array
        Every pair of adjacent regions, with the smaller index first, in lexicographic order.
    areas : (E,) array
        Of their boundaries, in the units of the spacing.
    edge_windows : (E, 2) float32 array
        The local level and contrast at each boundary.
    """
    image = oversegmentation.image
    relief = np.require(oversegmentation.relief, np.float32, ["C", "W", "A"]).ravel()
    pixel_lengths = oversegmentation.pixel_lengths
    face_areas = (pixel_lengths[image.active_axes].prod() / pixel_lengths).astype(np.float32)
    distances = np.maximum(np.round(np.outer(1 / pixel_lengths, _PROFILE_DISTANCES)), 1)
    first_edges = np.searchsorted(pairs[:, 0], np.arange(pairs[:, 0].max(initial=0) + 2))
    depth, height, width = image.grid_shape
    face_strides = np.ones(len(pairs), np.int32)
    if len(image.active_axes) == 3:
        min_face_counts = areas / (image.spacing.prod() / image.min_spacing)
        face_strides[:] = np.maximum(np.sqrt(min_face_counts) / _SAMPLING_FACTOR_3D, 1)
    basin_rows = oversegmentation.basins.reshape(-1, width)
    neighbor_rows = height if depth > 1 else 1  # beyond a block, which its faces reach
    block_rows = max(_BLOCK_PIXELS // width, _MIN_BLOCK_LAYERS * neighbor_rows)

    def sum_slab(start: int, stop: int) -> Array:
        table = np.column_stack([pairs, face_strides, (face_strides + 1) // 2])
        edge_index = _EdgeIndex(table, first_edges, np.zeros(1 << _CACHE_BITS, np.uint32))
        sums = np.zeros((len(pairs), EDGE_COLUMN_COUNT), np.float32)
        for row in range(start, stop, block_rows):
            check_cancelled()
            stop_row = min(row + block_rows, stop)
            regions = apply_lut(lut, basin_rows[row : stop_row + neighbor_rows])
            _accumulate_faces(
                regions.ravel(), relief, image.grid_shape, row, stop_row,
                distances.astype(np.int64), face_areas, edge_index, edge_windows,
                np.empty((3, width), np.uint32), sums,
            )  # fmt: skip
        return sums

    row_count = depth * height
    slab_rows = max(-(-row_count // _MAX_SLAB_COUNT), _MIN_SLAB_PIXELS // width)
    total, *slab_sums = map_slabs(sum_slab, row_count, slab_rows)
    for sums in slab_sums:
        total += sums
    if len(image.active_axes) == 3:
        unit_length = image.min_spacing * oversegmentation.relief_scale
        total *= (areas / total[:, AREA] / np.float32(unit_length**2))[:, np.newaxis]
    return total


@vector_kernel
def _accumulate_faces(
    regions: Array,
    relief: Array,
    shape: tuple[int, ...],
    start: int,
    stop: int,
    distances: Array,
    face_areas: Array,
    edge_index: _EdgeIndex,
    edge_windows: Array,
    scratch: Array,
    sums: Array,
) -> None:
    """Add the faces between two regions in the rows `start`..`stop` to their edges' sums.

    `regions` begins at the row `start`.
    Faces are compacted without a branch, which would be unpredictable. The loops are kept apart so
    that no store's address waits for a look-up, which would stall the loads after it.
    """
    _, height, width = shape
    strides = (height * width, width, 1)
    columns = scratch[0]
    edges = scratch[1]
    flags = scratch[2]
    for row in range(start, stop):
        z, y = divmod(row, height)
        for axis in range(3):
            if (z, y, -1)[axis] == shape[axis] - 1:
                continue
            stride = strides[axis]
            near = regions[(row - start) * width :]
            far = regions[(row - start) * width + stride :]
            length = width - (axis == 2)
            for x in range(length):
                flags[x] = (near[x] != far[x]) & (min(near[x], far[x]) >= 0)
            face_count = 0
            for x in range(length):
                columns[np.uint32(face_count)] = x
                face_count += flags[x]

            for face in range(face_count):
                first = near[columns[face]]
                second = far[columns[face]]
                edges[face] = _find_edge(edge_index, min(first, second), max(first, second))
            for face in range(face_count):
                entry = edge_index.table[edges[face]]
                is_sampled = entry[3] == 1
                entry[3] += is_sampled * entry[2] - 1
                flags[face] = is_sampled
            sample_count = 0
            for face in range(face_count):
                columns[np.uint32(sample_count)] = columns[face]
                edges[np.uint32(sample_count)] = edges[face]
                sample_count += flags[face]

            for face in range(sample_count):
                offset = np.int64(columns[face])
                pixel = row * width + offset
                is_far_higher = relief[np.uint32(pixel + stride)] > relief[np.uint32(pixel)]
                position = (
                    z + (is_far_higher & (axis == 0)),
                    y + (is_far_higher & (axis == 1)),
                    offset + (is_far_higher & (axis == 2)),
                )
                _add_profile(
                    relief, shape, pixel + stride * is_far_higher, position, axis, distances,
                    edge_windows[edges[face]], face_areas[axis], sums[edges[face]],
                )  # fmt: skip


@inline_kernel
def _find_edge(edge_index: _EdgeIndex, low: int, high: int) -> np.uint32:
    """Return the row of the pair (`low`, `high`), from the cache or else by binary search."""
    pairs, first_edges, cache = edge_index
    slot = np.uint32(low * 0x9E3779B1 + high * 0x85EBCA77) >> (32 - _CACHE_BITS)
    edge = cache[slot]
    if (pairs[edge, 0] != low) | (pairs[edge, 1] != high):
        start = first_edges[low]
        length = first_edges[low + 1] - start
        while length > 1:
            half = length >> 1
            start += half * (pairs[np.uint32(start + half), 1] <= high)
            length -= half
        edge = cache[slot] = np.uint32(start)
    return edge


@inline_kernel
def _add_profile(
    relief: Array,
    shape: tuple[int, ...],
    crest: int,
    position: tuple[int, ...],
    axis: int,
    distances: Array,
    window: Array,
    area: np.float32,
    sums: Array,
) -> None:
    """Add the profile through the pixel `crest`. `window` holds the local level and contrast."""
    peak = relief[np.uint32(crest)]
    gain = np.float32(1) / window[1]
    height = _clip_height((peak - window[0]) * gain)
    sums[AREA] += area
    sums[HEIGHT] += area * height
    sums[SQUARED_HEIGHT] += area * height * height
    sums[GAPS] += area * _compute_gap_weight(height)
    curvature = np.float32(0)
    for other_axis in range(3):
        distance = distances[other_axis, _CURVATURE_DISTANCE_INDEX]
        backward, forward = _sample_sides(relief, shape, crest, position, other_axis, distance)
        curvature += (peak - backward) + (peak - forward)
    sharpened_height = _clip_height(height + _SHARPENING * curvature * gain)
    sums[SHARPENED_HEIGHT] += area * sharpened_height
    sums[GAPS + 1] += area * _compute_gap_weight(sharpened_height)
    for index in range(len(_PROFILE_DISTANCES)):
        distance = distances[axis, index]
        backward, forward = _sample_sides(relief, shape, crest, position, axis, distance)
        smaller_drop = _clip_height((peak - max(backward, forward)) * gain)
        larger_drop = _clip_height((peak - min(backward, forward)) * gain)
        sums[_DROPS + 2 * index] += area * smaller_drop
        sums[_DROPS + 2 * index + 1] += area * larger_drop


@inline_kernel
def _sample_sides(
    relief: Array,
    shape: tuple[int, ...],
    pixel: int,
    position: tuple[int, ...],
    axis: int,
    distance: int,
) -> tuple[np.float32, np.float32]:
    """Return the relief `distance` pixels before and after `pixel`, with replicated borders."""
    stride = (shape[1] * shape[2], shape[2], 1)[axis]
    backward = pixel - stride * min(distance, position[axis])
    forward = pixel + stride * min(distance, shape[axis] - 1 - position[axis])
    return relief[np.uint32(backward)], relief[np.uint32(forward)]


@inline_kernel
def _clip_height(height: np.float32) -> np.float32:
    return min(max(height, MIN_HEIGHT), MAX_HEIGHT)


@inline_kernel
def _compute_gap_weight(height: np.float32) -> np.float32:
    """Return a term of the soft minimum, which is taken from `MIN_HEIGHT`."""
    return compute_negative_exp(SOFT_MINIMUM_RATE * (_clip_height(height) - MIN_HEIGHT))
