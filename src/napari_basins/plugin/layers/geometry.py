"""The axes, pyramid levels and world position of a layer."""

from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer

from ...core.image.axes import guess_axes, validate_axes
from ...core.runtime.compilation import Array

GEOMETRY_ATTRIBUTES = ("scale", "translate", "rotate", "shear", "affine", "units", "axis_labels")

_AXIS_LETTERS = {"time": "T", "channel": "C", "channels": "C"} | {a.lower(): a for a in "TCZYX"}


def get_layer_axes(layer: Layer) -> str:
    """Return the axes that a layer's axis labels name or its shape suggests, without RGB."""
    letters = "".join(_AXIS_LETTERS.get(label.lower(), "?") for label in layer.axis_labels)
    shape = tuple(get_level_shape(layer))
    try:
        return validate_axes(letters, shape)
    except ValueError:
        has_no_channels = isinstance(layer, Labels) or layer.rgb
        return guess_axes((*shape, 3), rgb=True)[:-1] if has_no_channels else guess_axes(shape)


def get_level_count(layer: Layer) -> int:
    """Return the number of pyramid levels."""
    return len(layer.data) if layer.multiscale else 1


def get_level_data(layer: Layer, level: int = 0) -> Any:
    """Return one pyramid level, unread. Converting multiscale data would give the coarsest."""
    return layer.data[level] if layer.multiscale else layer.data


def get_level_shape(layer: Layer, level: int = 0) -> Array:
    """Return the shape of one pyramid level, without the RGB axis."""
    return np.array(get_level_data(layer, level).shape[: layer.ndim])


def get_shear_matrix(layer: Layer) -> Array:
    """Return the shear as a matrix; napari gives an upper triangle as a vector."""
    shear = np.array(layer.shear)
    if shear.ndim == 2:
        return shear
    matrix = np.eye(layer.ndim)
    matrix[np.triu_indices(layer.ndim, 1)] = shear
    return matrix


def get_displayed_slice(viewer: ViewerModel, layer: Layer) -> tuple[slice, ...]:
    """Return the index of the displayed part of a layer's data. It keeps all axes."""
    point = np.round(layer.world_to_data(viewer.dims.point)).astype(int).clip(0)
    offset = viewer.dims.ndim - layer.ndim
    order = [axis - offset for axis in viewer.dims.order if axis >= offset]
    sliced_axes = order[: -viewer.dims.ndisplay]
    return tuple(
        slice(index, index + 1) if axis in sliced_axes else slice(None)
        for axis, index in enumerate(point)
    )


def get_view_corners(viewer: ViewerModel) -> Array:
    """Return the world coordinates of the four corners of the 2D canvas."""
    if viewer.dims.ndisplay == 3:
        raise ValueError("Switch to the 2D view to crop.")
    camera = viewer.scene.camera
    half_size = np.array(viewer.canvas.size) / camera.zoom / 2
    signs = [(-1, -1), (-1, 1), (1, -1), (1, 1)]
    corners = np.tile(viewer.dims.point, (4, 1)).astype(float)
    corners[:, viewer.dims.displayed] = camera.center[-2:] + half_size * signs
    return corners
