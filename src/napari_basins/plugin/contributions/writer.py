"""napari's writer of Labels layers."""

from typing import Any

import napari
import numpy as np
from napari.layers import Image, Labels, Layer

from ...core.runtime.compilation import Array
from ...io.geometry import AFFINE_AXES, Geometry
from ...io.image_file import Color, ImageFile
from ...io.label_files import write_labels
from ...io.units import convert_length, normalize_unit
from ..layers.geometry import GEOMETRY_ATTRIBUTES, get_layer_axes, get_level_data
from ..layers.metadata import ORIENTATION_KEY
from ..layers.tracked_labels import read_feature_names

_COLORED_SUFFIXES = (".seg.nrrd", ".zip")
_ORIENTATION_TOLERANCE = 1e-4  # DICOM stores direction cosines with about six digits


def write_layer(path: str, data: Any, settings: dict[str, Any]) -> list[str]:
    """Write one Labels layer from its data and the `settings` that napari passes."""
    keys = {*GEOMETRY_ATTRIBUTES, "name", "metadata", "features", "colormap"} & set(settings)
    save_labels(path, Labels(data, **{key: settings[key] for key in keys}))
    return [path]


def save_labels(path: str, layer: Labels) -> None:
    """Write a layer with its geometry, in patient coordinates if its image has them."""
    like = ImageFile(get_level_data(layer), _get_geometry(layer))
    colors = _get_colors(layer) if path.lower().endswith(_COLORED_SUFFIXES) else None
    write_labels(path, like.data, like, read_feature_names(layer), colors)


def _get_geometry(layer: Layer) -> Geometry:
    axes = get_layer_axes(layer).replace("C", "T")
    indices = [axes.index(axis) for axis in AFFINE_AXES if axis in axes]
    origin = np.array(layer.data_to_world(np.zeros(layer.ndim)))
    basis = np.transpose([layer.data_to_world(step) - origin for step in np.eye(layer.ndim)])
    units = [str(layer.units[index]) for index in indices]
    factors = np.array([convert_length(1.0, unit, units[0]) for unit in units])
    affine = np.eye(4)
    affine[: len(indices), : len(indices)] = (
        factors[:, np.newaxis] * basis[np.ix_(indices, indices)]
    )
    affine[: len(indices), 3] = factors * origin[indices]
    return Geometry(axes, _get_orientation(layer) @ affine, normalize_unit(units[0]))


def _get_orientation(layer: Layer) -> Array:
    """Return the affine from the world to the patient.

    A layer from napari's own button has none, and takes that of the images that it covers.
    """
    if ORIENTATION_KEY in layer.metadata:
        return np.array(layer.metadata[ORIENTATION_KEY])
    viewer = napari.current_viewer()
    images = [item for item in viewer.layers if isinstance(item, Image)] if viewer else []
    images = [image for image in images if _have_same_extent(image, layer)] or images
    affines = [
        item.metadata[ORIENTATION_KEY] for item in images if ORIENTATION_KEY in item.metadata
    ]
    if affines and not np.allclose(affines, affines[0], atol=_ORIENTATION_TOLERANCE):
        raise ValueError(
            f"The open images have different orientations. Close all but that of {layer.name!r}."
        )
    return np.array(affines[0]) if affines else np.eye(4)


def _have_same_extent(first: Layer, second: Layer) -> bool:
    return first.ndim == second.ndim and np.allclose(first.extent.world, second.extent.world)


def _get_colors(layer: Labels) -> dict[int, Color]:
    labels = np.unique(np.asarray(get_level_data(layer))).astype(np.int64)
    labels = labels[labels > 0]
    colors = layer.colormap.map(labels).tolist()
    return {label: (r, g, b) for label, (r, g, b, _) in zip(labels.tolist(), colors, strict=True)}
