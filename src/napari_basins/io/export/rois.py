"""Labels as an ImageJ ROI set, through roifile."""

import math
import zipfile
from collections.abc import Mapping

import numpy as np
from roifile import ROI_TYPE, ImagejRoi

from ...core.runtime.compilation import Array
from ..atomic import PathLike, atomic_write
from ..formats.imagej_roi import LABEL_PROPERTY, NAME_PROPERTY
from ..image_file import Color
from .outlines import Outline, trace_outlines

# The segment types of java.awt.geom.PathIterator, which encode a composite ROI.
_MOVE_TO = 0
_LINE_TO = 1
_CLOSE = 4
_MAX_INT16 = (1 << 15) - 1  # bounds the coordinates and the vertex count of a plain polygon


def save_rois(
    labels: Array,
    axes: str,
    path: PathLike,
    names: Mapping[int, str] | None = None,
    colors: Mapping[int, Color] | None = None,
) -> None:
    """Write one ROI per label and plane, which covers exactly that label's pixels.

    A ROI is named by its label, then its frame and slice from 1, then its entry in `names`.
    """
    frame_count = math.prod(n for axis, n in zip(axes, labels.shape, strict=True) if axis == "T")
    slice_count = labels.shape[axes.index("Z")] if "Z" in axes else 1
    with (
        atomic_write(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for outline in trace_outlines(labels, axes):
            roi = _create_roi(outline)
            identifier = str(outline.label)
            if frame_count > 1:
                identifier += f"-t{outline.frame_index + 1}"
            if slice_count > 1:
                identifier += f"-z{outline.slice_index + 1}"
            if frame_count * slice_count > 1:
                roi.position = outline.frame_index * slice_count + outline.slice_index + 1
                roi.t_position = outline.frame_index + 1
                roi.z_position = outline.slice_index + 1
            name = " ".join((names or {}).get(outline.label, "").split())
            roi.name = f"{identifier} {name}".rstrip()
            roi.properties = {LABEL_PROPERTY: outline.label} | (
                {NAME_PROPERTY: name} if name else {}
            )
            if color := (colors or {}).get(outline.label):
                roi.stroke_color = bytes([255, *(round(255 * value) for value in color[:3])])
            archive.writestr(f"{identifier}.roi", roi.tobytes())


def _create_roi(outline: Outline) -> ImagejRoi:
    rings = [ring[:-1] for polygon in outline.polygons for ring in polygon]
    vertices = np.concatenate(rings)
    left, top = vertices.min(axis=0).tolist()
    right, bottom = vertices.max(axis=0).tolist()
    if len(rings) == 1 and max(right, bottom, len(vertices)) <= _MAX_INT16:
        roi = ImagejRoi(roitype=ROI_TYPE.TRACED, n_coordinates=len(vertices))
        roi.integer_coordinates = (vertices - (left, top)).astype(np.int32)
    else:
        segments = []
        for ring in rings:
            types = np.r_[_MOVE_TO, np.full(len(ring) - 1, _LINE_TO)]
            segments += [np.c_[types, ring].ravel(), [_CLOSE]]
        path = np.concatenate(segments).astype(np.float32)
        roi = ImagejRoi(roitype=ROI_TYPE.RECT, multi_coordinates=path, shape_roi_size=len(path))
    # The bounds are 16-bit; ImageJ computes those of a composite ROI from its path.
    roi.left, roi.top, roi.right, roi.bottom = np.minimum(
        (left, top, right, bottom), _MAX_INT16
    ).tolist()
    return roi
