"""napari's reader of images and label files."""

from collections.abc import Callable, Sequence
from pathlib import Path

import napari
from napari.components import ViewerModel
from napari.layers import Image
from napari.utils.events import Event

from ...io.discovery import is_image
from ...io.label_files import ROI_SUFFIXES
from .layer_data import SOFT_TISSUE_WINDOW, LayerData
from .opening import open_paths

_HOUNSFIELD_RANGE = (-1024, 3071)  # of a 12-bit CT


def get_reader(path: str | Sequence[str]) -> Callable[..., list[LayerData]] | None:
    """Return the reader of an image, a ROI set, or a directory that holds images."""
    first = Path(path if isinstance(path, str) else path[0])
    candidates = [first, *first.iterdir()] if first.is_dir() else [first]
    is_readable = first.suffix.lower() in ROI_SUFFIXES or any(map(is_image, candidates))
    return read_layers if is_readable else None


def read_layers(path: str | Sequence[str]) -> list[LayerData]:
    """Return the layers of the first series at `path`, and list the others in the viewer."""
    paths = [Path(path)] if isinstance(path, str) else [Path(item) for item in path]
    viewer = napari.current_viewer()
    images = [layer for layer in viewer.layers if isinstance(layer, Image)] if viewer else []
    layers, entries = open_paths(paths, images[-1] if images else None)
    if viewer:
        watch_ct_layers(viewer)
        if entries:
            from .series_chooser import show_series_chooser  # the reader also runs without Qt

            show_series_chooser(viewer, entries)
    return layers


def watch_ct_layers(viewer: ViewerModel) -> None:
    """Extend the contrast slider of each new CT layer, which napari limits to the window."""
    viewer.layers.events.inserted.connect(_extend_contrast_range)  # at most once per callback


def _extend_contrast_range(event: Event) -> None:
    layer = event.value
    if isinstance(layer, Image) and tuple(layer.contrast_limits_range) == SOFT_TISSUE_WINDOW:
        layer.contrast_limits_range = _HOUNSFIELD_RANGE
