"""Burnt-in scale bars and captions.

They are drawn in an extreme value, as saturated objects are too. But they did not pass through the
optics, so their edges are sharp, and a scale bar is a solid rectangle.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy

from ..image.multichannel import MultichannelImage
from ..image.sampling import sample_pixels
from ..runtime.compilation import Array
from .matching import match_interval
from .morphology import dilate_mask
from .scale_bars import (
    EDGE_WIDTH,
    MIN_BAR_LENGTH,
    MIN_SHARPNESS,
    Box,
    expand_box,
    find_backing_box,
    find_scale_bar,
)

# All constants are checked by benchmarks/fit_classes.py, on clean images and on annotated ones.
_MIN_PLANE_SIDE = 64  # pixels
_MAX_CHANNEL_COUNT = 4  # an export for display has no more
_MAX_OVERLAY_FRACTION = 0.12  # of a plane
_RINGING_TOLERANCE = 0.1003  # of a plane's range; not round, so that no integer lies on the limit
_MIN_GLYPH_SIZE = 2  # pixels
_FRINGE_WIDTH = 8  # pixels around a glyph in which antialiased strokes do not reach its value
_CAPTION_DISTANCE = 0.1  # of the frame's longer side, from the bar
_BLOCKS_PER_AXIS = 8
_MAX_BLOCK_FRACTION = 0.3  # of the blocks hold captions
_TAIL_FRACTION = 0.001  # of the specimen's pixels lie beyond its limit
_MAX_FLAT_FRACTION = 0.9  # of the pixels equal their neighbor; a synthetic phantom has more


@dataclass(frozen=True)
class Overlay:
    """A scale bar and its captions, as the channel with index `channel` shows them.

    Attributes
    ----------
    value, tolerance : float
        Their pixels are within `tolerance` of `value`. Lossy compression makes it positive.
    box : (top, bottom, left, right)
        The frame indices, all inclusive, of the bar or of the rectangle behind it.
    specimen_limit : float or None
        The specimen's value that is nearest to `value`. None if the specimen has `value` too;
        then only shapes near `box` are captions.
    """

    channel: int
    value: float
    tolerance: float
    box: tuple[int, int, int, int]
    specimen_limit: float | None = None


def detect_overlay(image: MultichannelImage) -> Overlay | None:
    """Return the overlay of the central plane of `image`, if that plane has a scale bar."""
    if min(image.grid_shape[1:]) < _MIN_PLANE_SIDE or image.channel_count > _MAX_CHANNEL_COUNT:
        return None
    plane_index = image.grid_shape[0] // 2
    mask = None if image.mask is None else image.mask[plane_index]
    max_pixel_count = _MAX_OVERLAY_FRACTION * image.values[0, 0].size
    for channel, plane in enumerate(map(np.ascontiguousarray, image.values[:, plane_index])):
        for value, tolerance in _iterate_extremes(plane, mask):
            is_drawn = _match_pixels(plane, mask, value, tolerance)
            if not MIN_BAR_LENGTH <= np.count_nonzero(is_drawn) <= max_pixel_count:
                continue
            bar = find_scale_bar(image.values[:, plane_index], channel, is_drawn, tolerance)
            if bar and not _is_flat(plane, mask):
                return _describe_overlay(image, channel, plane_index, bar, value, tolerance)
    return None


def find_overlay_pixels(image: MultichannelImage, overlay: Overlay) -> Array:
    """Return the (Z, Y, X) bool array of the overlay, with its antialiased edge."""
    caption_distance = _CAPTION_DISTANCE * max(image.get_placement().frame_shape[1:])
    is_in_box = _select_box(image, overlay.box, 1)
    is_near_box = _select_box(image, overlay.box, caption_distance)
    is_overlay = np.zeros(image.grid_shape, bool)
    for plane_index, plane in enumerate(image.values[overlay.channel]):
        mask = None if image.mask is None else image.mask[plane_index]
        is_drawn = _match_pixels(plane, mask, overlay.value, overlay.tolerance)
        if overlay.specimen_limit is None:
            is_glyph = _find_glyphs(plane, is_drawn & is_near_box, mask, overlay.value)
        else:
            is_glyph = _find_glyphs(plane, is_drawn, mask, overlay.value)
            distance = abs(overlay.value - overlay.specimen_limit)
            is_fringe = _match_pixels(plane, mask, overlay.value, distance)
            is_glyph |= is_fringe & dilate_mask(is_glyph, _FRINGE_WIDTH)
        is_overlay[plane_index] = dilate_mask(is_glyph, 1)
        if is_drawn[is_in_box].any():
            is_overlay[plane_index] |= is_in_box
    return is_overlay


def _iterate_extremes(plane: Array, mask: Array | None) -> Iterator[tuple[float, float]]:
    """Yield the maximum and the minimum, first with a tolerance and then without one."""
    pixels = plane if mask is None else plane[mask]
    if pixels.size:
        extremes = float(pixels.max()), float(pixels.min())
        for tolerance in (_RINGING_TOLERANCE * (extremes[0] - extremes[1]), 0.0):
            yield from ((value, tolerance) for value in extremes)


def _match_pixels(plane: Array, mask: Array | None, value: float, tolerance: float) -> Array:
    is_match = match_interval(plane, value, tolerance)
    return is_match if mask is None else is_match & mask


def _is_flat(plane: Array, mask: Array | None) -> bool:
    is_pair = True if mask is None else mask[1:] & mask[:-1]
    return bool((plane[1:] == plane[:-1]).mean(where=is_pair) > _MAX_FLAT_FRACTION)


def _describe_overlay(
    image: MultichannelImage,
    channel: int,
    plane_index: int,
    bar: Box,
    value: float,
    tolerance: float,
) -> Overlay:
    """Measure what belongs to a `bar`: the rectangle behind it, and the specimen's limit."""
    plane = image.values[channel, plane_index]
    mask = None if image.mask is None else image.mask[plane_index]
    ringing = float(np.abs(plane[bar].astype(np.float64) - value).max())
    tolerance = tolerance if ringing else 0.0
    rows, columns = find_backing_box(plane, bar, tolerance) or bar
    _, row_indices, column_indices = image.get_placement().indices
    top, bottom = map(int, row_indices[rows][[0, -1]])
    left, right = map(int, column_indices[columns][[0, -1]])
    overlay = Overlay(channel, value, tolerance, (top, bottom, left, right))

    is_glyph = _find_glyphs(plane, _match_pixels(plane, mask, value, tolerance), mask, value)
    is_specimen = ~dilate_mask(is_glyph | _select_box(image, overlay.box, 0), _FRINGE_WIDTH)
    if mask is not None:
        is_specimen &= mask
    if not is_specimen.any() or _is_widespread(is_glyph):
        return overlay
    pixels = sample_pixels(plane[np.newaxis, np.newaxis], is_specimen[np.newaxis])
    low, high = np.quantile(pixels.astype(np.float64), [_TAIL_FRACTION, 1 - _TAIL_FRACTION])
    margin = _RINGING_TOLERANCE * (high - low)
    if low - margin <= value <= high + margin:
        return overlay
    return replace(overlay, specimen_limit=float(np.clip(value, low - margin, high + margin)))


def _is_widespread(is_glyph: Array) -> bool:
    """Return whether shapes occur all over a plane, as saturated objects do and captions do not."""
    blocks = np.argwhere(is_glyph) * _BLOCKS_PER_AXIS // is_glyph.shape
    return len(np.unique(blocks, axis=0)) > _MAX_BLOCK_FRACTION * _BLOCKS_PER_AXIS**2


def _select_box(image: MultichannelImage, box: tuple[int, int, int, int], margin: float) -> Array:
    """Return the (Y, X) bool array of the pixels within `margin` pixels of a box of the frame."""
    top, bottom, left, right = box
    _, rows, columns = image.get_placement().indices
    is_row = (rows >= top - margin) & (rows <= bottom + margin)
    return is_row[:, np.newaxis] & (columns >= left - margin) & (columns <= right + margin)


def _find_glyphs(plane: Array, is_drawn: Array, mask: Array | None, value: float) -> Array:
    """Return the connected components of `is_drawn` that have sharp edges."""
    labels, label_count = scipy.ndimage.label(is_drawn, np.ones((3, 3)))
    is_glyph = np.bincount(labels[is_drawn], minlength=label_count + 1) >= _MIN_GLYPH_SIZE
    boxes = scipy.ndimage.find_objects(labels)
    for label in np.flatnonzero(is_glyph):
        box = expand_box(boxes[label - 1], EDGE_WIDTH)
        is_background = ~is_drawn[box] if mask is None else ~is_drawn[box] & mask[box]
        is_glyph[label] = _is_sharp(plane[box], labels[box] == label, is_background, value)
    return is_glyph[labels]


def _is_sharp(pixels: Array, is_shape: Array, is_background: Array, value: float) -> bool:
    """Compare the pixels that touch a shape with those behind them."""
    is_inner = dilate_mask(is_shape, 1) & is_background
    is_outer = dilate_mask(is_shape, EDGE_WIDTH) & is_background & ~is_inner
    if not (is_inner.any() and is_outer.any()):
        return False
    inner_step, outer_step = (
        abs(value - pixels[layer].mean(dtype=np.float64)) for layer in (is_inner, is_outer)
    )
    return bool(inner_step >= MIN_SHARPNESS * outer_step)
