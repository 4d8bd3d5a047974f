"""Geodesic growth of labeled regions: each pixel joins the region that reaches it most cheaply."""

import itertools

import numpy as np

from ..regions.geometry import RegionGeometry
from ..runtime.compilation import Array, kernel
from ..runtime.parallel import map_slabs
from ..runtime.progress import check_cancelled

_MAX_SWEEP_COUNT = 12  # a path needs another sweep only where it turns back
_LABELS_PER_TASK = 128


def grow_regions(
    seeds: Array, costs: Array, spacing: Array, max_cost: float = np.inf
) -> tuple[Array, Array]:
    """Return the grown (Z, Y, X) int32 labels, and the float32 cost of the path to each pixel.

    `costs` is float32, for a unit of length; infinity is a barrier. Paths end at `max_cost`.
    """
    labels = seeds.copy()
    totals = np.where(seeds > 0, np.float32(0), np.float32(max_cost))
    steps = np.array(list(itertools.product((-1, 0, 1), repeat=3))[:13])  # the causal neighbors
    steps = steps[(np.abs(steps) < seeds.shape).all(axis=1)]
    lengths = np.linalg.norm(steps * spacing, axis=1).astype(np.float32)
    for sweep in range(_MAX_SWEEP_COUNT):
        check_cancelled()
        direction = 1 - 2 * (sweep % 2)
        if not _sweep(labels, totals, costs, steps * direction, lengths, direction) and sweep:
            break
    return labels, totals


def keep_largest_components(labels: Array) -> Array:
    """Reduce each of the (Z, Y, X) int32 `labels` to its largest face-connected piece, in place.

    Only the labels' bounding boxes are visited.
    """
    geometry = RegionGeometry.from_labels(labels)

    def clean_labels(start: int, stop: int) -> None:
        # A pixel is pushed at most once from each of its 4 neighboring rows.
        stack = np.empty((1 + 4 * geometry.sizes[1 + start : 1 + stop].max(), 3), np.int32)
        _erase_small_pieces(labels, geometry.starts, geometry.stops, 1 + start, 1 + stop, stack)

    map_slabs(clean_labels, len(geometry.sizes) - 1, _LABELS_PER_TASK)
    return labels


def read_component_labels(components: Array, labels: Array) -> Array:
    """Return the int32 LUT from `components`, each of which lies in one label, to `labels`."""
    lut = np.zeros(components.max() + 1, np.int32)
    _scatter_labels(components.ravel(), labels.ravel(), lut)
    return lut


@kernel
def _erase_small_pieces(
    labels: Array, starts: Array, stops: Array, first_label: int, stop_label: int, stack: Array
) -> None:
    """Flood each piece, marking it by negation; then restore the largest and erase the others."""
    for label in range(first_label, stop_label):
        start, stop = starts[label], stops[label]
        best_size = 0
        best_seed = (0, 0, 0)
        for z in range(start[0], stop[0]):
            for y in range(start[1], stop[1]):
                for x in range(start[2], stop[2]):
                    if labels[z, y, x] != label:
                        continue
                    size = _flood(labels, (z, y, x), -label, stack)
                    if best_size:
                        smaller_seed = best_seed if size > best_size else (z, y, x)
                        _flood(labels, smaller_seed, np.int64(0), stack)
                    if size > best_size:
                        best_size = size
                        best_seed = (z, y, x)
        for z in range(start[0], stop[0]):
            for y in range(start[1], stop[1]):
                for x in range(start[2], stop[2]):
                    if labels[z, y, x] == -label:
                        labels[z, y, x] = label


@kernel
def _flood(labels: Array, seed: tuple[int, int, int], value: int | np.int64, stack: Array) -> int:
    """Fill the piece at `seed` with `value` by scan lines (Smith, 1979), and return its size."""
    depth, height, width = labels.shape
    old_value = labels[seed]
    stack[0, 0], stack[0, 1], stack[0, 2] = seed
    stack_size = 1
    size = 0
    while stack_size:
        stack_size -= 1
        z, y, left = stack[stack_size, 0], stack[stack_size, 1], stack[stack_size, 2]
        row = labels[z, y]
        if row[left] != old_value:
            continue
        while left and row[left - 1] == old_value:
            left -= 1
        right = left
        while right < width and row[right] == old_value:
            row[right] = value
            right += 1
        size += right - left
        for other_z, other_y in ((z - 1, y + 0), (z + 1, y + 0), (z + 0, y - 1), (z + 0, y + 1)):
            if not (0 <= other_z < depth and 0 <= other_y < height):
                continue
            other = labels[other_z, other_y]
            for x in range(left, right):
                if other[x] == old_value and (x == left or other[x - 1] != old_value):
                    stack[stack_size, 0], stack[stack_size, 1] = other_z, other_y
                    stack[stack_size, 2] = x
                    stack_size += 1
    return size


@kernel
def _scatter_labels(components: Array, labels: Array, lut: Array) -> None:
    for pixel in range(len(components)):
        if labels[pixel] and components[pixel]:
            lut[components[pixel]] = labels[pixel]


@kernel
def _sweep(
    labels: Array, totals: Array, costs: Array, steps: Array, lengths: Array, direction: int
) -> bool:
    """Run one raster scan of Toivanen's (1996) distance transform; return whether it changed."""
    depth, height, width = labels.shape
    is_changed = False
    for row in range(depth * height):
        z, y = divmod(row if direction > 0 else depth * height - 1 - row, height)
        # The step within the row comes last, so that it passes on what the others found.
        for step in range(len(steps)):
            other_z, other_y, shift = z + steps[step, 0], y + steps[step, 1], steps[step, 2]
            if not (0 <= other_z < depth and 0 <= other_y < height):
                continue
            for column in range(max(-shift, 0), width - max(shift, 0)):
                x = column if direction > 0 else width - 1 - shift - column
                total = totals[other_z, other_y, x + shift] + lengths[step] * costs[z, y, x]
                if total < totals[z, y, x]:
                    totals[z, y, x] = total
                    labels[z, y, x] = labels[other_z, other_y, x + shift]
                    is_changed = True
    return is_changed
