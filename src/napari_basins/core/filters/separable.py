"""Separable filters and derivatives of (C, Z, Y, X) float32 values, with replicated borders."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ..runtime.compilation import Array, kernel, vector_kernel
from ..runtime.parallel import SLAB_PIXELS, map_slabs

_GAUSSIAN_TRUNCATION = 4  # sigmas, as in SciPy
_TAPS_PER_PASS = 8  # the kernel combines this many rows for each write of the output row
_MAX_DIRECT_RADIUS = 11  # pixels; a wider box is filtered in two stages of fewer taps

# How taps combine. For the extrema, the value is the sign by which they become a minimum.
_SUM, _MINIMUM, _MAXIMUM = 0, 1, -1


class _Taps(NamedTuple):
    """A 1D filter. Its length is a multiple of `_TAPS_PER_PASS`, or 0 for the identity."""

    shifts: Array  # int64, in pixels
    weights: Array  # float32: factors of a sum, or penalties of an extremum

    @classmethod
    def from_weights(cls, weights: Array, mode: int, stride: int = 1) -> Self:
        shifts = (np.arange(len(weights)) - len(weights) // 2) * stride
        padding = np.zeros(-len(weights) % _TAPS_PER_PASS, np.int64)  # repeats the central pixel
        neutral_weight = 0 if mode == _SUM else np.inf
        padded_weights = np.concatenate([weights, padding + neutral_weight], dtype=np.float32)
        return cls(np.concatenate([shifts, padding]), padded_weights)


_IDENTITY = _Taps(np.zeros(0, np.int64), np.zeros(0, np.float32))


def filter_gaussian(values: Array, sigmas: Array) -> Array:
    """Return `values` blurred by a Gaussian with `sigmas`, in pixels, along Z, Y and X."""
    filters = [_IDENTITY] * 3
    for axis, sigma in enumerate(sigmas):
        radius = int(_GAUSSIAN_TRUNCATION * sigma + 0.5)
        if radius and values.shape[axis + 1] > 1:
            weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
            filters[axis] = _Taps.from_weights(weights / weights.sum(), _SUM)
    return _apply_filters(values, filters, _SUM)


def correlate(values: Array, weights: Array, axis: int) -> Array:
    """Return the correlation with an odd number of `weights` along Z, Y or X (0, 1 or 2)."""
    filters = [_IDENTITY] * 3
    filters[axis] = _Taps.from_weights(weights, _SUM)
    return _apply_filters(values, filters, _SUM)


def erode(values: Array, radii: Array, curvatures: Array | None = None) -> Array:
    """Return the minimum over a box with `radii`, in pixels, along Z, Y and X.

    With `curvatures`, a paraboloid is added first. The squared spacing as `curvatures` gives a
    squared Euclidean distance transform that is exact up to `radii`.
    """
    return _filter_extremum(values, radii, curvatures, _MINIMUM)


def dilate(values: Array, radii: Array) -> Array:
    """Return the maximum over a box with `radii`, in pixels, along Z, Y and X."""
    return _filter_extremum(values, radii, None, _MAXIMUM)


def compute_derivatives(values: Array, spacing: Array, start_row: int, stop_row: int) -> Array:
    """Return the (axes, C, rows, X) central differences of some rows; 2D has no Z axis."""
    channel_count, depth, _, width = values.shape
    shape = (3 if depth > 1 else 2, channel_count, stop_row - start_row, width)
    output = np.empty(shape, np.float32)
    _compute_central_differences(values, (0.5 / spacing).astype(np.float32), start_row, output)
    return output


def _filter_extremum(values: Array, radii: Array, curvatures: Array | None, mode: int) -> Array:
    dense_filters = [_IDENTITY] * 3
    strided_filters = [_IDENTITY] * 3
    for axis in range(3):
        radius = min(round(radii[axis]), values.shape[axis + 1] - 1)
        if curvatures is None and radius > _MAX_DIRECT_RADIUS:
            # The extremum of dense extrema, whose windows leave no gap at this stride.
            dense_radius = int(np.sqrt(radius / 2))
            stride = 2 * dense_radius + 1
            step_count = (radius - dense_radius) // stride
            strided_filters[axis] = _Taps.from_weights(np.zeros(2 * step_count + 1), mode, stride)
            radius -= step_count * stride
        if radius:
            curvature = 0 if curvatures is None else curvatures[axis]
            penalties = curvature * np.arange(-radius, radius + 1) ** 2
            dense_filters[axis] = _Taps.from_weights(penalties, mode)
    output = _apply_filters(values, dense_filters, mode)
    if any(taps is not _IDENTITY for taps in strided_filters):
        return _apply_filters(output, strided_filters, mode)
    return output


def _apply_filters(values: Array, filters: Sequence[_Taps], mode: int) -> Array:
    """Apply one filter along each of Z, Y and X, without a temporary of the image's size."""
    channel_count, depth, height, width = values.shape
    z_taps, y_taps, x_taps = filters
    source = np.ascontiguousarray(values).reshape(-1)
    output = np.empty(values.shape, np.float32)
    x_radius = int(np.abs(x_taps.shifts).max(initial=0))

    def filter_rows(start: int, stop: int) -> None:
        padded_row = np.empty(width + 2 * x_radius, np.float32)
        _filter_rows(
            source, height, *y_taps, *x_taps, mode, start, stop, padded_row,
            np.empty_like(y_taps.shifts), output.reshape(-1, width),
        )  # fmt: skip

    map_slabs(filter_rows, channel_count * depth * height, SLAB_PIXELS // width)
    if z_taps is _IDENTITY:
        return output

    def filter_columns(start: int, stop: int) -> None:
        # A copy of these columns stays in the cache, and is a 2D image whose Y axis is Z.
        for planes in output.reshape(channel_count, depth, -1):
            block = planes[:, start:stop].copy()
            filtered = np.empty_like(block)
            _filter_rows(
                block.reshape(-1), depth, *z_taps, *_IDENTITY, mode, 0, depth,
                np.empty(0, np.float32), np.empty_like(z_taps.shifts), filtered,
            )  # fmt: skip
            planes[:, start:stop] = filtered

    map_slabs(filter_columns, height * width, max(SLAB_PIXELS // depth // 64, 4) * 64)
    return output


@kernel
def _filter_rows(
    source: Array,
    height: int,
    y_shifts: Array,
    y_weights: Array,
    x_shifts: Array,
    x_weights: Array,
    mode: int,
    start: int,
    stop: int,
    padded_row: Array,
    offsets: Array,
    output: Array,
) -> None:
    """Filter some rows of a flat stack of planes along Y, then along X."""
    width = output.shape[1]
    x_radius = (len(padded_row) - width) // 2
    for row in range(start, stop):
        y = row % height
        target = padded_row[x_radius : x_radius + width] if len(x_shifts) else output[row]
        for tap in range(len(y_shifts)):
            offsets[tap] = (min(max(y + y_shifts[tap], 0), height - 1) - y) * width
        _combine_taps(source, row * width, offsets, y_weights, mode, target)
        if len(x_shifts):
            for x in range(x_radius):
                padded_row[x] = target[0]
                padded_row[x_radius + width + x] = target[width - 1]
            _combine_taps(padded_row, x_radius, x_shifts, x_weights, mode, output[row])


@kernel
def _combine_taps(
    source: Array, start: int, offsets: Array, weights: Array, mode: int, target: Array
) -> None:
    """Combine the spans of `source` that begin at ``start + offsets``; without any, copy one."""
    sign = np.float32(mode)
    if len(offsets):
        target[:] = 0 if mode == _SUM else sign * np.inf
    else:
        for x in range(len(target)):
            target[x] = source[np.uint64(start + x)]
    for tap in range(0, len(offsets), _TAPS_PER_PASS):
        # Tuples are held in registers, and the loops over them are unrolled.
        o = offsets[tap:]
        w = weights[tap:]
        pass_offsets = (o[0], o[1], o[2], o[3], o[4], o[5], o[6], o[7])
        pass_weights = (w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7])
        if mode == _SUM:
            for x in range(len(target)):
                total = target[x]
                for i in range(_TAPS_PER_PASS):
                    total += pass_weights[i] * source[np.uint64(start + pass_offsets[i] + x)]
                target[x] = total
        else:
            for x in range(len(target)):
                minimum = sign * target[x]
                for i in range(_TAPS_PER_PASS):
                    value = sign * source[np.uint64(start + pass_offsets[i] + x)] + pass_weights[i]
                    minimum = value if value < minimum else minimum
                target[x] = sign * minimum


@vector_kernel
def _compute_central_differences(
    values: Array, scales: Array, start_row: int, output: Array
) -> None:
    channel_count, depth, height, width = values.shape
    for channel in range(channel_count):
        for row in range(output.shape[2]):
            z, y = divmod(start_row + row, height)
            for axis in range(3 - len(output), 2):
                dz = 1 - axis
                dy = axis
                following = values[channel, min(z + dz, depth - 1), min(y + dy, height - 1)]
                preceding = values[channel, max(z - dz, 0), max(y - dy, 0)]
                target = output[axis - 3, channel, row]
                scale = scales[axis]
                for x in range(width):
                    target[x] = (following[x] - preceding[x]) * scale
            line = values[channel, z, y]
            target = output[-1, channel, row]
            scale = scales[2]
            for x in range(width - 2):
                target[x + 1] = (line[x + 2] - line[x]) * scale
            target[0] = (line[min(1, width - 1)] - line[0]) * scale
            target[-1] = (line[-1] - line[max(width - 2, 0)]) * scale
