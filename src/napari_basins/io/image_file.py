"""The values that every reader returns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ..core.image.axes import (
    CHANNEL_AXES,
    SPATIAL_AXES,
    drop_channel_axes,
    is_rgb,
    rearrange_axes,
    validate_axes,
)
from .geometry import Geometry

type Color = tuple[float, float, float]  # red, green and blue in 0..1


@dataclass(frozen=True)
class Series:
    """One image of a file: a scene, position, field, dataset or DICOM series.

    Attributes
    ----------
    index : int
    name : str
        Unique within the file, valid in a file name, and free of patient data.
    description : str
        For display only.
    """

    index: int
    name: str
    description: str


@dataclass(frozen=True, eq=False)
class ImageFile:
    """The pixels of one series, with the metadata that its labels inherit.

    Attributes
    ----------
    data : array
        A Dask array for OME-Zarr, and for large tiled TIFF and vendor files.
    geometry : Geometry
    format : str
        The name of the format that it was read from.
    coarser : tuple of arrays
        The further levels of a pyramid.
    axes_assumed : bool
        Whether the file does not declare its axes, so that they were guessed from the shape.
    original_axes : str or None
        The axes as read, if `with_axes` has replaced them.
    channel_names : tuple of str
        Empty if the file has none.
    series : int or None
        The index of the series, if the file has several.
    is_labels : bool
        Whether the file declares itself a segmentation.
    label_names, label_colors : mapping
        By label.
    header : object
        What the writer of the same format copies besides the geometry.
    """

    data: Any
    geometry: Geometry
    format: str = "array"
    coarser: tuple[Any, ...] = ()
    axes_assumed: bool = False
    original_axes: str | None = None
    channel_names: tuple[str, ...] = ()
    series: int | None = None
    is_labels: bool = False
    label_names: Mapping[int, str] = field(default_factory=dict)
    label_colors: Mapping[int, Color] = field(default_factory=dict)
    header: Any = None

    @classmethod
    def from_array(
        cls,
        data: Any,
        axes: str,
        spacing: Sequence[float] | None = None,
        unit: str | None = None,
        channel_names: Sequence[str] = (),
    ) -> Self:
        """Wrap a NumPy or Dask array. `spacing` has a step per spatial axis, in their order."""
        axes = validate_axes(axes, data.shape)
        steps = {} if spacing is None else _assign_steps(spacing, axes)
        return cls(data, Geometry.from_steps(axes, steps, unit), channel_names=(*channel_names,))

    @property
    def axes(self) -> str:
        """One letter of "TCZYXS" for each axis of `data`."""
        return self.geometry.axes

    @property
    def spacing(self) -> tuple[float, ...]:
        """The pixel size along each spatial axis, in their order; 1 where it is unknown."""
        return self.geometry.spacing

    @property
    def unit(self) -> str | None:
        """The unit of `spacing`, or None if the image is uncalibrated."""
        return self.geometry.unit

    @property
    def sizes(self) -> dict[str, int]:
        """The length of each axis, by letter."""
        return dict(zip(self.axes, self.data.shape, strict=True))

    @property
    def label_axes(self) -> str:
        """The axes of this image's labels."""
        return drop_channel_axes(self.axes)

    @property
    def label_shape(self) -> tuple[int, ...]:
        """The shape of this image's labels."""
        lengths = zip(self.axes, self.data.shape, strict=True)
        return tuple(length for axis, length in lengths if axis not in CHANNEL_AXES)

    def layers(self) -> list[list[Any]]:
        """Return the pyramid levels of each channel, on `label_axes`.

        An RGB image is one layer, with its samples last. Workspaces store indices into this list.
        """
        order = sorted(range(len(self.axes)), key=lambda index: self.axes[index] in CHANNEL_AXES)
        levels = [level.transpose(order) for level in (self.data, *self.coarser)]
        levels = [level.reshape(*level.shape[: len(self.label_axes)], -1) for level in levels]
        if is_rgb(self.axes, self.data.shape):
            return [levels]
        return [[level[..., channel] for level in levels] for channel in range(levels[0].shape[-1])]

    def with_axes(self, axes: str) -> Self:
        """Return a copy whose axes have other meanings. Each letter keeps its step."""
        axes = validate_axes(axes, self.data.shape)
        return replace(
            self,
            geometry=replace(self.geometry, axes=axes),
            axes_assumed=False,
            original_axes=self.original_axes or self.axes,
            channel_names=self.channel_names if axes.find("C") == self.axes.find("C") else (),
        )

    def with_spacing(self, spacing: Sequence[float]) -> Self:
        """Return a copy with another pixel size: a step per spatial axis, or one for all.

        The step of a Z axis of length 1 may be omitted.
        """
        omits_depth = len(spacing) == 2 and self.sizes.get("Z") == 1
        steps = _assign_steps(spacing, self.axes.replace("Z", "") if omits_depth else self.axes)
        return replace(self, geometry=self.geometry.with_steps(steps))

    def standardize_layout(self) -> Self:
        """Return a view whose spatial axes are in the order Z, Y, X, without a Z of length 1."""
        source_axes = self.axes.replace("Z", "") if self.sizes.get("Z") == 1 else self.axes
        spatial_axes = (axis for axis in SPATIAL_AXES if axis in source_axes)
        axes = "".join(next(spatial_axes) if a in SPATIAL_AXES else a for a in source_axes)
        if axes == self.axes:
            return self
        data, *coarser = (rearrange_axes(a, self.axes, axes) for a in (self.data, *self.coarser))
        geometry = replace(self.geometry, axes=axes)
        return replace(self, data=data, coarser=(*coarser,), geometry=geometry, original_axes=None)

    def restore_label_layout(self, labels: Any) -> Any:
        """Return the labels of `standardize_layout()` on this image's `label_axes`."""
        return rearrange_axes(labels, self.standardize_layout().label_axes, self.label_axes)


def _assign_steps(spacing: Sequence[float], axes: str) -> dict[str, float]:
    spatial_axes = [axis for axis in axes if axis in SPATIAL_AXES]
    if len(spacing) not in (1, len(spatial_axes)):
        raise ValueError(
            f"The spacing needs a number for each of {', '.join(spatial_axes)}, "
            f"but has {len(spacing)}."
        )
    steps = [float(step) for step in spacing]
    if not all(0 < step < math.inf for step in steps):
        raise ValueError(f"The spacing must be positive and finite, not {steps}.")
    return dict(zip(spatial_axes, steps * (len(spatial_axes) // len(steps)), strict=True))
