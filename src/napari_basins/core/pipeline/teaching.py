"""Teaching classes stroke by stroke, with everything that strokes do not change cached."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..features import dinov2
from ..image.multichannel import MultichannelImage
from ..learning.basin_features import get_basin_features
from ..learning.class_ensemble import TrainingRows, collect_training_rows, fit_class_ensemble
from ..learning.examples import TrainingExample
from ..regions.labels import validate_labels
from ..runtime.compilation import Array
from .result import Result
from .segmentation import build_class_result, match_channels
from .stages import Pipeline
from .training import build_class_model, check_label_range, validate_training_labels


@dataclass(frozen=True, eq=False)
class ClassPrediction:
    """What a set of strokes teaches.

    Attributes
    ----------
    result : Result
        Its `labels` have the strokes' values, and its `model` reproduces them.
    probabilities : (n, classes) float32 array
        Of the basins 1..n, with the classes in ascending order.
    """

    result: Result
    probabilities: Array

    @cached_property
    def uncertainty(self) -> Array:
        """A float32 LUT over the basins 0..n: 1 where two classes tie, 0 where one is certain."""
        second, first = np.sort(self.probabilities, axis=1)[:, -2:].T
        return np.r_[np.float32(0), (1 - (first - second)).clip(0, 1)]


@dataclass(frozen=True, eq=False)
class TeachingSession:
    """Learns classes from strokes on the basins of a result. It is immutable, for any thread.

    Attributes
    ----------
    result : Result
        Of any recipe. Its `features` parameter selects the feature set. If its method subdivides
        basins, as `nuclei` does, the taught model reproduces the labels only approximately.
    other_rows : tuple of TrainingRows
        What the strokes on other images contribute.
    """

    result: Result
    other_rows: tuple[TrainingRows, ...] = ()

    @property
    def feature_set(self) -> str:
        """One of `FEATURE_SETS`."""
        recipe = self.result.recipe
        return recipe.features if recipe.uses_parameter("features") else "basic"

    def needs_download(self) -> bool:
        """Return whether computing the features would first download a network."""
        return self.feature_set == "dinov2" and dinov2.needs_download()

    def compute_features(self) -> None:
        """Do the slow work ahead of the first stroke. It reports progress and can be cancelled."""
        get_basin_features(self.result.oversegmentation, self.feature_set)

    def with_example(self, image: MultichannelImage, strokes: ArrayLike) -> Self:
        """Return a session that also learns from the strokes on another raw image.

        That image is processed as the taught model would process it, and is not kept.
        """
        recipe = self.result.recipe
        first_image = self.result.oversegmentation.image
        ndim = len(image.active_axes)
        first_ndim = len(first_image.active_axes)
        if ndim != first_ndim:
            raise ValueError(f"image is {ndim}D, but the other painted images are {first_ndim}D.")
        labels = validate_training_labels(strokes, image)
        image = match_channels(image, recipe, first_image.channel_count, first_image.is_rgb)
        pipeline = Pipeline(image, fitted=self.result.fitted.for_other_frames())
        example = TrainingExample(pipeline.oversegment(recipe)[0], labels)
        rows = collect_training_rows(example, self.feature_set)
        return replace(self, other_rows=(*self.other_rows, rows))

    def fit_strokes(self, strokes: ArrayLike) -> ClassPrediction:
        """Learn from `strokes`, shaped like the basins, and classify every basin.

        Raises
        ------
        ValueError
            If all strokes together mark fewer than two classes.
        """
        oversegmentation = self.result.oversegmentation
        labels = validate_labels(strokes, self.result.basins.shape, "strokes")
        check_label_range(labels)
        example = TrainingExample(oversegmentation, labels.reshape(oversegmentation.basins.shape))
        rows = collect_training_rows(example, self.feature_set)
        classifier = fit_class_ensemble([rows, *self.other_rows], oversegmentation)
        probabilities = classifier.predict_probabilities(oversegmentation)
        fitted = self.result.fitted
        max_label = int(classifier.labels[-1])
        model = build_class_model(
            oversegmentation, self.result.recipe, fitted, classifier, max_label
        )
        lut = classifier.select_labels(probabilities)
        result = build_class_result(self.result.source, oversegmentation, fitted, model, lut)
        return ClassPrediction(result, probabilities)
