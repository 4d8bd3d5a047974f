"""Constant padding around the field of view, as registration, rotation and stitching leave it.

A constant region alone is no evidence: a skull-stripped scan, a clipped background and a synthetic
phantom have one too. Padding surrounds noisy pixels, and its outline is the instrument's, not the
specimen's: straight or circular.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import scipy

from ..image.multichannel import MultichannelImage
from ..runtime.compilation import Array
from .matching import match_color
from .morphology import dilate_mask

# All constants are checked by benchmarks/fit_classes.py, on clean images and on padded ones.
_SECTION_SIDE = 256  # pixels; a larger section is subsampled
_MIN_SECTION_SIDE = 24  # pixels
_MIN_BORDER_RUN = 20  # section pixels of one value along the border
_MAX_CANDIDATE_COUNT = 2
_MAX_CROSSING_COUNT = 6  # of the outline by a column, on average
_MIN_HOLE_SIZE = 64**2  # pixels; a constant region off the border, such as a missing tile
_MIN_BORDER_CONTACT = 16  # pixels of a constant region that lie on the border
_MAX_REGION_DEPTH = 16  # planes; in a volume, the two sizes above grow by up to this factor
_MIN_PADDING_SIZE = 0.95  # rows of a section
_MAX_CAPTION_SIZE = 128**2  # pixels
_MAX_CAPTION_FRACTION = 0.05  # of the field of view
_MAX_CLIPPED_FRACTION = 0.05  # of the field has the value; more is a clipped background
_MIN_STEP = 0.1  # from the padding to the field, as a fraction of their mean difference
_MIN_GAP = 0.02  # the same fraction; a smaller step suffices if the field stays so far away
_GAP_QUANTILE = 0.01  # of the field's pixels may come nearer
_RINGING_WIDTH = 18  # pixels: a JPEG macroblock and the interpolation of its chroma
_RINGING_TOLERANCE = 0.2  # of the mean difference between the padding and the field
_MIN_RINGING_FRACTION = 0.3  # of the pixels beside the padding are within that tolerance
_MAX_RESIDUAL_FRACTION = 0.1  # of the pixels beyond the ringing are
_MAX_WALL_RADIUS = 3  # section pixels
_MIN_FIELD_FRACTION = 0.05  # of a section
_MAX_FLAT_FRACTION = 0.8  # of the field's pixels may equal their neighbor
_OUTLINE_SIGMA = 2.0  # section pixels
_DIRECTION_COUNT = 3  # of a polygon's sides, modulo 180 degrees
_DIRECTION_WINDOW = 11  # degrees
_MIN_STRAIGHT_FRACTION = 0.7  # of the outline; a circle has 0.2
_MAX_CIRCLE_RESIDUAL = 0.012  # radii
_MIN_CIRCLE_RADIUS = 0.4  # of the section's shorter side
_MAX_RIM_WIDTH = 2  # pixels
_MIN_RIM_BLEND = 0.1  # fraction of the padding value in an interpolated pixel


@dataclass(frozen=True)
class Padding:
    """The constant outside the field of view.

    Attributes
    ----------
    value : tuple of float
        One for each channel.
    rim_width : int
        The number of pixels inside the field of view that interpolation has blended with `value`.
    tolerance : float
        How far from `value` lossy compression has moved the padding near the field of view.
    """

    value: tuple[float, ...]
    rim_width: int = 0
    tolerance: float = 0.0


class _Section(NamedTuple):
    """A central section: its (C, rows, columns) values, its mask, and the seams of its tiles."""

    values: Array
    mask: Array
    seams: Array

    @property
    def steps(self) -> list[int]:
        """The strides that subsample it to about `_SECTION_SIDE` pixels."""
        step = -(-max(self.mask.shape) // _SECTION_SIDE)
        return [max(1, min(step, length // _MIN_SECTION_SIDE)) for length in self.mask.shape]

    def subsample(self) -> _Section:
        """Return the section at its `steps`."""
        coarse = np.s_[..., :: self.steps[0], :: self.steps[1]]
        return _Section(self.values[coarse], self.mask[coarse], self.seams[coarse])


def detect_padding(image: MultichannelImage, allow_circle: bool = True) -> Padding | None:
    """Return the padding that a central section of `image` shows and no other one contradicts."""
    sections = list(_iterate_sections(image))
    for section in sections:
        values = _list_border_values(*section.subsample()[:2])
        for padding in chain.from_iterable(_iterate_paddings(section, value) for value in values):
            if not _has_regular_outline(section, padding, allow_circle):
                continue
            # The side of a skull-stripped slab is straight too, but its other sections are not.
            others = (other for other in sections if other is not section)
            if all(_has_regular_outline(o, padding, allow_circle) is not False for o in others):
                return replace(padding, rim_width=_measure_rim_width(section, padding))
    return None


def find_padding_pixels(image: MultichannelImage, padding: Padding) -> Array:
    """Return the (Z, Y, X) bool array of the pixels in the mask of `image` that are padding."""
    values = image.values[:, 0] if image.grid_shape[0] == 1 else image.values
    mask = True if image.mask is None else image.mask.reshape(values.shape[1:])
    return _select_padding(values, mask, padding, _RINGING_WIDTH).reshape(image.grid_shape)


def _iterate_paddings(section: _Section, value: tuple[float, ...]) -> Iterator[Padding]:
    """Yield the padding of `value` with its ringing, then without; none if it is the specimen's."""
    values, mask, _ = section.subsample()
    is_equal = match_color(values, value) & mask
    if np.count_nonzero(is_equal) < _MIN_PADDING_SIZE * min(mask.shape):
        return
    is_padding = _select_regions(is_equal)
    if not _is_margin(is_padding) or not _is_noisy_field(values, mask & ~is_padding):
        return
    radius = -(-_RINGING_WIDTH // max(section.steps))
    is_covered = dilate_mask(is_padding, radius)
    is_first_layer = dilate_mask(is_padding, 1) & ~is_padding & mask
    is_last_layer = dilate_mask(is_covered, 2) & ~is_covered & mask
    if not (is_first_layer.any() and is_last_layer.any()):
        yield Padding(value)
        return
    if is_equal[mask & ~is_covered].mean() > _MAX_CLIPPED_FRACTION:
        return
    distances = np.abs(values - np.reshape(value, (-1, 1, 1))).max(axis=0)
    field_distances = distances[mask & ~is_covered]
    typical_distance = float(field_distances.mean())
    tolerance = _RINGING_TOLERANCE * typical_distance
    is_ringing = (distances[is_first_layer] <= tolerance).mean() > _MIN_RINGING_FRACTION
    if is_ringing and (distances[is_last_layer] <= tolerance).mean() < _MAX_RESIDUAL_FRACTION:
        # Compression flattens parts of a scene too, such as a sky in one corner.
        is_distinct = (field_distances <= tolerance).mean() < _MAX_RESIDUAL_FRACTION
        if not is_distinct or _count_corners(is_padding) < 2:
            return
        yield Padding(value, tolerance=tolerance)
    has_step = np.median(distances[is_first_layer]) >= _MIN_STEP * typical_distance
    has_gap = np.quantile(field_distances, _GAP_QUANTILE) >= _MIN_GAP * typical_distance
    if has_step or has_gap:
        yield Padding(value)


def _has_regular_outline(section: _Section, padding: Padding, allow_circle: bool) -> bool | None:
    """Return whether the outline of `padding` is straight or round; None if `section` has none."""
    values, mask, _ = section.subsample()
    steps = section.steps
    is_padding = _select_padding(values, mask, padding, -(-_RINGING_WIDTH // max(steps)))
    if np.diff(is_padding, axis=0).sum(axis=0).mean() > _MAX_CROSSING_COUNT:
        return False
    seams = dilate_mask(section.seams, [step // 2 for step in steps])[:: steps[0], :: steps[1]]
    points, angles = _trace_outline(is_padding, ~mask | seams)
    if len(angles) < _MIN_BORDER_RUN:
        return None
    return _is_polygon(angles) or (allow_circle and _is_circle(points * steps, section.mask.shape))


def _select_padding(values: Array, mask: Array | bool, padding: Padding, radius: int) -> Array:
    """Return the padding of (C, *space) `values`, with its ringing up to `radius` pixels away."""
    is_padding = _select_regions(match_color(values, padding.value) & mask)
    if padding.tolerance:
        is_similar = match_color(values, padding.value, padding.tolerance) & mask
        is_padding = _select_regions(dilate_mask(is_padding, radius) & is_similar)
    return _fill_captions(is_padding) & mask


def _iterate_sections(image: MultichannelImage) -> Iterator[_Section]:
    """Yield the central section across each axis, unless it is too narrow."""
    for normal_axis, length in enumerate(image.grid_shape):
        axes = [axis for axis in range(3) if axis != normal_axis]
        if min(image.grid_shape[axis] for axis in axes) < _MIN_SECTION_SIDE:
            continue
        index: tuple[slice | int, ...] = (*[slice(None)] * normal_axis, length // 2)
        values = image.values[:, *index]
        mask = np.ones(values.shape[1:], bool) if image.mask is None else image.mask[index]
        row_seams, column_seams = (image.get_placement().find_seams(axis) for axis in axes)
        yield _Section(values, mask, row_seams[:, np.newaxis] | column_seams)


def _list_border_values(values: Array, mask: Array) -> list[tuple[float, ...]]:
    """Return the pixel values with the longest constant runs along the border of a section."""
    sides = np.s_[..., 0, :], np.s_[..., :, -1], np.s_[..., -1, ::-1], np.s_[..., ::-1, 0]
    border = np.concatenate([values[side][:, mask[side]] for side in sides], axis=1)
    starts = np.flatnonzero(np.r_[True, (border[:, 1:] != border[:, :-1]).any(axis=0)])
    lengths = np.diff(starts, append=border.shape[1])
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths >= _MIN_BORDER_RUN)]
    run_values = (tuple(map(float, border[:, start])) for start in starts[order])
    return list(dict.fromkeys(run_values))[:_MAX_CANDIDATE_COUNT]


def _select_regions(is_equal: Array) -> Array:
    """Keep the connected components that are large, or that run along the border."""
    labels, label_count = scipy.ndimage.label(is_equal)
    depth = min(len(labels), _MAX_REGION_DEPTH) if labels.ndim == 3 else 1
    is_selected = _count_border_pixels(labels, label_count) >= _MIN_BORDER_CONTACT * depth
    is_selected[0] = False
    is_padding = is_selected[labels]
    if len(other_labels := labels[is_equal & ~is_padding]) >= _MIN_HOLE_SIZE * depth:
        sizes = np.bincount(other_labels, minlength=label_count + 1)
        is_padding = (is_selected | (sizes >= _MIN_HOLE_SIZE * depth))[labels]
    return is_padding


def _fill_captions(is_padding: Array) -> Array:
    """Add the small islands inside a plane's padding, such as the text of an information strip."""
    if is_padding.ndim == 3:
        return is_padding
    labels, label_count = scipy.ndimage.label(~is_padding)
    if label_count < 2:
        return is_padding
    sizes = np.bincount(labels.ravel())
    is_caption = sizes < min(_MAX_CAPTION_SIZE, _MAX_CAPTION_FRACTION * sizes[1:].max())
    is_caption &= _count_border_pixels(labels, label_count) == 0
    return is_padding | is_caption[labels]


def _count_border_pixels(labels: Array, label_count: int) -> Array:
    axes = [axis for axis, length in enumerate(labels.shape) if length > 1] or [0]
    sides = [labels.take([0, -1], axis).ravel() for axis in axes]
    return np.bincount(np.concatenate(sides), minlength=label_count + 1)


def _count_corners(is_padding: Array) -> int:
    return int(is_padding[[0, 0, -1, -1], [0, -1, 0, -1]].sum())


def _is_margin(is_padding: Array) -> bool:
    """Return whether a region holds two corners of its section, or is too thick to be a wall."""
    if _count_corners(is_padding) >= 2:
        return True
    return bool(2 * (~dilate_mask(~is_padding, _MAX_WALL_RADIUS)).sum() > is_padding.sum())


def _is_noisy_field(values: Array, is_field: Array) -> bool:
    is_pair = is_field[1:, 1:] & is_field[:-1, :-1]
    if is_pair.mean() < _MIN_FIELD_FRACTION:
        return False
    neighbors = values[:, 1:, :-1], values[:, :-1, 1:]
    is_flat = ((values[:, 1:, 1:] == other).all(axis=0) for other in neighbors)
    return all(is_equal[is_pair].mean() <= _MAX_FLAT_FRACTION for is_equal in is_flat)


def _trace_outline(is_padding: Array, is_unknown: Array) -> tuple[Array, Array]:
    """Return the (n, 2) outline pixels away from `is_unknown`, and their normals in degrees."""
    is_outline = is_padding & dilate_mask(~is_padding, 1) & ~dilate_mask(is_unknown, 3)
    smoothed = scipy.ndimage.gaussian_filter(is_padding, _OUTLINE_SIGMA, output=np.float32)
    row_slopes, column_slopes = (slopes[is_outline] for slopes in np.gradient(smoothed))
    return np.argwhere(is_outline), np.degrees(np.arctan2(row_slopes, column_slopes))


def _is_polygon(angles: Array) -> bool:
    """Return whether a few narrow windows of directions hold most of an outline."""
    histogram = np.bincount(np.round(angles).astype(int) % 180, minlength=180)
    windows = (np.arange(180)[:, np.newaxis] + np.arange(_DIRECTION_WINDOW)) % 180
    for _ in range(_DIRECTION_COUNT):
        histogram[windows[histogram[windows].sum(axis=1).argmax()]] = 0
    return bool(1 - histogram.sum() / len(angles) >= _MIN_STRAIGHT_FRACTION)


def _is_circle(points: Array, shape: tuple[int, ...]) -> bool:
    """Fit a circle by Kåsa's method (1976); an aperture spans nearly the whole section."""
    design = np.column_stack([2 * points, np.ones(len(points))])
    center = np.linalg.lstsq(design, (points**2).sum(axis=1))[0][:2]
    radii = np.hypot(*(points - center).T)
    is_wide = _MIN_CIRCLE_RADIUS * min(shape) <= radii.mean() <= max(shape)
    return bool(is_wide and radii.std() <= _MAX_CIRCLE_RESIDUAL * radii.mean())


def _measure_rim_width(section: _Section, padding: Padding) -> int:
    """Count the pixel layers that are closer to the padding's value than those behind them."""
    values, mask, _ = section
    covered = _select_padding(values, mask, padding, _RINGING_WIDTH)
    distances = []
    for _ in range(_MAX_RIM_WIDTH + 1):
        dilated = dilate_mask(covered, 1)
        layer = values[:, dilated & ~covered & mask]
        distances.append(np.abs(layer.T - np.array(padding.value)).sum() / max(layer.size, 1))
        covered = dilated
    is_blended = np.array(distances[:-1]) < (1 - _MIN_RIM_BLEND) * distances[-1]
    return int(np.cumprod(is_blended).sum())
