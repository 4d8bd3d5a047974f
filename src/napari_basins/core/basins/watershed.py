"""The watershed transform by steepest descent (Bieniek and Moga, 2000).

Each pixel points to its lowest neighbor and takes the label at the end of that path. While the
transform runs, one int32 array holds both: a label is positive, and a pointer to pixel p is ``~p``.
"""

import numpy as np

from ..runtime.compilation import Array, kernel
from ..runtime.parallel import map_rows, map_slabs

# Flags a pixel without a lower neighbor. The six lower bits flag its neighbors of equal height.
_PLATEAU = 64
# The relative preference for the nearer of two equally low neighbors. Dividing each drop by its
# distance instead would pull boundaries off the walls that lie along thick slices.
_DISTANCE_TIE_BREAK = 1e-4
_WORKLIST_PIXELS = 4096
_JUMP_ROUNDS = 10


def compute_watershed(heights: Array, spacing: Array) -> tuple[Array, Array]:
    """Give each regional minimum of (Z, Y, X) float `heights` one face-connected basin.

    Returns
    -------
    basins : (Z, Y, X) int32 array
        Numbered 1..n in the raster order of their minima, and 0 where `heights` is NaN.
    minima : (n + 1,) array
        The height of each basin's minimum.
    """
    _, height, width = heights.shape
    flat_heights = heights.ravel()
    basins = np.empty(heights.size, np.int32)
    flags = np.empty(heights.size, np.uint8)
    offsets = np.array([-1, 1, -width, width, -height * width, height * width])
    scales = 1 + _DISTANCE_TIE_BREAK * spacing.min() / spacing[::-1].repeat(2)
    scales = scales.astype(heights.dtype)

    def find_plateau_pixels(start: int, stop: int) -> Array:
        slopes = np.empty(width, heights.dtype)
        _point_downhill(
            flat_heights, heights.shape, offsets, scales, start, stop, basins, flags, slopes
        )
        pixels = np.flatnonzero(flags[start * width : stop * width] >= _PLATEAU)
        return pixels.astype(np.int32) + start * width

    plateau_pixels = np.concatenate(map_rows(find_plateau_pixels, heights.shape))
    queue = np.empty_like(plateau_pixels)
    minima = np.zeros(len(plateau_pixels) + 1, heights.dtype)
    _drain_plateaus(plateau_pixels, offsets, basins, flags, queue)
    count = _label_minima(flat_heights, plateau_pixels, offsets, basins, flags, queue, minima)

    def resolve_slab(start: int, stop: int) -> None:
        _resolve_pointers(basins, start, stop, np.empty((2, _WORKLIST_PIXELS), np.int32))

    map_slabs(resolve_slab, basins.size)
    return basins.reshape(heights.shape), minima[: count + 1].copy()


@kernel
def _point_downhill(
    heights: Array,
    shape: tuple[int, ...],
    offsets: Array,
    scales: Array,
    start_row: int,
    stop_row: int,
    basins: Array,
    flags: Array,
    slopes: Array,
) -> None:
    """Point each pixel of some rows to its lowest lower neighbor, or flag it as `_PLATEAU`."""
    depth, height, width = shape
    for row in range(start_row, stop_row):
        z, y = divmod(row, height)
        start = row * width
        row_heights = heights[start:]
        row_pointers = basins[start:]
        row_flags = flags[start:]
        for x in range(width):
            slopes[x] = -1
            row_pointers[x] = 0
            row_flags[x] = 0
        has_side = (True, True, y > 0, y < height - 1, z > 0, z < depth - 1)
        for side in range(6):
            if not has_side[side]:
                continue
            first_x = 1 if side == 0 else 0
            neighbor_start = start + first_x + offsets[side]
            values = row_heights[first_x:]
            neighbors = heights[neighbor_start:]
            max_slopes = slopes[first_x:]
            pointers = row_pointers[first_x:]
            equal_sides = row_flags[first_x:]
            scale = scales[side]
            side_bit = np.uint8(1 << side)
            for x in range(width - 1 if side < 2 else width):
                slope = (values[x] - neighbors[x]) * scale
                is_steeper = (values[x] > neighbors[x]) & (slope > max_slopes[x])
                max_slopes[x] = slope if is_steeper else max_slopes[x]
                pointers[x] = np.int32(~(neighbor_start + x)) if is_steeper else pointers[x]
                equal_sides[x] |= side_bit if values[x] == neighbors[x] else np.uint8(0)
        for x in range(width):
            is_plateau = (row_pointers[x] == 0) & (row_heights[x] == row_heights[x])
            row_flags[x] = np.uint8(row_flags[x] | _PLATEAU) if is_plateau else np.uint8(0)


@kernel
def _drain_plateaus(
    plateau_pixels: Array, offsets: Array, basins: Array, flags: Array, queue: Array
) -> None:
    """Point the pixels of each plateau toward its nearest exit, by breadth-first search."""
    tail = 0
    for pixel in plateau_pixels:
        if flags[pixel] == _PLATEAU:
            continue
        for side in range(6):
            if flags[pixel] >> side & 1 and not flags[pixel + offsets[side]]:
                basins[pixel] = ~(pixel + offsets[side])
                queue[tail] = pixel
                tail += 1
                break
    head = 0
    while head < tail:
        pixel = queue[head]
        head += 1
        for side in range(6):
            if flags[pixel] >> side & 1 and not basins[pixel + offsets[side]]:
                basins[pixel + offsets[side]] = ~pixel
                queue[tail] = pixel + offsets[side]
                tail += 1


@kernel
def _label_minima(
    heights: Array,
    plateau_pixels: Array,
    offsets: Array,
    basins: Array,
    flags: Array,
    stack: Array,
    minima: Array,
) -> int:
    """Label each plateau without an exit by flood fill, and return their count."""
    count = 0
    for seed in plateau_pixels:
        if basins[seed]:
            continue
        count += 1
        basins[seed] = count
        minima[count] = heights[seed]
        stack[0] = seed
        stack_size = 1
        while stack_size:
            stack_size -= 1
            pixel = stack[stack_size]
            for side in range(6):
                if flags[pixel] >> side & 1 and not basins[pixel + offsets[side]]:
                    basins[pixel + offsets[side]] = count
                    stack[stack_size] = pixel + offsets[side]
                    stack_size += 1
    return count


@kernel
def _resolve_pointers(basins: Array, start: int, stop: int, worklist: Array) -> None:
    """Replace pointers by labels. Paths of threads may cross, but they end in the same labels.

    Branch-free pointer jumping resolves short paths, and path compression the long ones.
    """
    pixels = worklist[0]
    pointers = worklist[1]
    for span_start in range(start, stop, len(pixels)):
        count = 0
        for pixel in range(span_start, min(span_start + len(pixels), stop)):
            value = basins[np.uint32(pixel)]
            pixels[np.uint32(count)] = pixel
            pointers[np.uint32(count)] = value
            count += value < 0
        for _ in range(_JUMP_ROUNDS):
            previous_count = count
            count = 0
            for index in range(previous_count):
                value = basins[np.uint32(~pointers[index])]
                basins[np.uint32(pixels[index])] = value
                pixels[np.uint32(count)] = pixels[index]
                pointers[np.uint32(count)] = value
                count += value < 0
        for index in range(count):
            label = pointers[index]
            while label < 0:
                label = basins[np.uint32(~label)]
            path_pixel = np.uint32(pixels[index])
            pointer = basins[path_pixel]
            while pointer < 0:
                basins[path_pixel] = label
                path_pixel = np.uint32(~pointer)
                pointer = basins[path_pixel]
