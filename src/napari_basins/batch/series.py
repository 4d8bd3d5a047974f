"""Segmentation of all frames of an image file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.evaluation.assessment import Curve
from ..core.image.maps import Maps
from ..core.pipeline.model import RecipeOrModel
from ..core.pipeline.result import Result
from ..core.pipeline.segmentation import segment_image
from ..core.runtime.optional import import_optional
from ..core.runtime.progress import emit_warning, report_progress
from ..io.image_file import ImageFile
from .chunked.labeling import check_chunk_support, label_chunks_with_nuclei
from .chunked.lazy_result import segment_lazily
from .frames import Frames
from .series_classes import SeriesProfile
from .task import Task


@dataclass(frozen=True)
class SegmentedImage:
    """An image file with its labels.

    Attributes
    ----------
    labels : NumPy or Dask array
        On the image's `label_axes`; lazy if it is processed in chunks.
    count : int or None
        Of the classes (of a model, those that occur), or of the objects in the first frame; None
        for objects in chunks.
    curve : Curve or None
        Of the first frame or of the sample, if the task has the extra "curve".
    nuclei : NumPy or Dask array, or None
        Like `labels`, if the method finds the nucleus of each cell.
    parents : dict of int to int, or None
        With tracking, the label that divided into each daughter.
    notes : tuple of str
        What was chosen automatically, such as a channel.
    """

    image: ImageFile
    frames: Frames
    labels: Any
    count: int | None
    curve: Curve | None
    nuclei: Any = None
    parents: dict[int, int] | None = None
    notes: tuple[str, ...] = ()


def segment_file(
    image: ImageFile, task: Task, mask: Any = None, maps: Maps | None = None
) -> SegmentedImage:
    """Label all frames of `image`. They share their classes. See `Frames` for the rest."""
    frames = Frames(image, mask, maps)
    uses_chunks = task.uses_chunks(image)
    recipe_or_model = task.recipe_or_model
    if task.tracks:
        _check_tracking_support(frames, uses_chunks)
    if uses_chunks:
        check_chunk_support(recipe_or_model)
    frame_methods, count, curve = plan_frames(frames, task)

    has_nuclei = task.can_write("nuclei")
    labels = _FrameStack(frames, uses_chunks)
    nuclei = _FrameStack(frames, uses_chunks) if has_nuclei else None
    counts = []
    class_labels: set[int] = set()
    notes: list[str] = []
    for position, index in enumerate(frames):
        report_progress(f"Frame {position + 1} of {len(frames)}", position / len(frames))
        if uses_chunks:
            lazy_result = segment_lazily(frames[index], frame_methods[position], task.chunk_side)
            result = lazy_result.sample
            counts.append(clamp_count(result, count))
            model = lazy_result.to_model(count and counts[-1])
            frame_labels, frame_nuclei = label_chunks_with_nuclei(
                frames[index], model, task.chunk_side
            )
            del lazy_result
        else:
            result = segment_image(frames[index].read_image(), frame_methods[position])
            counts.append(clamp_count(result, count))
            frame_labels = result.labels(counts[-1])
            frame_nuclei = result.get_nuclei(counts[-1]) if has_nuclei else None
        if task.model and task.model.finds_classes:  # its labels need not be consecutive
            class_labels.update(np.unique(result.grouping.lut(counts[-1])).tolist())
        labels.append(frame_labels)
        if nuclei is not None:
            nuclei.append(frame_nuclei)
        curve = curve or _get_curve(result, task)
        notes += result.notes
        del result, frame_labels, frame_nuclei  # before the next frame allocates

    label_array = labels.get_array()
    nucleus_array = None if nuclei is None else nuclei.get_array()
    parents = _link_frames(frames, label_array, nucleus_array) if task.tracks else None
    first_count = None
    if recipe_or_model.finds_classes:
        first_count = len(class_labels - {0}) if task.model else counts[0]
    elif not uses_chunks:  # filters may have removed some objects of the cut
        first_count = int(label_array[frames.get_label_index(frames.first_index)].max())
    return SegmentedImage(
        image, frames, label_array, first_count, curve, nucleus_array, parents, tuple(notes)
    )


def clamp_count(result: Result, count: int | None) -> int:
    """Return the nearest count that `result` has, with a warning if it is not `count`."""
    clamped_count = result.grouping.clamp(count or result.suggested)
    if count not in (None, clamped_count):
        emit_warning(f"The count is clamped from {count} to {clamped_count}.")
    return clamped_count


class _FrameStack:
    """Collects a label array for each frame, in their order, on the label axes of the image."""

    def __init__(self, frames: Frames, is_lazy: bool) -> None:
        self._frames = frames
        self._indices = iter(frames)
        self._lazy_arrays: list[Any] = []
        self._array = None if is_lazy else np.empty(frames.label_shape, np.int32)

    def append(self, labels: Any) -> None:
        if self._array is None:
            self._lazy_arrays.append(labels)
        else:
            self._array[self._frames.get_label_index(next(self._indices))] = labels

    def get_array(self) -> Any:
        if self._array is not None:
            return self._array
        dask_array = import_optional("dask.array", "large")
        shape = (*self._frames.time_shape, *self._lazy_arrays[0].shape)
        labels = dask_array.stack(self._lazy_arrays).reshape(shape)
        label_axes = self._frames.image.label_axes
        time_axes = [index for index, axis in enumerate(label_axes) if axis == "T"]
        return dask_array.moveaxis(labels, range(len(time_axes)), time_axes)


def plan_frames(
    frames: Frames, task: Task
) -> tuple[Sequence[RecipeOrModel], int | None, Curve | None]:
    """Return each frame's recipe or model, the count to cut at, and the curve of any sample."""
    method = task.recipe_or_model
    is_fixed = task.model and not task.recipe.correct_illumination
    if len(frames) == 1 or not method.finds_classes or is_fixed:
        return [method] * len(frames), task.count, None
    profile = SeriesProfile.from_frames([frames[index] for index in frames], method)
    if task.model:
        return profile.adapt_model(task.model), None, None
    sample = segment_image(profile.read_sample(), method)
    model = sample.to_model(clamp_count(sample, task.count))
    return profile.adapt_model(model, is_fitted_on_sample=True), None, _get_curve(sample, task)


def _check_tracking_support(frames: Frames, uses_chunks: bool) -> None:
    if not frames.time_shape or sum(length > 1 for length in frames.time_shape) > 1:
        raise ValueError(
            f"--track needs one time axis, but the axes are {frames.image.axes}. "
            "Set them with --axes, such as TYX."
        )
    if uses_chunks:
        raise ValueError("--track needs whole frames, so it cannot work in chunks.")


def _link_frames(frames: Frames, labels: Any, nuclei: Any) -> dict[int, int]:
    """Renumber `labels` and any `nuclei` in place, and return the parent of each daughter."""
    from ..core.tracking.linking import Linker

    linker = Linker(frames.image.spacing)
    for position, index in enumerate(map(frames.get_label_index, frames)):
        report_progress("Linking frames", position / len(frames))
        labels[index] = linker.link_frame(labels[index])
        if nuclei is not None:
            nuclei[index] = np.where(nuclei[index], labels[index], 0)
    return linker.parents


def _get_curve(result: Result, task: Task) -> Curve | None:
    return result.curve if "curve" in task.extras else None
