"""Validation of the arguments that describe an image."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..runtime.compilation import Array
from ..runtime.progress import emit_warning

type Spacing = Sequence[float] | Array | float | None

# Pixels. A (Y, X, 3) array with sides of at least this length is more likely RGB than a volume.
_MIN_PHOTOGRAPH_SIDE = 64


def resolve_channel_layout(
    shape: tuple[int, ...], channel_axis: int | None, rgb: bool | None
) -> tuple[int | None, bool]:
    """Return the channel axis and whether it is RGB; by default, three trailing channels are."""
    if rgb and channel_axis is None:
        channel_axis = -1
    spatial_shape = get_spatial_shape(shape, channel_axis)
    channel_count = 1 if channel_axis is None else shape[channel_axis]
    if rgb and channel_count != 3:
        raise ValueError(f"rgb=True needs 3 channels, but image has {channel_count}.")
    if rgb is not None:
        return channel_axis, rgb
    looks_like_color = shape[2:] in ((3,), (4,)) and min(shape[:2]) >= _MIN_PHOTOGRAPH_SIDE
    if channel_axis is None and looks_like_color:
        emit_warning(f"Shape {shape} is taken as a volume. For colour, pass channel_axis=-1.")
    return channel_axis, channel_count == 3 and channel_axis in (-1, len(spatial_shape))


def get_spatial_shape(shape: tuple[int, ...], channel_axis: int | None) -> tuple[int, ...]:
    """Return `shape` without `channel_axis`, or raise unless 2 or 3 non-empty axes remain."""
    spatial_shape = list(shape)
    if channel_axis is not None:
        if not -len(shape) <= channel_axis < len(shape):
            raise ValueError(f"channel_axis={channel_axis} is out of range for shape {shape}.")
        del spatial_shape[channel_axis]
    if len(spatial_shape) not in (2, 3):
        raise ValueError(
            f"image needs 2 or 3 spatial axes, but shape {shape} with "
            f"channel_axis={channel_axis} has {len(spatial_shape)}. Set channel_axis, "
            "and segment a time series one frame at a time."
        )
    if 0 in shape:
        raise ValueError(f"image is empty: its shape is {shape}.")
    return tuple(spatial_shape)


def check_mask_shape(mask_shape: tuple[int, ...], image_shape: tuple[int, ...]) -> None:
    """Raise unless a mask has the spatial shape of its image."""
    if mask_shape != image_shape:
        raise ValueError(f"mask has shape {mask_shape}, but image has shape {image_shape}.")


def validate_spacing(spacing: Spacing, ndim: int) -> Array:
    """Return the (3,) Z, Y, X spacing. A 2D image gets its finest spacing for Z."""
    steps = np.asarray(1 if spacing is None else spacing, np.float64)
    if steps.shape not in ((), (ndim,)) or not (np.isfinite(steps) & (steps > 0)).all():
        raise ValueError(f"spacing needs {ndim} positive numbers, one per axis, not {spacing}.")
    zyx_spacing = np.full(3, steps.min())
    zyx_spacing[-ndim:] = steps
    return zyx_spacing


def compute_valid_mask(values: Array, mask: ArrayLike | None) -> Array | None:
    """Return where (C, *space) `values` are finite and in `mask`, or None if that is everywhere."""
    spatial_shape = values.shape[1:]
    is_valid = None
    if mask is not None:
        is_valid = np.array(mask, bool, order="C")
        check_mask_shape(is_valid.shape, spatial_shape)
    if values.dtype.kind == "f" and not np.isfinite([values.min(), values.max()]).all():
        if is_valid is None:
            is_valid = np.ones(spatial_shape, bool)
        is_nonfinite = is_valid & ~np.isfinite(values).all(axis=0)
        is_valid &= ~is_nonfinite
        if not is_valid.any():
            raise ValueError("No pixel to segment: all are NaN, infinite or outside the mask.")
        if is_nonfinite.any():
            emit_warning(f"{is_nonfinite.sum()} pixels are NaN or infinite. They get label 0.")
    if is_valid is None or is_valid.all():
        return None
    if not is_valid.any():
        raise ValueError("No pixel to segment: the mask is empty.")
    return is_valid
