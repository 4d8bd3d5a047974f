"""The user's choice of what to segment, and immutable snapshots of it for background jobs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from napari.layers import Image, Labels, Layer

from ...core.image.axes import CHANNEL_AXES, SPATIAL_AXES, move_channels_first, validate_axes
from ...core.image.fingerprint import compute_frame_fingerprint
from ...core.image.maps import MapName, Maps, collect_maps
from ...core.image.multichannel import MultichannelImage
from ...core.runtime.compilation import Array
from ...core.runtime.memory import check_segmentation_memory
from ...core.runtime.optional import import_optional
from ...io.image_file import ImageFile
from ...io.units import normalize_unit
from ..layers.geometry import get_layer_axes, get_level_count, get_level_data, get_level_shape
from ..layers.metadata import get_file_origin
from ..layers.region import Region

_MAX_DEFAULT_PIXELS = 1 << 23  # of the pyramid level that is chosen by default


@dataclass(frozen=True)
class Source:
    """The layers, axes and extent that are segmented.

    Attributes
    ----------
    channels : tuple of Image
        At least one, all of one shape. The first supplies the geometry.
    axes : str
        Without that of RGB.
    mask, basins : Labels or None
    level : int
    relief, foreground : Image or None
        Other tools' maps.
    crop : tuple of (low, high), or None
        For each axis, in pixels of level 0.
    """

    channels: tuple[Image, ...]
    axes: str
    mask: Labels | None = None
    basins: Labels | None = None
    level: int = 0
    crop: tuple[tuple[float, float], ...] | None = None
    relief: Image | None = None
    foreground: Image | None = None

    @classmethod
    def from_image(cls, image: Image) -> Self:
        """Return the default for one layer; of a pyramid, the finest level that is quick."""
        axes = get_layer_axes(image)
        for level in range(get_level_count(image)):
            shape = Region.from_level(image, axes, level).spatial_shape
            if math.prod(shape) <= _MAX_DEFAULT_PIXELS:
                break
        return cls((image,), axes, level=level)

    @property
    def image(self) -> Image:
        """The layer that supplies the geometry."""
        return self.channels[0]

    @property
    def maps(self) -> Maps:
        """The layers of the chosen maps, by name."""
        return collect_maps(self.relief, self.foreground)

    @property
    def layers(self) -> list[Layer]:
        """All layers that a run reads."""
        labels = (layer for layer in (self.mask, self.basins) if layer is not None)
        return [*self.channels, *labels, *self.maps.values()]

    @property
    def channel_count(self) -> int:
        """The number of channels in all layers together."""
        return len(self.list_channels())

    @property
    def channel_names(self) -> tuple[str, ...]:
        """The name of each channel in its file, or else of its layer; empty if one is unknown."""
        names: list[str] = []
        for layer in self.channels:
            origin = get_file_origin(layer)
            if origin and origin.channel_names and origin.channel_index is not None:
                names.append(origin.channel_names[origin.channel_index])
            elif not origin and len(self.channels) > 1:
                names.append(layer.name)
        return tuple(names) if len(names) == self.channel_count else ()

    @property
    def is_rgb(self) -> bool:
        """Whether the channels are exactly red, green and blue."""
        return self.channel_count == 3 and (self.image.rgb or "S" in self.axes)

    @property
    def unit(self) -> str | None:
        """The unit of `Region.get_spacing`."""
        return normalize_unit(str(self.image.units[max(map(self.axes.rfind, SPATIAL_AXES))]))

    def list_channels(self) -> list[tuple[Image, int]]:
        """Return the layer of each channel, and the channel's index in that layer."""
        lengths = zip(self.axes, get_level_shape(self.image).tolist(), strict=True)
        axis_length = math.prod(length for axis, length in lengths if axis in CHANNEL_AXES)
        return [
            (layer, index)
            for layer in self.channels
            for index in range(axis_length * (3 if layer.rgb else 1))
        ]

    def with_axes(self, axes: str) -> Self:
        """Return the source with `axes` as the user typed them; the S of RGB is optional."""
        letters = axes.strip().upper().removesuffix("S" if self.image.rgb else "")
        return replace(self, axes=validate_axes(letters, tuple(get_level_shape(self.image))))

    def with_map(self, name: MapName, layer: Image | None) -> Self:
        """Return the source with `layer` as one map, or without that map."""
        return replace(self, relief=layer) if name == "relief" else replace(self, foreground=layer)

    def with_crop(self, world_points: Sequence[Sequence[float]] | Array) -> Self:
        """Return the source cropped to the bounding box of a planar shape, through all depths."""
        corners = np.array([self.image.world_to_data(point) for point in world_points]) + 0.5
        is_flat = np.ptp(corners, axis=0) < 1e-6
        lows = np.where(is_flat, 0, corners.min(axis=0))
        highs = np.where(is_flat, get_level_shape(self.image), corners.max(axis=0))
        source = replace(self, crop=tuple(zip(lows.tolist(), highs.tolist(), strict=True)))
        source.get_region(world_points[0])  # raises if the crop is empty
        return source

    def without_layer(self, layer: Layer) -> Self:
        """Return the source without a closed layer, which must not be its only channel."""
        return replace(
            self,
            channels=tuple(channel for channel in self.channels if channel is not layer),
            mask=None if self.mask is layer else self.mask,
            basins=None if self.basins is layer else self.basins,
            relief=None if self.relief is layer else self.relief,
            foreground=None if self.foreground is layer else self.foreground,
        )

    def get_region(self, world_point: Sequence[float] | Array) -> Region:
        """Return the chosen level and crop, in the frame at `world_point`."""
        region = Region.from_level(self.image, self.axes, self.level)
        shape = np.array(region.stops)
        if self.crop:
            lows, highs = np.transpose(self.crop) / region.steps
            starts = np.floor(lows).clip(0, shape).astype(int)
            stops = np.ceil(highs).clip(0, shape).astype(int)
            if (stops <= starts)[region.match_axes(SPATIAL_AXES)].any():
                raise ValueError("The crop lies outside the image.")
            region = replace(region, starts=tuple(starts.tolist()), stops=tuple(stops.tolist()))
        position = np.round(self.image.world_to_data(world_point) / region.steps).clip(0, shape - 1)
        frame_index = tuple(position[region.match_axes("T")].astype(int).tolist())
        return region.expand_axes(CHANNEL_AXES).select_frame(frame_index)

    def snapshot_frame(self, region: Region, file_channels: Sequence[Image] = ()) -> FrameSnapshot:
        """Copy what the user can change. `file_channels` identify the frame, if they are given."""
        check_segmentation_memory(math.prod(region.spatial_shape), self.channel_count)
        for layer in self.channels:
            if not np.array_equal(get_level_shape(layer), get_level_shape(self.image)):
                raise ValueError(f"{layer.name!r} and {self.image.name!r} differ in shape.")
        mask, basins = (
            None if layer is None else region.read_labels(layer).reshape(region.spatial_shape)
            for layer in (self.mask, self.basins)
        )
        return FrameSnapshot(
            pixels=_LazyChannels.from_layers(self.channels, region),
            whole_frame=_LazyChannels.from_layers(
                file_channels or self.channels, region.expand_axes(SPATIAL_AXES)
            ),
            spacing=tuple(region.get_spacing().tolist()),
            is_rgb=self.is_rgb,
            channel_names=self.channel_names,
            mask=mask,
            basins=basins,
            maps={
                name: region.read_labels(layer).reshape(region.spatial_shape)
                for name, layer in self.maps.items()
            },
        )

    def to_image_file(self) -> ImageFile:
        """Return all frames at full resolution, unread, with the channels on the last axis."""
        order = sorted(range(len(self.axes)), key=lambda axis: self.axes[axis] in CHANNEL_AXES)
        label_axes = "".join(axis for axis in self.axes if axis not in CHANNEL_AXES)
        parts = []
        for layer in self.channels:
            data = get_level_data(layer)
            if not isinstance(data, np.ndarray):
                data = import_optional("dask.array", "large").asarray(data)
            data = (data[..., :3] if layer.rgb else data[..., None]).transpose(*order, len(order))
            parts.append(data.reshape(*data.shape[: len(label_axes)], -1))
        return ImageFile.from_array(
            parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1),
            label_axes + ("S" if self.is_rgb else "C"),
            Region.from_level(self.image, self.axes).get_spacing().tolist(),
            self.unit,
            self.channel_names,
        )


@dataclass(frozen=True, eq=False)
class _LazyChannels:
    """One frame of several layers as a (C, *space) array, which is read when it is indexed."""

    arrays: tuple[tuple[Any, bool], ...]  # each with whether it has an RGB axis
    axes: str
    box: tuple[slice, ...]

    @classmethod
    def from_layers(cls, layers: Sequence[Image], region: Region) -> Self:
        arrays = tuple((get_level_data(layer, region.level), layer.rgb) for layer in layers)
        return cls(arrays, region.axes, region.slices)

    @property
    def shape(self) -> tuple[int, ...]:
        lengths = [(a, s.stop - s.start) for a, s in zip(self.axes, self.box, strict=True)]
        axis_length = math.prod(length for axis, length in lengths if axis in CHANNEL_AXES)
        channel_count = sum(axis_length * (3 if is_rgb else 1) for _, is_rgb in self.arrays)
        return channel_count, *(length for axis, length in lengths if axis in SPATIAL_AXES)

    def __getitem__(self, index: tuple[slice, ...]) -> Array:
        spatial_slices = iter(index[1:])
        box = []
        for axis, extent in zip(self.axes, self.box, strict=True):
            positions = range(extent.start, extent.stop)
            if axis in SPATIAL_AXES:
                positions = positions[next(spatial_slices, slice(None))]
            box.append(slice(positions.start, positions.stop))
        parts = []
        for array, is_rgb in self.arrays:
            pixels = np.asarray(array[tuple(box)])
            pixels = pixels[..., :3] if is_rgb else pixels
            parts.append(move_channels_first(pixels, self.axes + "S" * is_rgb))
        return (parts[0] if len(parts) == 1 else np.concatenate(parts))[index[0]]


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameSnapshot:
    """All that a background job needs to read one region. It refers to no layer."""

    pixels: _LazyChannels
    whole_frame: _LazyChannels
    spacing: tuple[float, ...]
    is_rgb: bool
    channel_names: tuple[str, ...]
    mask: Array | None
    basins: Array | None
    maps: Maps

    def read_image(self) -> MultichannelImage:
        """Read the pixels."""
        return MultichannelImage.from_array(
            self.pixels[(slice(None),)],
            0,
            self.spacing,
            self.mask,
            self.is_rgb,
            channel_names=self.channel_names,
            maps=self.maps,
            fingerprint=compute_frame_fingerprint(self.whole_frame),
        )
