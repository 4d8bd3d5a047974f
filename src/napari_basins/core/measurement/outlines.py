"""The perimeter and the convex hull of each label in 2D."""

import math

import numpy as np

from ..runtime.compilation import Array, inline_kernel, kernel
from ..runtime.parallel import map_slabs

_LABELS_PER_CALL = 1024


def measure_outlines(
    labels: Array, pixel_indices: Array, offsets: Array, spacing: Array
) -> tuple[Array, Array]:
    """Return the perimeter of each of the (Y, X) labels 1..n, and its convex hull's pixel count.

    The flat indices of label i + 1 are ``pixel_indices[offsets[i]:offsets[i + 1]]``, ascending.
    """
    label_count = len(offsets) - 1
    perimeters = np.zeros(label_count)
    convex_sizes = np.zeros(label_count, np.int64)
    padded = np.pad(labels, 2)

    def measure_labels(start: int, stop: int) -> None:
        slab_offsets = offsets[start : stop + 1]
        chain = np.empty((2 * len(labels) + 1, 2), np.int64)
        _compute_perimeters(padded, pixel_indices, slab_offsets, spacing, perimeters[start:stop])
        _count_hull_pixels(
            labels.shape[1], pixel_indices, slab_offsets, chain, convex_sizes[start:stop]
        )

    map_slabs(measure_labels, label_count, _LABELS_PER_CALL)
    return perimeters, convex_sizes


@inline_kernel
def _is_boundary(padded: Array, y: int, x: int, label: int) -> bool:
    return padded[y, x] == label and (
        padded[y, x - 1] != label
        or padded[y, x + 1] != label
        or padded[y - 1, x] != label
        or padded[y + 1, x] != label
    )


@kernel
def _compute_perimeters(
    padded: Array, pixel_indices: Array, offsets: Array, spacing: Array, perimeters: Array
) -> None:
    """Weigh each boundary pixel by its boundary neighbours (Benkrid and Crookes, 2000).

    With square pixels this is scikit-image's `perimeter`; otherwise each step has its own length.
    """
    width = padded.shape[1] - 4
    diagonal_step = math.sqrt(spacing[0] ** 2 + spacing[1] ** 2)
    for region in range(len(perimeters)):
        for index in pixel_indices[offsets[region] : offsets[region + 1]]:
            y, x = divmod(index, width)
            y, x = y + 2, x + 2
            label = padded[y, x]
            if not _is_boundary(padded, y, x, label):
                continue
            straight_count = diagonal_count = 0
            straight_length = 0.0
            for dy in range(-1, 2):
                for dx in range(-1, 2):
                    if (dy or dx) and _is_boundary(padded, y + dy, x + dx, label):
                        if dy and dx:
                            diagonal_count += 1
                        else:
                            straight_count += 1
                            straight_length += spacing[0] if dy else spacing[1]
            if 2 <= straight_count <= 3 and diagonal_count <= 2:
                perimeters[region] += straight_length / straight_count
            elif straight_count == 1 and 1 <= diagonal_count <= 2:
                perimeters[region] += (straight_length + diagonal_step) / 2
            elif straight_count <= 1 and diagonal_count == straight_count + 2:
                perimeters[region] += diagonal_step


@kernel
def _count_hull_pixels(
    width: int, pixel_indices: Array, offsets: Array, chain: Array, counts: Array
) -> None:
    """Count the pixel centres on or in the hull of the midpoints of a label's pixel edges.

    Andrew's monotone chain (1979) builds the left side, and then the mirrored right side, in
    doubled coordinates so that all arithmetic is exact.
    """
    for region in range(len(counts)):
        indices = pixel_indices[offsets[region] : offsets[region + 1]]
        first_y = indices[0] // width
        last_y = indices[-1] // width
        counts[region] = last_y - first_y + 1
        for sign in (1, -1):
            length = start = 0
            while start < len(indices):
                y = indices[start] // width
                stop = start + 1
                while stop < len(indices) and indices[stop] < (y + 1) * width:
                    stop += 1
                x = sign * (indices[start if sign > 0 else stop - 1] - y * width)
                for dy in range(-1, 2):
                    length = _extend_chain(chain, length, 2 * y + dy, 2 * x - (dy == 0))
                start = stop
            vertex = 0
            for y in range(first_y, last_y + 1):
                while chain[vertex + 1, 0] < 2 * y:
                    vertex += 1
                rise = chain[vertex + 1, 0] - chain[vertex, 0]
                run = chain[vertex + 1, 1] - chain[vertex, 1]
                scaled_x = chain[vertex, 1] * rise + run * (2 * y - chain[vertex, 0])
                counts[region] += -scaled_x // (2 * rise)  # minus the first x inside


@inline_kernel
def _extend_chain(chain: Array, length: int, y: int, x: int) -> int:
    """Append a point to the lower convex envelope of x over y; return its new length."""
    if length and chain[length - 1, 0] == y:
        length -= 1
        x = min(x, chain[length, 1])
    while length >= 2:
        base_y, base_x = chain[length - 2, 0], chain[length - 2, 1]
        last_y, last_x = chain[length - 1, 0], chain[length - 1, 1]
        if (last_x - base_x) * (y - base_y) < (x - base_x) * (last_y - base_y):
            break
        length -= 1
    chain[length, 0], chain[length, 1] = y, x
    return length + 1
