"""The one array layout that every stage works on, so that each kernel compiles once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..runtime.compilation import Array, kernel
from ..runtime.memory import check_segmentation_memory
from .channels import ChannelKey, move_channel_axis_first, resolve_channels
from .fingerprint import compute_frame_fingerprint
from .maps import Maps, rescale_maps
from .placement import Placement
from .validation import (
    Spacing,
    compute_valid_mask,
    get_spatial_shape,
    resolve_channel_layout,
    validate_spacing,
)

MAX_PIXELS = 2**31 - 1  # kernels index pixels by int32


@dataclass(frozen=True, eq=False)
class MultichannelImage:
    """An image as (C, Z, Y, X); a 2D image has one plane.

    Attributes
    ----------
    values : (C, Z, Y, X) array
        May share memory with the caller's image, so it is never written to.
    spacing : (3,) float64 array
    mask : (Z, Y, X) bool array or None
        The pixels that are finite and in the caller's mask; None when all are.
    shape : tuple of int
        The caller's spatial shape, in which labels are returned.
    is_rgb : bool
        Whether the channels are red, green and blue.
    channel_names : tuple of str
        One for each channel, or empty.
    fingerprint : str or None
        Identifies the frame. A chunk, crop or sample has that of the frame it was taken from.
    maps : mapping of str to (Z, Y, X) float32 array
        Other tools' "relief" and "foreground", where given, in 0..1.
    inlier_mask : (Z, Y, X) bool array or None
        The part of `mask` without overlays and outliers, if there are any; see `statistics_mask`.
    placement : Placement or None
        Where the pixels lie in their frame; None for a whole frame.
    is_lab : bool
        Whether normalization has converted the red, green and blue of `is_rgb` to CIELAB.
    """

    values: Array
    spacing: Array
    mask: Array | None
    shape: tuple[int, ...]
    is_rgb: bool = False
    channel_names: tuple[str, ...] = ()
    fingerprint: str | None = None
    maps: Maps = field(default_factory=dict)
    inlier_mask: Array | None = None
    placement: Placement | None = None
    is_lab: bool = False

    @classmethod
    def from_array(
        cls,
        image: ArrayLike,
        channel_axis: int | None = None,
        spacing: Spacing = None,
        mask: ArrayLike | None = None,
        rgb: bool | None = False,
        *,
        channel_names: Sequence[str] = (),
        fingerprint: str | None = None,
        maps: Maps | None = None,
    ) -> Self:
        """Validate a caller's arguments and view `image` in its own dtype.

        With ``rgb=None``, three channels on the last axis are RGB.
        """
        full_shape = np.shape(image)
        channel_axis, is_rgb = resolve_channel_layout(full_shape, channel_axis, rgb)
        shape = get_spatial_shape(full_shape, channel_axis)
        pixel_count = math.prod(shape)
        if pixel_count > MAX_PIXELS:
            raise ValueError(f"image of shape {shape} exceeds {MAX_PIXELS:,} pixels. Crop it.")
        check_segmentation_memory(pixel_count, math.prod(full_shape) // pixel_count)

        values = move_channel_axis_first(np.asarray(image), channel_axis)
        if values.dtype.kind not in "buif":
            raise TypeError(f"image must hold real numbers, not {values.dtype}.")
        is_valid = compute_valid_mask(values, mask)
        grid_shape = (1, *shape)[-3:]
        return cls(
            values=values.reshape(-1, *grid_shape),
            spacing=validate_spacing(spacing, len(shape)),
            mask=None if is_valid is None else is_valid.reshape(grid_shape),
            shape=shape,
            is_rgb=is_rgb,
            channel_names=tuple(channel_names),
            fingerprint=fingerprint or compute_frame_fingerprint(values),
            maps={
                name: np.ascontiguousarray(map_values).reshape(grid_shape)
                for name, map_values in rescale_maps(maps or {}, shape).items()
            },
        )

    @property
    def channel_count(self) -> int:
        """The length of the C axis."""
        return len(self.values)

    @property
    def grid_shape(self) -> tuple[int, ...]:
        """The (Z, Y, X) shape."""
        return self.values.shape[1:]

    @property
    def active_axes(self) -> list[int]:
        """Those of the spatial axes 0, 1, 2 that are longer than one pixel."""
        return [axis for axis, length in enumerate(self.grid_shape) if length > 1] or [2]

    @property
    def min_spacing(self) -> float:
        """The length of a pixel along the finest active axis."""
        return float(self.spacing[self.active_axes].min())

    @property
    def statistics_mask(self) -> Array | None:
        """The pixels on which whole-image statistics are fitted; None when all are."""
        return self.mask if self.inlier_mask is None else self.inlier_mask

    def get_placement(self) -> Placement:
        """Return where the pixels lie in their frame."""
        return self.placement or Placement.from_indices(self.grid_shape)

    def with_values(self, values: Array) -> Self:
        """Return the same geometry with other (C, Z, Y, X) values."""
        return replace(self, values=values)

    def select_channels(self, keys: Sequence[ChannelKey] | None) -> Self:
        """Return the channels with these indices or names, in that order; None selects all."""
        if keys is None:
            return self
        indices = resolve_channels(keys, self.channel_count, self.channel_names)
        if indices == list(range(self.channel_count)):
            return self
        names = tuple(self.channel_names[index] for index in indices if self.channel_names)
        return replace(self, values=self.values[indices], is_rgb=False, channel_names=names)

    def crop(self, box: tuple[slice, ...]) -> Self:
        """Return a copy of a (Z, Y, X) box, whose slices may have steps.

        A box that lies wholly outside the mask gets no mask.
        """
        box = (*box, *[slice(None)] * (3 - len(box)))
        values = self.values[:, *box].copy()
        has_mask = self.mask is not None and self.mask[box].any()
        inlier_mask = None if self.inlier_mask is None else self.inlier_mask[box].copy()
        return replace(
            self,
            values=values,
            spacing=self.spacing * [axis_slice.step or 1 for axis_slice in box],
            mask=self.mask[box].copy() if self.mask is not None and has_mask else None,
            shape=values.shape[-len(self.shape) :],
            maps={name: map_values[box].copy() for name, map_values in self.maps.items()},
            inlier_mask=inlier_mask if inlier_mask is not None and inlier_mask.any() else None,
            placement=self.get_placement().crop(box),
        )

    def to_float(self, dtype: DTypeLike | None = None) -> Self:
        """Convert to contiguous floats for the kernels; by default the narrowest lossless type."""
        if dtype is None:
            dtype = np.float32 if np.can_cast(self.values.dtype, np.float32) else np.float64
        return self.with_values(np.require(self.values, dtype, ["C", "W", "A", "E"]))

    def fill_outside_mask(self) -> Self:
        """Give each masked-out pixel its nearest valid value, so that filters see no false edge."""
        if self.mask is None:
            return self
        source_indices = np.arange(self.mask.size, dtype=np.int32)
        distances = np.where(self.mask, np.int32(0), np.int32(MAX_PIXELS - 1))
        for axis in self.active_axes:
            line_shape = (math.prod(self.grid_shape[:axis]), self.grid_shape[axis], -1)
            _propagate_nearest(source_indices.reshape(line_shape), distances.reshape(line_shape))
        flat_values = self.values.reshape(self.channel_count, -1)
        return self.with_values(flat_values.take(source_indices, axis=1).reshape(self.values.shape))

    def to_array(self, channel_axis: int | None) -> Array:
        """Return the values in the caller's layout."""
        channels = self.values.reshape(-1, *self.shape)
        return channels[0] if channel_axis is None else np.moveaxis(channels, 0, channel_axis)


@kernel
def _propagate_nearest(source_indices: Array, distances: Array) -> None:
    """Run a city-block feature transform (Rosenfeld and Pfaltz, 1966) along the middle axis."""
    outer_count, length, inner_count = source_indices.shape
    for outer in range(outer_count):
        for start, stop, step in ((1, length, 1), (length - 2, -1, -1)):
            for i in range(start, stop, step):
                for inner in range(inner_count):
                    distance = distances[outer, i - step, inner] + 1
                    if distance < distances[outer, i, inner]:
                        distances[outer, i, inner] = distance
                        source_indices[outer, i, inner] = source_indices[outer, i - step, inner]
