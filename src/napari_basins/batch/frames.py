"""An image file as a sequence of frames."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..core.image.axes import CHANNEL_AXES, is_rgb, move_channels_first
from ..core.image.fingerprint import compute_frame_fingerprint
from ..core.image.maps import Maps, check_map, rescale_maps
from ..core.image.multichannel import MultichannelImage
from ..core.image.validation import Spacing
from ..core.runtime.compilation import Array
from ..io.image_file import ImageFile

type FrameIndex = tuple[int, ...]  # a position along each T axis


@dataclass(frozen=True, eq=False)
class Frame:
    """One time point, whose pixels may not have been read yet.

    Attributes
    ----------
    pixels : (C, *space) NumPy or Dask array
    mask : (*space) NumPy or Dask array, or None
    maps : mapping of str to (*space) NumPy or Dask array
        Other tools' "relief" and "foreground", in any scale.
    """

    pixels: Any
    spacing: Spacing = None
    is_rgb: bool = False
    mask: Any = None
    channel_names: tuple[str, ...] = ()
    maps: Maps = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        """The spatial shape."""
        return self.pixels.shape[1:]

    @cached_property
    def fingerprint(self) -> str:
        """Identifies the frame to the models that were fitted on it."""
        return compute_frame_fingerprint(self.pixels)

    @cached_property
    def rescaled_maps(self) -> Maps:
        """The maps in 0..1. Samples and chunks are taken from these, so they share one scale."""
        return rescale_maps(self.maps, self.shape)

    def without_pixels(self) -> Self:
        """Return a copy that is small enough to send with each chunk."""
        return replace(self, pixels=None, mask=None, maps={})

    def read_image(self) -> MultichannelImage:
        """Read the whole frame."""
        return self.build_image(self.pixels, self.mask, None, self.maps)

    def build_image(
        self, pixels: Array, mask: Any, fingerprint: str | None, maps: Maps
    ) -> MultichannelImage:
        """Wrap (C, *space) `pixels` that were taken from this frame."""
        return MultichannelImage.from_array(
            pixels,
            0,
            self.spacing,
            mask,
            self.is_rgb,
            channel_names=self.channel_names,
            fingerprint=fingerprint,
            maps=maps,
        )


class Frames:
    """The frames of an image file; without a T axis it has a single one.

    `mask` and each of `maps` have the shape of the labels, or that of one frame.
    """

    def __init__(self, image: ImageFile, mask: Any = None, maps: Maps | None = None) -> None:
        self.image = image
        self.is_rgb = is_rgb(image.axes, image.data.shape)
        self._mask = mask
        axis_lengths = list(zip(image.axes, image.data.shape, strict=True))
        self.time_shape = tuple(length for axis, length in axis_lengths if axis == "T")
        self.label_shape = tuple(
            length for axis, length in axis_lengths if axis not in CHANNEL_AXES
        )
        self._maps = maps or {}
        for name, values in self._maps.items():
            has_time_axes = np.ndim(values) >= len(self.label_shape)
            check_map(name, values, self.label_shape if has_time_axes else self._get_frame_shape())

    def __iter__(self) -> Iterator[FrameIndex]:
        return iter(np.ndindex(self.time_shape))

    def __len__(self) -> int:
        return math.prod(self.time_shape)

    def __getitem__(self, index: FrameIndex) -> Frame:
        axes = self.image.axes
        pixels = move_channels_first(
            self.image.data[_expand_index(index, axes)], axes.replace("T", "")
        )
        mask = None if self._mask is None else self._select_frame(self._mask, index)
        maps = {name: self._select_frame(values, index) for name, values in self._maps.items()}
        return Frame(pixels, self.image.spacing, self.is_rgb, mask, self.image.channel_names, maps)

    @property
    def first_index(self) -> FrameIndex:
        """The index of the first frame."""
        return (0,) * len(self.time_shape)

    def get_label_index(self, index: FrameIndex) -> tuple[int | slice, ...]:
        """Return the index of a frame in the labels of the whole image."""
        return _expand_index(index, self.image.label_axes)

    def _get_frame_shape(self) -> tuple[int, ...]:
        axis_lengths = zip(self.image.label_axes, self.label_shape, strict=True)
        return tuple(length for axis, length in axis_lengths if axis != "T")

    def _select_frame(self, array: Any, index: FrameIndex) -> Any:
        return array[self.get_label_index(index)] if array.ndim == len(self.label_shape) else array


def _expand_index(index: FrameIndex, axes: str) -> tuple[int | slice, ...]:
    positions = iter(index)
    return tuple(next(positions) if axis == "T" else slice(None) for axis in axes)
