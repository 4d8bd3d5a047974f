"""napari with the panel docked."""

from collections.abc import Sequence
from pathlib import Path

import napari
from napari.layers import Image, Layer

from ..session import Session
from .opening import open_paths
from .reader import watch_ct_layers
from .series_chooser import show_series_chooser
from .workspace import get_reader as get_workspace_reader


def view(paths: Sequence[Path], run: bool = False) -> None:
    """Show files, and wait until the window is closed. With `run`, segment the first at once."""
    viewer = create_viewer(paths)
    if run:
        Session.get(viewer).segmenter.run()
    napari.run()


def create_viewer(paths: Sequence[Path]) -> napari.Viewer:
    """Return a viewer with the files open. They are read first, so an error opens no window."""
    layers: list[Layer] = []
    entries = []
    for path in paths:
        if read_workspace := get_workspace_reader(str(path)):
            items = read_workspace(str(path))
        else:
            underlay = next((layer for layer in layers[::-1] if isinstance(layer, Image)), None)
            items, path_entries = open_paths([path], underlay)
            entries += path_entries
        layers += [item if isinstance(item, Layer) else Layer.create(*item) for item in items]
    viewer = napari.Viewer()
    viewer.window.add_plugin_dock_widget("napari-basins", "Segment")
    watch_ct_layers(viewer)
    for layer in layers:
        viewer.add_layer(layer)
    if entries:
        show_series_chooser(viewer, entries)
    return viewer
