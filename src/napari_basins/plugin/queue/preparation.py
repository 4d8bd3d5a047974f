"""Reading and segmenting an image of a queue before it is shown. It touches no layer."""

from dataclasses import dataclass, replace

import numpy as np

from ...batch.frames import Frames
from ...batch.series import segment_file
from ...batch.task import Task
from ...batch.training.queue import AnnotationQueue
from ...core.image.multichannel import MultichannelImage
from ...core.pipeline.model import Model, RecipeOrModel, get_recipe
from ...core.pipeline.result import Result
from ...core.pipeline.segmentation import segment_image
from ...core.runtime.compilation import Array
from ...core.runtime.progress import emit_warning, get_monitor, use_monitor
from ...io.image_file import ImageFile
from ..jobs.warmup import WARM_UP


@dataclass(frozen=True, eq=False)
class PreparedImage:
    """An image in memory, with the labels to start from.

    Attributes
    ----------
    labels : integer array
        On the image's label axes: the saved annotation if `is_saved`, and else the segmentation.
    method : Recipe or Model
    frame, result : MultichannelImage and Result, or None
        The selected channels and their result. None for a time series, or if segmenting failed.
    warnings : tuple of str
        Held back until the image is shown.
    """

    image: ImageFile
    labels: Array
    names: dict[int, str]
    is_saved: bool
    method: RecipeOrModel
    frame: MultichannelImage | None = None
    result: Result | None = None
    warnings: tuple[str, ...] = ()


def prepare_image(queue: AnnotationQueue, index: int, method: RecipeOrModel) -> PreparedImage:
    """Read an image and its saved annotation, and segment it. Call this in a job."""
    warnings: list[str] = []
    with use_monitor(replace(get_monitor(), on_warning=warnings.append)):
        prepared = _read_image(queue, index, method)
        WARM_UP.wait_until_ready(get_recipe(method))
        try:
            prepared = _add_segmentation(prepared)
        except ValueError as error:  # the image can still be annotated with the brushes
            emit_warning(f"{queue.names[index]} was not segmented: {error}")
    dtype = np.promote_types(np.min_scalar_type(prepared.labels.max()), np.uint16)
    return replace(prepared, labels=prepared.labels.astype(dtype), warnings=tuple(warnings))


def _read_image(queue: AnnotationQueue, index: int, method: RecipeOrModel) -> PreparedImage:
    image = queue.read_image(index)
    if Task(method).uses_chunks(image):
        raise ValueError("The image is too large to annotate whole. Open it on its own.")
    image = replace(image, data=np.asarray(image.data), coarser=())
    saved = queue.read_annotation(index, image)
    labels = np.zeros(image.label_shape, np.uint16) if saved is None else np.asarray(saved.data)
    names = dict(method.names) if isinstance(method, Model) and method.finds_classes else {}
    names |= saved.label_names if saved else {}
    return PreparedImage(image, labels, names, saved is not None, method)


def _add_segmentation(prepared: PreparedImage) -> PreparedImage:
    frames = Frames(prepared.image)
    method = prepared.method
    if len(frames) > 1:
        if prepared.is_saved:
            return prepared
        return replace(prepared, labels=segment_file(prepared.image, Task(method)).labels)
    # In the viewer, layers select the channels, so the recipe of a result selects none.
    recipe = get_recipe(method)
    frame = frames[frames.first_index].read_image().select_channels(recipe.channels)
    recipe = recipe.replace(channels=None)
    result = segment_image(
        frame, method.replace(recipe=recipe) if isinstance(method, Model) else recipe
    )
    result.grouping.precompute(result.curve.counts)
    labels = prepared.labels if prepared.is_saved else result.labels().reshape(frames.label_shape)
    return replace(prepared, labels=labels, frame=frame, result=result)
