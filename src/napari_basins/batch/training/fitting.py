"""Fitting a model to image files, with or without label files."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.pipeline.model import Model
from ...core.pipeline.segmentation import segment_image
from ...core.pipeline.training import train_model
from ...core.runtime.progress import emit_warning
from ...io.image_file import ImageFile
from ..chunked.lazy_result import segment_lazily
from ..frames import Frame, Frames
from ..inputs import Input
from ..sampling import sample_frames
from ..series import clamp_count, plan_frames
from ..task import Task
from .pairs import AnnotatedImage, iterate_labeled_frames

MAX_FITTED_IMAGES = 8  # bounds the time and memory of fitting


def fit_labeled(annotated_images: Sequence[AnnotatedImage], task: Task) -> Model:
    """Learn from label files, as `fit_model` does from arrays. Their class names are kept."""
    images = []
    label_arrays = []
    names: dict[int, str] = {}
    for annotated in annotated_images:
        image = task.read_image(annotated.input)
        labels = annotated.read_labels(image)
        names |= labels.label_names
        frames = _build_frames(annotated.input, image, task)
        for _, frame, frame_labels in iterate_labeled_frames(frames, labels):
            images.append(frame.read_image())
            label_arrays.append(frame_labels)
    model = train_model(images, label_arrays, task.recipe)
    return model.replace(names=names) if model.finds_classes else model


def fit_unlabeled(inputs: Sequence[Input], task: Task) -> Model:
    """Return the model of a cut: of classes that all `inputs` share, or of one image's objects.

    A model is returned as it is.
    """
    if task.model:
        return task.model
    if len(inputs) > 1 and not task.recipe.finds_classes:
        raise ValueError(f"Without --labels, objects are fitted on one image, not {len(inputs)}.")
    sampled_inputs = select_fitted_images(inputs)
    series = [_build_frames(item, task.read_image(item), task) for item in sampled_inputs]
    frames = [image_frames[index] for image_frames in series for index in image_frames]
    if len(series) > 1:
        sample = segment_image(sample_frames(_crop_to_common_shape(frames), True), task.recipe)
        return sample.to_model(clamp_count(sample, task.count))
    first_method = plan_frames(series[0], task)[0][0]
    if isinstance(first_method, Model):  # the classes of a time series
        return first_method
    result = segment_lazily(frames[0], task.recipe)
    for note in result.sample.notes:
        emit_warning(note)
    return result.to_model(task.count and clamp_count(result.sample, task.count))


def select_fitted_images[Item](images: Sequence[Item]) -> list[Item]:
    """Return at most `MAX_FITTED_IMAGES` evenly spaced items, with the first and the last."""
    positions = np.linspace(0, len(images) - 1, MAX_FITTED_IMAGES).round().astype(int)
    return [images[position] for position in np.unique(positions)]


def _build_frames(item: Input, image: ImageFile, task: Task) -> Frames:
    return Frames(image.standardize_layout(), maps=task.read_maps(item, image))


def _crop_to_common_shape(frames: list[Frame]) -> list[Frame]:
    """Return the central part of each frame that has the shape of the smallest ones."""
    layouts = dict.fromkeys(f"{len(f.shape)}D with {len(f.pixels)} channels" for f in frames)
    if len(layouts) > 1:
        raise ValueError(f"The images must have one layout, but are {' and '.join(layouts)}.")
    shape = np.min([frame.shape for frame in frames], axis=0)
    cropped_frames = []
    for frame in frames:
        start = (frame.shape - shape) // 2
        box = tuple(map(slice, start, start + shape, strict=True))
        maps = {name: values[box] for name, values in frame.rescaled_maps.items()}
        cropped_frames.append(replace(frame, pixels=frame.pixels[:, *box], maps=maps))
    return cropped_frames
