"""From the paths that a user opens to layers."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from napari.layers import Image

from ...core.image.axes import rearrange_axes
from ...core.runtime.progress import emit_warning
from ...io.discovery import get_image_name, group_files, is_image
from ...io.formats.registry import is_dicom, is_zarr
from ...io.image_file import ImageFile
from ...io.images import list_series, read
from ...io.label_files import ROI_SUFFIXES, read_labels, remove_channel_axes
from ..layers.geometry import GEOMETRY_ATTRIBUTES, get_layer_axes, get_level_shape
from ..layers.metadata import ORIENTATION_KEY
from .layer_data import LayerData, create_image_layers, create_labels_layer

_MAX_OPENED_FILES = 12  # of a directory; the chooser lists the others
_LABELS_NAME = re.compile(r"(?<![a-z])(labels?|masks?|seg|segmentations?|gt)(?![a-z])", re.I)
_MIN_EQUAL_NEIGHBOR_FRACTION = 0.6  # labels are piecewise constant, and noisy intensities are not
_MAX_PALETTE_SIZE = 256


@dataclass(frozen=True)
class SeriesEntry:
    """An image that can be opened. `name` is that of its layers; `description` is for a list."""

    files: tuple[Path, ...]
    series: int
    name: str
    description: str

    def read_layers(self) -> list[LayerData]:
        """Read the image. A segmentation becomes a Labels layer."""
        image = read(self.files, self.series)
        path = self.files[0].absolute()
        has_labels_name = _LABELS_NAME.search(self.name) or _LABELS_NAME.fullmatch(path.parent.name)
        if image.is_labels or has_labels_name:
            labels = read_labels(path) if _is_palette_candidate(image) else image
            if _holds_labels(labels):
                return [create_labels_layer(remove_channel_axes(labels), self.files, self.name)]
        return create_image_layers(image, self.files, self.name)


def open_paths(
    paths: Sequence[Path], underlay: Image | None = None
) -> tuple[list[LayerData], list[SeriesEntry]]:
    """Return the layers to add for one path or a list of files, and the entries to choose from.

    Of a file with several series only the first is read. There are no entries if everything is
    read. A ROI set takes its grid from the Image layer `underlay`.
    """
    if paths[0].suffix.lower() in ROI_SUFFIXES:
        return [_read_roi_layer(path, underlay) for path in paths], []
    if len(paths) == 1 and paths[0].is_dir() and not is_zarr(paths[0]):
        files = [p for p in sorted(paths[0].iterdir()) if p.name[0] != "." and is_image(p)]
        if not files:
            raise ValueError(f"There are no images in {str(paths[0])!r}.")
        if any(map(is_dicom, files)):
            return _open_groups([(paths[0],)])
        paths = files
    groups = group_files(paths, stack_slices=True) if len(paths) > 1 else [(paths[0],)]
    try:
        return _open_groups(groups)
    except ValueError as error:
        if len(groups) == len(paths) or is_dicom(paths[0]):
            raise
        opened = _open_groups(group_files(paths))
        emit_warning(f"The files are opened as separate images. {error}")
        return opened


def _open_groups(
    groups: Sequence[tuple[Path, ...]],
) -> tuple[list[LayerData], list[SeriesEntry]]:
    layers = []
    entries = []
    for index, files in enumerate(groups):
        name = get_image_name(files, len(groups))
        all_series = list_series(files)
        group_entries = [
            SeriesEntry(files, series.index, f"{name} {series.name}", series.description)
            for series in all_series
        ]
        if len(all_series) == 1:
            group_entries = [SeriesEntry(files, 0, name, name)]
        entries += group_entries
        if index < _MAX_OPENED_FILES:
            layers += group_entries[0].read_layers()
    if layers[0][2] == "labels":  # a Labels layer belongs to the image that was added before it
        layers.sort(key=lambda layer: layer[2] == "labels")
    is_complete = len(entries) == min(len(groups), _MAX_OPENED_FILES)
    return layers, [] if is_complete else entries


def _is_palette_candidate(image: ImageFile) -> bool:
    """Return whether `image` is a color PNG with no more colors than a palette has."""
    if image.format != "png" or image.axes != "YXS":
        return False
    codes = image.data.astype(np.int64) @ [1 << 32, 1 << 16, 1]
    return len(np.unique(codes)) <= _MAX_PALETTE_SIZE


def _holds_labels(image: ImageFile) -> bool:
    """Return whether the values can be labels: one channel of integers in constant regions."""
    if image.data.dtype.kind not in "biu" or image.data.size != math.prod(image.label_shape):
        return False
    if image.is_labels or not isinstance(image.data, np.ndarray):
        return True
    values = rearrange_axes(image.data, image.axes, image.label_axes)
    left, right = values[..., :-1], values[..., 1:]
    is_foreground = left != 0
    equal_count = np.count_nonzero((left == right) & is_foreground)
    return values.min() >= 0 and equal_count >= _MIN_EQUAL_NEIGHBOR_FRACTION * is_foreground.sum()


def _read_roi_layer(path: Path, underlay: Image | None) -> LayerData:
    if underlay is None:
        raise ValueError(f"{path.name} holds ROIs but no image size. Open their image first.")
    grid = np.broadcast_to(0, get_level_shape(underlay))
    labels = read_labels(path, ImageFile.from_array(grid, get_layer_axes(underlay)))
    data, settings, kind = create_labels_layer(labels, [path], path.stem)
    settings["metadata"] = {k: v for k, v in underlay.metadata.items() if k == ORIENTATION_KEY}
    return data, settings | {name: getattr(underlay, name) for name in GEOMETRY_ATTRIBUTES}, kind
