"""Fitting a model to the user's labels, for every interface."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..basins.oversegmentation import Oversegmentation
from ..grouping.methods import METHODS
from ..grouping.spec import BasinClassifier
from ..image.multichannel import MultichannelImage
from ..learning.examples import TrainingExample
from ..regions.labels import validate_labels
from ..runtime.compilation import Array
from ..runtime.progress import report_progress
from .fitted import FittedParameters
from .model import Model
from .recipe import Recipe
from .stages import Pipeline

_MAX_LABEL = np.iinfo(np.int32).max


def train_model(
    images: Sequence[MultichannelImage], labels: Sequence[ArrayLike], recipe: Recipe
) -> Model:
    """Learn from one label array for each image, in the way that the recipe's method declares."""
    spec = recipe.method_spec
    if not spec.is_trainable:
        trainable_names = [name for name, other in METHODS.items() if other.is_trainable]
        raise ValueError(
            f"method={recipe.method!r} cannot learn from labels. "
            f"Use a recipe whose method is one of: {', '.join(trainable_names)}."
        )
    label_arrays = [validate_training_labels(*pair) for pair in zip(labels, images, strict=True)]
    if not any(array.any() for array in label_arrays):
        raise ValueError("labels is 0 everywhere inside the mask, so there is nothing to learn.")
    _check_images_match(images, recipe)

    first_oversegmentation, fitted = Pipeline(images[0]).oversegment(recipe)
    examples = [TrainingExample(first_oversegmentation, label_arrays[0])]
    for image, array in zip(images[1:], label_arrays[1:], strict=True):
        # As when the model is applied: only classes share the first image's intensity scale.
        pipeline = Pipeline(image, fitted=fitted.for_other_frames() if spec.finds_classes else None)
        examples.append(TrainingExample(pipeline.oversegment(recipe)[0], array))

    report_progress("Learning", 0.8)
    if spec.learn_classifier is not None:
        classifier = spec.learn_classifier(examples, recipe.get_settings())
        max_label = max(int(array.max()) for array in label_arrays)
        return build_class_model(first_oversegmentation, recipe, fitted, classifier, max_label)
    assert spec.learn_grouping is not None
    learned = spec.learn_grouping(examples, recipe.get_settings())
    return _build_object_model(images[0], recipe, replace(fitted, learned=learned))


def validate_training_labels(labels: ArrayLike, image: MultichannelImage) -> Array:
    """Return `labels` as a new (Z, Y, X) int32 array that is 0 outside the image's mask."""
    array = validate_labels(labels, image.shape, "labels").reshape(image.grid_shape)
    check_label_range(array)
    array = array.astype(np.int32, order="C")
    if image.mask is not None:
        array *= image.mask
    return array


def check_label_range(labels: Array) -> None:
    """Raise unless integer `labels` fit in int32."""
    if not np.can_cast(labels.dtype, np.int32) and int(labels.max()) > _MAX_LABEL:
        raise ValueError(f"labels must be at most {_MAX_LABEL:,}, but holds {labels.max():,}.")


def build_class_model(
    oversegmentation: Oversegmentation,
    recipe: Recipe,
    fitted: FittedParameters,
    classifier: BasinClassifier,
    max_label: int,
) -> Model:
    """Return the model of a classifier that was taught on `oversegmentation`."""
    image = oversegmentation.image
    return Model(
        recipe=recipe,
        fitted=replace(fitted, grouping=None, learned=None),
        channel_count=image.channel_count,
        is_rgb=image.is_rgb,
        map_names=tuple(image.maps),
        fingerprint=image.fingerprint,
        count=max_label,
        classifier=classifier,
    )


def _check_images_match(images: Sequence[MultichannelImage], recipe: Recipe) -> None:
    channel_counts = [len(recipe.channels or range(image.channel_count)) for image in images]
    if len(set(channel_counts)) > 1:
        raise ValueError(f"images must have equally many channels, but have {channel_counts}.")
    axis_counts = [len(image.active_axes) for image in images]
    if len(set(axis_counts)) > 1:
        raise ValueError(f"images must all be 2D or all 3D, but have {axis_counts} spatial axes.")


def _build_object_model(
    image: MultichannelImage, recipe: Recipe, fitted: FittedParameters
) -> Model:
    """Return the model of the suggested cut of `image`."""
    return Pipeline(image, fitted=fitted).run(recipe, release_cache=True).to_model()
