"""An `ImageFile` as the arguments of napari's ``add_image`` and ``add_labels``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from napari.utils.colormaps import CyclicLabelColormap

from ...core.image.axes import SPATIAL_AXES, is_rgb
from ...core.runtime.compilation import Array
from ...io.geometry import AFFINE_AXES, Geometry
from ...io.image_file import ImageFile
from ...io.label_colors import compute_label_colors
from ...io.units import get_unit_name
from ..layers.metadata import ORIENTATION_KEY, ORIGIN_KEY, FileOrigin

type LayerData = tuple[Any, dict[str, Any], str]

SOFT_TISSUE_WINDOW = (-160, 240)  # Hounsfield units: radiology's level 40 and width 400

_RGB_COLORMAPS = ("red", "green", "blue")  # OME-Zarr stores a color slide as three channels
_CHANNEL_COLORMAPS = ("green", "magenta", "cyan", "yellow", "red", "blue")
_MAX_COLORED_LABEL = 4096  # bounds the size of a colormap
_EXTRA_COLOR_COUNT = 64  # for the labels that the user adds

# A CT has fat or air below the first bound, and little above the second, which is dense bone.
_CT_PERCENTILE_BOUNDS = (-70, 3100)  # Hounsfield units, for the 1st and 99th percentile
_MIN_SOFT_TISSUE_FRACTION = 0.05  # of a CT's voxels
_CT_SAMPLE_SIZE = 100_000


def create_image_layers(image: ImageFile, files: Sequence[Path], name: str) -> list[LayerData]:
    """Return one layer for an RGB image, and else one per channel."""
    channels = image.layers()
    layers = []
    for index, levels in enumerate(channels):
        settings = _get_common_settings(
            image, files, index if len(channels) > 1 else None, len(channels)
        )
        settings |= {"name": name, "rgb": is_rgb(image.axes, image.data.shape)}
        if len(channels) > 1:
            colormaps = _RGB_COLORMAPS if len(channels) == 3 else _CHANNEL_COLORMAPS
            settings["name"] = f"{name} {settings['metadata'][ORIGIN_KEY].channel_name}"
            settings["colormap"] = colormaps[index % len(colormaps)]
            settings["blending"] = "additive"
        elif _is_ct(image):
            settings["contrast_limits"] = SOFT_TISSUE_WINDOW
        layers.append((levels if image.coarser else levels[0], settings, "image"))
    return layers


def create_labels_layer(labels: ImageFile, files: Sequence[Path], name: str) -> LayerData:
    """Return the layer of a result of `read_labels`, with its names and colors."""
    settings = _get_common_settings(labels, files, None, 1) | {"name": name}
    if labels.label_names:
        names = labels.label_names
        settings["features"] = {"index": list(names), "name": list(names.values())}
    if labels.label_colors and max(labels.label_colors) <= _MAX_COLORED_LABEL:
        colors = np.ones((max(labels.label_colors) + _EXTRA_COLOR_COUNT, 4))
        colors[:, :3] = compute_label_colors(np.arange(len(colors)))
        colors[list(labels.label_colors), :3] = list(labels.label_colors.values())
        colors[0] = 0
        settings["colormap"] = CyclicLabelColormap(colors=colors)
    return [labels.data, *labels.coarser] if labels.coarser else labels.data, settings, "labels"


def _get_common_settings(
    image: ImageFile, files: Sequence[Path], channel_index: int | None, channel_count: int
) -> dict[str, Any]:
    axes = image.label_axes
    geometry = image.geometry
    paths = tuple(str(file.resolve()) for file in files)
    origin = FileOrigin(paths, image.series or 0, channel_index, image.channel_names, channel_count)
    unit_name = get_unit_name(geometry.unit) or "pixel"
    settings: dict[str, Any] = {
        "scale": [geometry.get_step(axis) for axis in axes],
        "translate": [geometry.origin.get(axis, 0.0) for axis in axes],
        "units": [unit_name if axis in SPATIAL_AXES else "pixel" for axis in axes],
        "axis_labels": list(axes.lower()),
        "multiscale": bool(image.coarser),
        "metadata": {ORIGIN_KEY: origin},
    }
    if geometry.is_anatomical or not geometry.is_axis_aligned:
        offsets, signs, orientation = _split_affine(geometry)
        settings["translate"] = [offsets.get(axis, 0.0) for axis in axes]
        settings["affine"] = np.diag([*(signs.get(axis, 1.0) for axis in axes), 1.0])
        settings["metadata"][ORIENTATION_KEY] = orientation.tolist()
    return settings


def _split_affine(geometry: Geometry) -> tuple[dict[str, float], dict[str, float], Array]:
    """Return the offset and the sign of each axis, and the (4, 4) affine from napari's world.

    napari cannot slice an oblique volume, so its world runs along the image's own axes. The signs
    give the radiological convention: the patient's left or posterior is to the right, and
    posterior or inferior is down. The writer restores the patient's coordinates with the affine.
    """
    directions = geometry.affine[:3, :3] / list(geometry.steps.values())
    patient_axes = abs(directions).argmax(axis=0)
    signs = np.sign(directions[patient_axes, range(3)])
    signs[:2] *= np.where(patient_axes[:2] == AFFINE_AXES.index("Z"), -1, 1)
    if not geometry.is_anatomical:
        signs[:] = 1
    offsets = np.linalg.solve(directions, geometry.affine[:3, 3])
    orientation = np.eye(4)
    orientation[:3, :3] = directions * signs
    if "Z" not in geometry.axes:
        orientation[:3, 3] = directions[:, 2] * offsets[2]
    return (
        dict(zip(AFFINE_AXES, offsets.tolist(), strict=True)),
        dict(zip(AFFINE_AXES, signs.tolist(), strict=True)),
        orientation,
    )


def _is_ct(image: ImageFile) -> bool:
    """Return whether the values are Hounsfield units; NIfTI and NRRD do not store a modality."""
    if not image.geometry.is_anatomical or image.data.dtype.kind not in "if":
        return False
    sample = image.data.flat[
        np.random.default_rng(0).integers(image.data.size, size=_CT_SAMPLE_SIZE)
    ]
    low, high = np.percentile(np.nan_to_num(sample), (1, 99))
    is_soft_tissue = (sample >= SOFT_TISSUE_WINDOW[0]) & (sample <= SOFT_TISSUE_WINDOW[1])
    return (
        low < _CT_PERCENTILE_BOUNDS[0]
        and high < _CT_PERCENTILE_BOUNDS[1]
        and is_soft_tissue.mean() > _MIN_SOFT_TISSUE_FRACTION
    )
