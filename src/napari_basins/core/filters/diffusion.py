"""Curvature anisotropic diffusion (Whitaker and Xue, 2001), in the scheme of ITK's scalar filter.

Each channel is padded and flattened. A neighbor is then at a fixed offset, so the same vectorized
loops serve 2D and 3D.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..image.multichannel import MultichannelImage
from ..runtime.compilation import Array, compute_negative_exp, vector_kernel
from ..runtime.parallel import map_slabs
from ..runtime.progress import emit_warning

_SPAN_PIXELS = 4096  # processed at a time, so that the scratch rows stay in the cache
_DEFAULT_STEP_FRACTION = 0.96  # of the stable time step; in 2D it gives the paper's 0.12
_MIN_SQUARED_GRADIENT = np.float32(1e-10)  # ITK's regularization
_ZERO = np.float32(0)


@dataclass(frozen=True)
class DiffusionParameters:
    """The mean squared gradient before each iteration, which scales the conductance."""

    squared_gradients: tuple[float, ...]


class _Stencil(NamedTuple):
    """One entry for each active axis."""

    offsets: Array  # the flat offset of a step
    scales: Array  # float32: the inverse of the spacing


def compute_stable_time_step(image: MultichannelImage) -> float:
    """Return the largest time step at which diffusion is stable."""
    return image.min_spacing / 2 ** (len(image.active_axes) + 1)


def filter_curvature_diffusion(
    image: MultichannelImage,
    fitted: DiffusionParameters | None = None,
    conductance: float = 0.3,
    time_step: float | None = None,
    iterations: int = 5,
) -> tuple[Array, DiffusionParameters]:
    """Smooth along edges but not across them. All channels share the same edges."""
    max_time_step = compute_stable_time_step(image)
    time_step = _DEFAULT_STEP_FRACTION * max_time_step if time_step is None else time_step
    if not (conductance > 0 and time_step > 0 and iterations >= 0):
        raise ValueError(
            "conductance and time_step must be positive and iterations at least 0, "
            f"not {conductance}, {time_step} and {iterations}."
        )
    if time_step > max_time_step:
        emit_warning(f"time_step={time_step} is unstable here: the limit is {max_time_step:.4g}.")

    axes = image.active_axes
    pad_widths = [(int(axis in axes),) * 2 for axis in range(3)]
    mask = np.pad(np.ones(image.grid_shape, bool) if image.mask is None else image.mask, pad_widths)
    pixel_count = np.count_nonzero(mask)
    current = np.pad(image.values, [(0, 0), *pad_widths], "edge").reshape(image.channel_count, -1)
    updated = np.empty_like(current)
    stencil = _Stencil(
        offsets=np.array([math.prod(mask.shape[axis + 1 :]) for axis in axes]),
        scales=(1 / image.spacing[axes]).astype(np.float32),
    )
    margin = int(stencil.offsets.sum())  # flat pixels at each end that lack a neighbor
    length = mask.size - 2 * margin

    def sum_slab(start: int, stop: int) -> float:
        return _sum_squared_gradients(current, mask.ravel(), margin + start, margin + stop, stencil)

    def update_slab(decay: np.float32, step: np.float32, start: int, stop: int) -> None:
        scratch = np.empty((2, image.channel_count + 1, 2 * _SPAN_PIXELS), np.float32)
        _update_pixels(
            current, margin + start, margin + stop, stencil, decay, step, scratch, updated
        )

    squared_gradients = list(fitted.squared_gradients if fitted else ())
    for iteration in range(iterations):
        if iteration == len(squared_gradients):
            squared_gradients.append(float(sum(map_slabs(sum_slab, length)) / pixel_count))
        edge_scale = 2 * conductance**2 * squared_gradients[iteration]
        if edge_scale < np.finfo(np.float32).tiny:
            break
        map_slabs(partial(update_slab, np.float32(1 / edge_scale), np.float32(time_step)), length)
        current, updated = updated, current
        for axis in axes:
            layers = np.moveaxis(current.reshape(-1, *mask.shape), axis + 1, 0)
            layers[0] = layers[1]
            layers[-1] = layers[-2]

    interior = (slice(width, -width or None) for width, _ in pad_widths)
    output = updated.ravel()[: image.values.size].reshape(image.values.shape)  # reuses the buffer
    output[...] = current.reshape(-1, *mask.shape)[:, *interior]
    return output, DiffusionParameters(tuple(squared_gradients))


@vector_kernel
def _sum_squared_gradients(
    values: Array, mask: Array, start: int, stop: int, stencil: _Stencil
) -> float:
    total = 0.0
    for span_start in range(start, stop, _SPAN_PIXELS):
        span_mask = mask[span_start : min(span_start + _SPAN_PIXELS, stop)]
        for channel in range(len(values)):
            for axis in range(len(stencil.offsets)):
                following = values[channel, span_start + stencil.offsets[axis] :]
                preceding = values[channel, span_start - stencil.offsets[axis] :]
                squares = _ZERO
                for i in range(len(span_mask)):
                    difference = following[i] - preceding[i]
                    squares += difference * difference if span_mask[i] else _ZERO
                total += squares * (stencil.scales[axis] / 2) ** 2
    return total


@vector_kernel
def _compute_fluxes(
    values: Array,
    start: int,
    count: int,
    axis: int,
    stencil: _Stencil,
    decay: np.float32,
    output: Array,
    output_start: int,
) -> None:
    """Write the flux from `count` pixels to their next neighbors along `axis`.

    `output` has a row for each channel, and one more for the conductances.
    """
    step = stencil.offsets[axis]
    scale = stencil.scales[axis]
    conductances = output[len(values), output_start:]
    for i in range(count):
        conductances[i] = 0
    for channel in range(len(values)):
        near = values[channel, start:]
        far = values[channel, start + step :]
        squares = output[channel, output_start:]
        for i in range(count):
            squares[i] = ((far[i] - near[i]) * scale) ** 2
        for other_axis in range(len(stencil.offsets)):
            if other_axis == axis:
                continue
            side = stencil.offsets[other_axis]
            side_scale = stencil.scales[other_axis] / np.float32(4)
            near_left = values[channel, start - side :]
            far_left = values[channel, start - side + step :]
            near_right = values[channel, start + side :]
            far_right = values[channel, start + side + step :]
            for i in range(count):
                difference = near_right[i] - near_left[i] + (far_right[i] - far_left[i])
                squares[i] += (difference * side_scale) ** 2
        for i in range(count):
            conductances[i] += squares[i]
    for i in range(count):
        conductances[i] = compute_negative_exp(conductances[i] * decay) * scale
    for channel in range(len(values)):
        near = values[channel, start:]
        far = values[channel, start + step :]
        flux = output[channel, output_start:]
        for i in range(count):
            flux[i] = (
                (far[i] - near[i]) * conductances[i] / np.sqrt(_MIN_SQUARED_GRADIENT + flux[i])
            )


@vector_kernel
def _update_pixels(
    values: Array,
    start: int,
    stop: int,
    stencil: _Stencil,
    decay: np.float32,
    time_step: np.float32,
    scratch: Array,
    output: Array,
) -> None:
    """Run one explicit iteration, with upwind gradients, on the flat pixels `start` to `stop`."""
    fluxes = scratch[0]
    speeds = scratch[1]
    upwind = scratch[1, len(values)]
    for span_start in range(start, stop, _SPAN_PIXELS):
        count = min(_SPAN_PIXELS, stop - span_start)
        for axis in range(len(stencil.offsets)):
            # A pixel's inflow is the preceding pixel's outflow, so overlapping spans share fluxes.
            step = stencil.offsets[axis]
            lag = min(step, count)
            for first, length, column in ((span_start - step, lag, 0), (span_start, count, lag)):
                _compute_fluxes(values, first, length, axis, stencil, decay, fluxes, column)
            for channel in range(len(values)):
                inflow = fluxes[channel]
                outflow = fluxes[channel, lag:]
                speed = speeds[channel]
                for i in range(count):
                    speed[i] = (speed[i] if axis else _ZERO) + (outflow[i] - inflow[i])
        for channel in range(len(values)):
            center = values[channel, span_start:]
            speed = speeds[channel]
            for axis in range(len(stencil.offsets)):
                scale = stencil.scales[axis]
                following = values[channel, span_start + stencil.offsets[axis] :]
                preceding = values[channel, span_start - stencil.offsets[axis] :]
                for i in range(count):
                    signed_scale = scale if speed[i] > 0 else -scale
                    forward = max((following[i] - center[i]) * signed_scale, _ZERO)
                    backward = max((preceding[i] - center[i]) * signed_scale, _ZERO)
                    upwind[i] = (upwind[i] if axis else _ZERO) + forward**2 + backward**2
            target = output[channel, span_start:]
            for i in range(count):
                target[i] = center[i] + time_step * speed[i] * np.sqrt(upwind[i])
