"""Other tools' boundary and probability maps, read from files."""

import math
from dataclasses import dataclass, replace
from typing import Any

from ..io.alignment import align_image
from ..io.image_file import ImageFile
from ..io.images import read
from .companions import FilePattern
from .frames import Frames
from .inputs import Input


@dataclass(frozen=True)
class MapSource:
    """The files that hold one kind of map, and which of their channels it is."""

    pattern: FilePattern
    channel: int | None = None

    def read_map(self, item: Input, image: ImageFile) -> Any:
        """Return the map of `item`, shaped like the labels of ``image.standardize_layout()``.

        A file with a single frame gives one map for all frames.
        """
        path = self.pattern.find_file(item)
        source = _infer_axes(read(path), image)
        if math.prod(source.label_shape) < math.prod(image.label_shape):
            image = _select_first_frame(image)
        aligned = align_image(source, image, path.name).standardize_layout()
        channels = aligned.data.reshape(-1, *aligned.label_shape)
        channel = 0 if self.channel is None and len(channels) == 1 else self.channel
        if channel is None or not 0 <= channel < len(channels):
            raise ValueError(
                f"{path.name} has the channels 0..{len(channels) - 1}. "
                f"Select one with {self.pattern.option}-channel."
            )
        return channels[channel]


def _infer_axes(source: ImageFile, image: ImageFile) -> ImageFile:
    """Return `source` with the axes that its shape implies for `image`, if it declares none."""
    shape = source.data.shape
    candidates = {
        "C" + image.label_axes: shape[1:],
        image.label_axes + "C": shape[:-1],
        image.label_axes: shape,
    }
    for axes, label_shape in candidates.items():
        if source.axes_assumed and label_shape == image.label_shape:
            return source.with_axes(axes)
    return source


def _select_first_frame(image: ImageFile) -> ImageFile:
    """Return the first frame of `image` as an image with the axes (C, *space)."""
    frames = Frames(image)
    geometry = replace(image.geometry, axes="C" + image.label_axes.replace("T", ""))
    return replace(image, data=frames[frames.first_index].pixels, geometry=geometry, coarser=())
