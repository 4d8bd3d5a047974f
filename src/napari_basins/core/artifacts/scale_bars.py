"""The geometry of a burnt-in scale bar: an isolated, solid rectangle with sharp edges."""

from collections.abc import Iterator

import numpy as np
import scipy

from ..runtime.compilation import Array
from .matching import match_interval

type Box = tuple[slice, slice]

# All constants are checked by benchmarks/fit_classes.py, on clean images and on annotated ones.
MIN_BAR_LENGTH = 16  # pixels
EDGE_WIDTH = 3  # pixels
MIN_SHARPNESS = 0.6  # fraction of the step across `EDGE_WIDTH` that its first pixel takes
_MIN_RELATIVE_LENGTH = 0.025  # of the plane's side
_MIN_INEXACT_SHAPE = 2, 40  # pixels; compressed bars any smaller occur in photographs by chance
_MIN_LINE_LENGTH = 40  # pixels, for a bar that is one pixel thick
_MAX_CANDIDATE_COUNT = 4  # straight edges of each orientation
_MIN_ASPECT = 3.5  # length over thickness
_MIN_ROW_FILL = 0.9  # of each row of a bar has its value
_SIDE_QUANTILE = 0.3  # of the pixels beside a bar may be ticks, or specimen of its value
_MIN_COMPONENT_SHARE = 0.5  # the rest of a bar's connected component is ticks or specimen
_MIN_CONTRAST = 2.0  # tolerances, between a bar and the rows beside it
_MIN_RELATIVE_CONTRAST = 0.05  # the same, as a fraction of the range around the bar
_MIN_BACKING_FILL = 0.75  # of the ring around a bar, and of the perimeter of its backing box
_MAX_BACKING_FRACTION = 0.12  # of a plane


def find_scale_bar(planes: Array, channel: int, is_drawn: Array, tolerance: float) -> Box | None:
    """Return the box of a horizontal or vertical bar in (C, Y, X) `planes`.

    `is_drawn` marks the pixels that are within `tolerance` of an extreme value of `channel`.
    """
    for is_vertical in (False, True):
        values, mask = (planes.mT, is_drawn.T) if is_vertical else (planes, is_drawn)
        for row, column in _iterate_top_edges(is_drawn, is_vertical):
            box = _complete_bar(mask, row, column)
            if (
                box
                and _is_solid(values[:, *box], tolerance)
                and _has_sharp_sides(values[channel], box, tolerance)
                and _is_isolated(mask, box)
            ):
                return (box[1], box[0]) if is_vertical else box
    return None


def find_backing_box(plane: Array, bar: Box, tolerance: float) -> Box | None:
    """Return the box of the uniform rectangle on which `bar` and its caption are drawn, if any."""
    ring = _get_perimeter(plane[expand_box(bar, 2)]).astype(np.float64)
    color = float(np.median(ring))
    if (abs(ring - color) <= tolerance).mean() < _MIN_BACKING_FILL:
        return None
    labels, _ = scipy.ndimage.label(match_interval(plane, color, tolerance))
    label = np.bincount(_get_perimeter(labels[expand_box(bar, 2)]))[1:].argmax() + 1
    is_backing = labels == label
    # Medians ignore the specimen's pixels of the same value that touch the rectangle.
    rows, columns = (
        np.flatnonzero(counts > np.median(counts[counts > 0]) / 4)
        for counts in (is_backing.sum(axis=1), is_backing.sum(axis=0))
    )
    box = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    is_small = is_backing[box].size <= _MAX_BACKING_FRACTION * plane.size
    return box if is_small and _get_perimeter(is_backing[box]).mean() >= _MIN_BACKING_FILL else None


def expand_box(box: Box, margin: int) -> Box:
    """Return `box` with `margin` more pixels on each side. Its stops may exceed the plane."""
    rows, columns = (slice(max(side.start - margin, 0), side.stop + margin) for side in box)
    return rows, columns


def _get_min_length(side: int) -> int:
    return max(MIN_BAR_LENGTH, int(_MIN_RELATIVE_LENGTH * side))


def _get_perimeter(pixels: Array) -> Array:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _iterate_top_edges(is_drawn: Array, is_vertical: bool) -> Iterator[tuple[int, int]]:
    """Yield the first row and column of the longest straight edges; transposed if `is_vertical`."""
    height, width = is_drawn.shape
    stride = 1 if is_vertical else width
    indices = np.flatnonzero(is_drawn.ravel()[stride:] > is_drawn.ravel()[:-stride]) + stride
    if is_vertical:
        indices = np.sort(indices % width * height + indices // width)
        width = height
    span = _get_min_length(width) // 2
    if not (indices[span:] - indices[:-span] == span).any():
        return
    starts = np.flatnonzero(np.diff(indices, prepend=-2) > 1)
    lengths = np.diff(starts, append=len(indices))
    candidates = np.flatnonzero(lengths > span)
    for index in candidates[np.argsort(-lengths[candidates], kind="stable")[:_MAX_CANDIDATE_COUNT]]:
        row, column = divmod(int(indices[starts[index]]), width)
        yield row, column


def _complete_bar(is_drawn: Array, row: int, column: int) -> Box | None:
    """Return the rectangle below a pixel of its top edge, if it is as long and thin as a bar."""
    gaps = np.flatnonzero(~is_drawn[row])
    index = gaps.searchsorted(column)
    if not 0 < index < len(gaps):
        return None
    columns = slice(int(gaps[index - 1]) + 1, int(gaps[index]))
    length = columns.stop - columns.start
    if length < _get_min_length(is_drawn.shape[1]):
        return None
    fills = is_drawn[row : row + int(length / _MIN_ASPECT) + 1, columns].mean(axis=1)
    thickness = int((fills < _MIN_ROW_FILL).argmax())
    return (slice(row, row + thickness), columns) if thickness else None


def _is_solid(pixels: Array, tolerance: float) -> bool:
    """Return whether (C, thickness, length) `pixels` have one color, on enough of an area."""
    _, thickness, length = pixels.shape
    if thickness == 1 and length < _MIN_LINE_LENGTH:
        return False
    pixels = pixels.astype(np.float64)
    deviations = abs(pixels - np.median(pixels, axis=(1, 2), keepdims=True)).max(axis=0)
    if (deviations == 0).mean() >= _MIN_ROW_FILL:
        return True
    is_large = np.greater_equal(deviations.shape, _MIN_INEXACT_SHAPE).all()
    return bool(is_large and (deviations <= tolerance).mean() >= _MIN_ROW_FILL)


def _has_sharp_sides(plane: Array, box: Box, tolerance: float) -> bool:
    """Compare the rows that touch the long sides of `box` with the rows behind them."""
    rows, columns = box
    if rows.start == 0:
        return False
    value = float(np.median(plane[box]))
    surroundings = plane[expand_box(box, columns.stop - columns.start)]
    local_range = float(surroundings.max()) - float(surroundings.min())
    min_contrast = max(_MIN_CONTRAST * tolerance, _MIN_RELATIVE_CONTRAST * local_range)
    for inner_row, step in ((rows.start - 1, -1), (rows.stop, 1)):
        outer_row = min(max(inner_row + step * (EDGE_WIDTH - 1), 0), len(plane) - 1)
        steps = abs(plane[[inner_row, outer_row], columns].astype(np.float64) - value)
        inner_step, outer_step = np.median(steps, axis=1)
        has_contrast = np.quantile(steps[0], _SIDE_QUANTILE) > min_contrast
        if not (has_contrast and inner_step >= MIN_SHARPNESS * outer_step):
            return False
    return True


def _is_isolated(is_drawn: Array, box: Box) -> bool:
    """Return whether `box` is no part of a larger shape, such as a grid of walls."""
    rows, columns = box
    window = expand_box(box, columns.stop - columns.start)
    labels, _ = scipy.ndimage.label(is_drawn[window])
    label = labels[rows.start - window[0].start, columns.start - window[1].start]
    return bool(is_drawn[box].size >= _MIN_COMPONENT_SHARE * np.count_nonzero(labels == label))
