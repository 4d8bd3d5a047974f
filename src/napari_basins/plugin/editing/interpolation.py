"""Fills in the slices between annotated ones, as one undo step."""

from functools import partial

import numpy as np
from napari.components import ViewerModel

from ...core.annotation.boxes import get_full_box
from ...core.annotation.editor import Edit
from ...core.annotation.interpolation import interpolate_labels
from ...core.image.axes import SPATIAL_AXES
from ...core.runtime.compilation import Array
from ..jobs.runner import Job, JobRunner
from ..layers.region import Region
from .annotation import Annotation, FrameIndex
from .commands import AnnotationCommands


def fill_between_slices(
    viewer: ViewerModel, commands: AnnotationCommands, runner: JobRunner
) -> None:
    """Interpolate the displayed frame along the axis that the slice slider moves along."""
    annotation = commands.require_annotation(may_create=False)
    labels = annotation.editor.labels.copy()
    frame_index = annotation.find_frame_index()
    offset = viewer.dims.ndim - annotation.layer.ndim
    spatial_axes = [offset + i for i, axis in enumerate(annotation.axes) if axis in SPATIAL_AXES]
    if len(spatial_axes) < 3 or frame_index is None:
        raise ValueError("Filling between slices needs a volume.")
    axis = spatial_axes.index(min(spatial_axes, key=viewer.dims.order.index))
    spacing = Region.from_level(annotation.layer, annotation.axes).get_spacing()

    def apply_edit(edit: Edit) -> None:
        if commands.annotation is annotation:
            viewer.status = f"{_fill_unlabeled(annotation, frame_index, edit):,} pixels changed"

    compute = partial(_compute_edit, labels, axis, spacing)
    runner.submit(Job(compute, apply_edit, commands.documents.active))


def _compute_edit(labels: Array, axis: int, spacing: Array) -> Edit:
    filled = interpolate_labels(labels, axis, spacing=spacing)
    if np.array_equal(filled, labels):
        raise ValueError(
            "There is nothing to fill. Paint a label on two slices with a gap between them, "
            "and view the slices that you painted."
        )
    return Edit.from_mask(get_full_box(labels.shape), filled != labels, filled)


def _fill_unlabeled(annotation: Annotation, frame_index: FrameIndex, edit: Edit) -> int:
    """Apply `edit`, except where the user has painted while it was computed."""
    editor = annotation.create_editor(frame_index)
    with annotation.group_edits():
        pixel_count = editor.apply_edit(edit.select_pixels(editor.labels[edit.indices] == 0))
    annotation.invalidate_index()
    return pixel_count
