"""Adding and removing layers without side effects on the view."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer
from vispy.gloo import get_current_canvas


def insert_layer(viewer: ViewerModel, layer: Layer, below: Layer | None = None) -> None:
    """Add `layer` on top or below another, without moving the displayed slice."""
    point = viewer.dims.point
    index = len(viewer.layers) if below is None else viewer.layers.index(below)
    viewer.layers.insert(index, layer)
    viewer.dims.point = point


def remove_layers(viewer: ViewerModel, layers: Iterable[Layer]) -> None:
    """Remove `layers` in one batch: napari runs a full garbage collection after each batch."""
    if removed_layers := [layer for layer in layers if layer in viewer.layers]:
        with viewer.layers.batched_update():
            for layer in removed_layers:
                viewer.layers.remove(layer)


def set_visible(layer: Layer, is_visible: bool) -> None:
    """Show or hide `layer`. napari rebuilds its scene even if the value is unchanged."""
    if layer.visible != is_visible:
        layer.visible = is_visible


def activate_gl_context() -> None:
    """Make the canvas's OpenGL context current; call this before a layer is removed.

    napari then flushes all pending drawing commands to the current context. If that is the one in
    which Qt composes the window, they are lost, and the next repaint can crash the process.
    """
    if (canvas := get_current_canvas()) is not None:
        with suppress(RuntimeError):  # the canvas is that of a viewer that has been closed
            canvas.set_current()


def get_display_dtype(max_label: int) -> np.dtype[Any]:
    """Return the smallest dtype for labels. napari draws 8 and 16 bits without a conversion."""
    return np.min_scalar_type(max_label) if max_label < 1 << 16 else np.dtype(np.int32)
