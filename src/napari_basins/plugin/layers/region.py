"""A box of an image layer, and the correspondence between its pixels and other layers'."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from napari.layers import Image, Labels

from ...core.image.axes import CHANNEL_AXES, SPATIAL_AXES
from ...core.runtime.compilation import Array
from .geometry import get_level_count, get_level_data, get_level_shape, get_shear_matrix

_ALIGNMENT_TOLERANCE = 0.01  # pixels


@dataclass(frozen=True)
class Region:
    """A box of one pyramid level of `image`, with an entry for each axis except that of RGB."""

    image: Image
    axes: str
    level: int
    starts: tuple[int, ...]
    stops: tuple[int, ...]

    @classmethod
    def from_level(cls, image: Image, axes: str, level: int = 0) -> Self:
        """Return the whole of a pyramid level, with all its frames."""
        shape = tuple(get_level_shape(image, level).tolist())
        return cls(image, axes, level, (0,) * len(shape), shape)

    @property
    def slices(self) -> tuple[slice, ...]:
        """The index into the level's array."""
        return tuple(map(slice, self.starts, self.stops, strict=True))

    @property
    def steps(self) -> Array:
        """The size of a pixel along each axis, in pixels of level 0."""
        return get_level_shape(self.image) / get_level_shape(self.image, self.level)

    @property
    def output_axes(self) -> slice:
        """Those of `axes` that an output layer has.

        A leading channel axis is omitted, so that napari shows the output on every channel.
        """
        return slice(int(self.axes[0] in CHANNEL_AXES), None)

    @property
    def output_shape(self) -> tuple[int, ...]:
        """The shape of an output layer."""
        lengths = np.where(self.match_axes(CHANNEL_AXES), 1, np.subtract(self.stops, self.starts))
        return tuple(lengths[self.output_axes].tolist())

    @property
    def spatial_shape(self) -> tuple[int, ...]:
        """The shape of one frame of labels."""
        return tuple(np.subtract(self.stops, self.starts)[self.match_axes(SPATIAL_AXES)].tolist())

    @property
    def frame_index(self) -> tuple[int, ...]:
        """The position of the first frame along each T axis."""
        return tuple(np.array(self.starts)[self.match_axes("T")].tolist())

    def match_axes(self, letters: str) -> Array:
        """Return, for each axis, whether it is one of `letters`."""
        return np.array([axis in letters for axis in self.axes])

    def expand_axes(self, letters: str) -> Self:
        """Return the region that covers the whole level along the axes `letters`."""
        is_expanded = self.match_axes(letters)
        starts = np.where(is_expanded, 0, self.starts)
        stops = np.where(is_expanded, get_level_shape(self.image, self.level), self.stops)
        return replace(self, starts=tuple(starts.tolist()), stops=tuple(stops.tolist()))

    def select_frame(self, frame_index: tuple[int, ...]) -> Self:
        """Return the same box in one frame."""
        starts = np.array(self.starts)
        starts[self.match_axes("T")] = frame_index
        stops = np.where(self.match_axes("T"), starts + 1, self.stops)
        return replace(self, starts=tuple(starts.tolist()), stops=tuple(stops.tolist()))

    def get_output_geometry(self) -> dict[str, Any]:
        """Return the layer keywords that put an output on this region."""
        image = self.image
        kept = self.output_axes
        # One wide pixel covers all channels.
        steps = np.where(self.match_axes(CHANNEL_AXES), get_level_shape(image), self.steps)
        origin = self.starts * self.steps + (steps - 1) / 2
        translate = np.array(image.translate)
        if origin[kept].any():
            translate = np.array(image.affine.inverse(image.data_to_world(origin)))
        return {
            "scale": (image.scale * steps)[kept],
            "translate": translate[kept],
            "rotate": np.array(image.rotate)[kept, kept],
            "shear": get_shear_matrix(image)[kept, kept] if kept.start else np.array(image.shear),
            "affine": np.array(image.affine.affine_matrix)[kept, kept],
            "units": tuple(image.units)[kept],
            "axis_labels": tuple(image.axis_labels)[kept],
        }

    def get_spacing(self) -> Array:
        """Return the length of a pixel along each spatial axis, in the unit of the last."""
        origin = np.array(self.image.data_to_world(np.zeros(len(self.axes))))
        ends = np.array([self.image.data_to_world(step) for step in np.diag(self.steps)])
        space = np.flatnonzero(self.match_axes(SPATIAL_AXES))
        units = [self.image.units[axis] for axis in space]
        factors = [
            (1 * unit).m_as(units[-1]) if unit.is_compatible_with(units[-1]) else 1
            for unit in units
        ]
        return np.linalg.norm((ends - origin)[np.ix_(space, space)] * factors, axis=1)

    def map_to_layer(self, layer: Labels) -> tuple[list[int], Array, Array]:
        """Return where the pixels of this region lie in `layer`.

        Returns
        -------
        axes : list of int
            The axis of the image that corresponds to each axis of `layer`.
        offsets, strides : float arrays
            Along each, pixel i of the region is centered on ``offsets + i * strides``.
        """
        axes = match_label_axes(self.axes, layer)
        first_center = (np.array(self.starts) + 0.5) * self.steps - 0.5
        if np.array_equal(get_level_shape(layer), get_level_shape(self.image)[axes]):
            return axes, first_center[axes], self.steps[axes]  # other tools often omit the scale
        points = [first_center, *(first_center + np.diag(self.steps)[axes])]
        world_points = np.array([self.image.data_to_world(point) for point in points])
        offsets, *ends = (np.array(layer.world_to_data(point[axes])) for point in world_points)
        strides = np.diag(ends - offsets)
        if not np.allclose(ends - offsets, np.diag(strides), atol=1e-6):
            raise ValueError(f"{layer.name!r} is rotated relative to {self.image.name!r}.")
        return axes, offsets, strides

    def read_labels(self, layer: Labels, data: Any = None) -> Any:
        """Return a copy of labels or a map, resampled to `output_shape`; 0 where it has no pixels.

        If the layer's `data` are passed as a Dask array, the copy is lazy.
        """
        labels = get_level_data(layer) if data is None else data
        lengths = np.where(self.match_axes(CHANNEL_AXES), 1, np.subtract(self.stops, self.starts))
        axes, offsets, strides = self.map_to_layer(layer)
        indices = [
            np.floor(offset + stride * np.arange(lengths[axis]) + 0.5 + 1e-6).astype(int)
            for axis, offset, stride in zip(axes, offsets, strides, strict=True)
        ]
        clipped = [i.clip(0, length - 1) for i, length in zip(indices, labels.shape, strict=True)]
        labels = labels[tuple(slice(int(i.min()), int(i.max()) + 1) for i in clipped)]
        labels = np.array(labels) if data is None else labels
        for position, (index, clipped_index) in enumerate(zip(indices, clipped, strict=True)):
            if not np.array_equal(index - clipped_index.min(), np.arange(labels.shape[position])):
                labels = labels[(slice(None),) * position + (clipped_index - clipped_index.min(),)]
                is_inside = index == clipped_index
                labels = labels * is_inside.reshape(-1, *[1] * (labels.ndim - position - 1))
        labels = labels.reshape([lengths[i] if i in axes else 1 for i in range(len(lengths))])
        if labels.shape != tuple(lengths):  # a layer without T holds for every frame
            labels = np.broadcast_to(labels, tuple(lengths.tolist()))
        return labels.reshape(self.output_shape)

    def find_origin(self, layer: Labels) -> Array | None:
        """Return the index in `layer` of the first pixel; None unless it contains the region."""
        try:
            axes, offsets, strides = self.map_to_layer(layer)
        except ValueError:
            return None
        is_channel = self.match_axes(CHANNEL_AXES)[axes]
        lengths = np.subtract(self.stops, self.starts)[axes]
        origin = offsets.round().astype(int)
        errors = np.abs(offsets - origin) + np.abs(strides - 1) * lengths
        is_contained = (origin >= 0) & (origin + lengths <= get_level_shape(layer))
        is_aligned = (errors < _ALIGNMENT_TOLERANCE) & is_contained
        return np.where(is_channel, 0, origin) if (is_aligned | is_channel).all() else None


def match_label_axes(image_axes: str, layer: Labels) -> list[int]:
    """Return the axes of an image that `layer` has. It may lack those of channels, then of time."""
    optional_axes = [
        index
        for letters in (CHANNEL_AXES, "T")
        for index, a in enumerate(image_axes)
        if a in letters
    ]
    missing_count = len(image_axes) - layer.ndim
    if not 0 <= missing_count <= len(optional_axes):
        raise ValueError(f"{layer.name!r} has {layer.ndim} axes, but the image has {image_axes}.")
    return [index for index in range(len(image_axes)) if index not in optional_axes[:missing_count]]


def find_covered_region(image: Image, axes: str, layer: Labels) -> Region | None:
    """Return the region of `image` whose pixels are exactly those of `layer`, if there is one."""
    for level in range(get_level_count(image)):
        whole = Region.from_level(image, axes, level)
        try:
            layer_axes, offsets, _ = whole.map_to_layer(layer)
        except ValueError:
            return None
        starts = np.array(whole.starts)
        stops = np.array(whole.stops)
        starts[layer_axes] = -offsets.round()
        stops[layer_axes] = starts[layer_axes] + get_level_shape(layer)
        region = Region(image, axes, level, tuple(starts.tolist()), tuple(stops.tolist()))
        region = region.expand_axes(CHANNEL_AXES)
        is_inside = min(region.starts) >= 0 and (np.array(region.stops) <= whole.stops).all()
        if is_inside and region.find_origin(layer) is not None:
            return region
    return None
