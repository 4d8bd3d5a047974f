"""The stored keys of the classifiers on learned features. docs/formats.md describes them."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import model_validator

from ...core.features.dinov2 import count_embedding_columns
from ...core.features.multiscale import count_multiscale_features
from ...core.grouping.cluster.embedding import NearestEmbeddingClassifier
from ...core.learning.class_ensemble import ClassEnsemble, LinearProbe
from ...core.runtime.compilation import Array
from ..records import Record, require_array
from .tree_records import TreeEnsembleRecord


class LinearProbeRecord(Record):
    value_class = LinearProbe
    weights: Annotated[Array, require_array(np.float32, 2)]
    offsets: Annotated[Array, require_array(np.float32, 1)]


class ClassEnsembleRecord(Record):
    value_class = ClassEnsemble
    kind: Literal["class-ensemble"] = "class-ensemble"
    labels: Annotated[Array, require_array(np.int32, 1)]
    ndim: Literal[2, 3]
    trees: TreeEnsembleRecord
    probe: LinearProbeRecord | None

    @model_validator(mode="after")
    def check_consistency(self) -> Self:
        class_counts = {len(self.labels), self.trees.values.shape[1]}
        if self.probe:
            class_counts |= {self.probe.weights.shape[1], len(self.probe.offsets)}
        if len(class_counts) > 1:
            raise ValueError("trees and probe need one output for each of labels")
        return self

    def check_model(self, channel_count: int, count: int) -> None:
        """Raise unless the classifier fits the model that holds it."""
        feature_counts = [count_multiscale_features(channel_count, rgb) for rgb in (False, True)]
        if self.trees.feature_count not in feature_counts:
            raise ValueError(f"trees does not fit channel_count={channel_count}")
        if self.probe:
            _check_embedding_rows("probe", self.probe.weights, channel_count)
        check_classifier_labels(self.labels, count)


class NearestEmbeddingRecord(Record):
    value_class = NearestEmbeddingClassifier
    kind: Literal["nearest-embedding"] = "nearest-embedding"
    components: Annotated[Array, require_array(np.float32, 2)]
    features: Annotated[Array, require_array(np.float32, 2)]
    labels: Annotated[Array, require_array(np.int32, 1)]

    @model_validator(mode="after")
    def check_consistency(self) -> Self:
        shape = len(self.labels), self.components.shape[1]
        if self.features.shape != shape or not self.features.size:
            raise ValueError("features needs a row for each label and a column for each component")
        return self

    def check_model(self, channel_count: int, count: int) -> None:
        """Raise unless the classifier fits the model that holds it."""
        _check_embedding_rows("components", self.components, channel_count)
        check_classifier_labels(self.labels, count)


def _check_embedding_rows(key: str, weights: Array, channel_count: int) -> None:
    if len(weights) != count_embedding_columns(channel_count):
        raise ValueError(f"{key} does not fit channel_count={channel_count}")


def check_classifier_labels(labels: Array, count: int) -> None:
    """Raise unless the `labels` of a classifier lie in 0..`count`."""
    if not 0 <= labels.min() <= labels.max() <= count:
        raise ValueError(f"labels must be from 0 to count={count}")
