"""ImageJ ROIs as labels, through roifile. `export.rois` writes them."""

import zipfile
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
from roifile import ROI_COLOR_NONE, ROI_TYPE, ImagejRoi

from ...core.image.axes import rearrange_axes
from ...core.runtime.compilation import Array
from ...core.runtime.memory import check_memory
from ...core.runtime.progress import emit_warning
from ..geometry import Geometry
from ..image_file import Color, ImageFile
from .base import ContentError, check_array_memory

LABEL_PROPERTY = "label"
NAME_PROPERTY = "class"

_AREA_TYPES = (ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
_ARC_VERTEX_COUNT = 256  # per quarter of an ellipse; deviates by under 0.01 pixels at radius 2000


def read_rois(path: Path, like: ImageFile | None) -> ImageFile:
    """Rasterize a .roi file or a ROI set on the grid of `like`, or else on the smallest grid.

    A ROI's label is its "label" property, or else the next unused number. Later ROIs are on top,
    and one without a position is drawn in every plane, as ImageJ shows it.
    """
    all_rois = _load_rois(path)
    rois = [roi for roi in all_rois if roi.roitype in _AREA_TYPES]
    if skipped_count := len(all_rois) - len(rois):
        emit_warning(f"{path.name}: {skipped_count} lines and points have no area and are skipped.")
    like = like or _create_bounding_image(rois)
    stored_labels = [roi.properties.get(LABEL_PROPERTY) for roi in rois]
    valid_labels = [value if type(value) is int and value > 0 else 0 for value in stored_labels]
    free_labels = count(max(valid_labels, default=0) + 1)
    roi_labels = [label or next(free_labels) for label in valid_labels]

    dtype = np.min_scalar_type(max(roi_labels, default=0))
    check_array_memory(like.label_shape, dtype)
    labels = np.zeros(like.label_shape, dtype)
    planes = rearrange_axes(labels, like.label_axes, "TZYX")
    names = {}
    colors: dict[int, Color] = {}
    for roi, label, stored_label in zip(rois, roi_labels, valid_labels, strict=True):
        box, mask = _rasterize_rings(_get_rings(roi), planes.shape[-2:])
        planes[*_select_planes(roi, planes.shape[:2]), *box][..., mask] = label
        if name := _get_class_name(roi) if stored_label else roi.name:
            names[label] = name
        if roi.stroke_color != ROI_COLOR_NONE:
            _, red, green, blue = roi.stroke_color
            colors[label] = (red / 255, green / 255, blue / 255)
    geometry = replace(like.geometry, axes=like.label_axes)
    return ImageFile(
        labels, geometry, "roi", is_labels=True, label_names=names, label_colors=colors
    )


def _load_rois(path: Path) -> list[ImagejRoi]:
    if path.suffix.lower() == ".roi":
        return [ImagejRoi.frombytes(path.read_bytes())]
    with zipfile.ZipFile(path) as archive:
        members = [m for m in archive.infolist() if not m.filename.startswith("__MACOSX/")]
        roi_members = [member for member in members if member.filename.lower().endswith(".roi")]
        if members and not roi_members:
            raise ContentError("it holds no ImageJ ROIs")
        check_memory(sum(member.file_size for member in roi_members), "the ROI set", "Split it.")
        return [ImagejRoi.frombytes(archive.read(member)) for member in roi_members]


def _get_class_name(roi: ImagejRoi) -> str:
    """Return the name property as text; `ImagejRoi.properties` would convert "01" to a number."""
    prefix = f"{NAME_PROPERTY}: "
    lines = roi.props.splitlines()
    return next((line.removeprefix(prefix) for line in lines if line.startswith(prefix)), "")


def _create_bounding_image(rois: Sequence[ImagejRoi]) -> ImageFile:
    extents = [(r.t_position, r.z_position or r.position, r.bottom, r.right) for r in rois]
    shape = np.max([(1, 1, 1, 1), *extents], axis=0)
    sizes = {a: n for a, n in zip("TZYX", shape.tolist(), strict=True) if n > 1 or a in "YX"}
    return ImageFile(np.broadcast_to(0, (*sizes.values(),)), Geometry("".join(sizes)))


def _select_planes(roi: ImagejRoi, stack_shape: tuple[int, ...]) -> list[slice]:
    """Return the slices along T and Z. ImageJ counts from 1, and 0 stands for all."""
    frame_count, slice_count = stack_shape
    numbers = (roi.t_position, roi.z_position)
    if frame_count * slice_count == 1:
        numbers = (0, 0)
    elif min(stack_shape) == 1:  # ImageJ calls the planes of any plain stack slices
        number = max(numbers) or roi.position
        numbers = (number, 0) if frame_count > 1 else (0, number)
    elif roi.position and not any(numbers):
        frame_index, slice_index = divmod(roi.position - 1, slice_count)
        numbers = (frame_index + 1, slice_index + 1)
    if any(number > length for number, length in zip(numbers, stack_shape, strict=True)):
        raise ContentError(
            f"the ROI {roi.name!r} is outside the image's {frame_count} frames and "
            f"{slice_count} slices"
        )
    return [slice(number - 1, number) if number else slice(None) for number in numbers]


def _get_rings(roi: ImagejRoi) -> list[Array]:
    """Return the (n, 2) vertices (x, y) of each ring."""
    is_rounded = roi.roitype == ROI_TYPE.RECT and roi.rounded_rect_arc_size > 0
    if roi.composite or not (roi.roitype == ROI_TYPE.OVAL or is_rounded):
        return [np.asarray(ring, float) for ring in roi.coordinates(multi=True)]
    corner = np.array([roi.left, roi.top], float)
    size = np.array([roi.right, roi.bottom]) - corner
    if roi.subpixelrect:
        corner = np.array([roi.xd, roi.yd])
        size = np.array([roi.widthd, roi.heightd])
    radii = (size if roi.roitype == ROI_TYPE.OVAL else size.clip(0, roi.rounded_rect_arc_size)) / 2
    angles = (np.arange(4 * _ARC_VERTEX_COUNT) + 0.5) * np.pi / (2 * _ARC_VERTEX_COUNT)
    directions = np.c_[np.cos(angles), np.sin(angles)]
    return [corner + size / 2 + np.sign(directions) * (size / 2 - radii) + directions * radii]


def _rasterize_rings(rings: list[Array], shape: tuple[int, ...]) -> tuple[list[slice], Array]:
    """Return the bounding box in a (Y, X) plane, and the mask of the pixel centers inside `rings`.

    This is a scanline fill by the even-odd rule, with the ties of ImageJ's PolygonFiller.
    """
    starts = np.concatenate(rings)
    ends = np.concatenate([np.roll(ring, -1, axis=0) for ring in rings])
    left, top = np.clip(np.floor(starts.min(axis=0)), 0, shape[::-1]).astype(int)
    right, bottom = np.clip(np.ceil(starts.max(axis=0)), 0, shape[::-1]).astype(int)
    y_range = np.sort([starts[:, 1], ends[:, 1]], axis=0)
    first_rows, stop_rows = np.floor(y_range + 0.5).clip(top, bottom).astype(int)
    row_counts = stop_rows - first_rows
    edges = np.repeat(np.arange(len(starts)), row_counts)
    rows = np.arange(len(edges)) + np.repeat(stop_rows - row_counts.cumsum(), row_counts)
    x_deltas, y_deltas = (ends - starts)[edges].T
    crossings = starts[edges, 0] + (rows + 0.5 - starts[edges, 1]) * x_deltas / y_deltas
    columns = np.floor(crossings + 0.5).clip(left, right).astype(int)
    toggles = np.zeros((bottom - top, right - left + 1), bool)
    np.logical_xor.at(toggles, (rows - top, columns - left), True)
    mask = np.logical_xor.accumulate(toggles, axis=1)[:, :-1]
    return [slice(top, bottom), slice(left, right)], mask
