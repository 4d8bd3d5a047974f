"""The stored keys of each classifier. docs/formats.md describes them."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ...core.features.attributes import Standardization, count_attribute_columns
from ...core.grouping.cluster.classifier import NearestBasinClassifier
from ...core.pipeline.recipe import Recipe
from ...core.runtime.compilation import Array
from ..records import Record, require_array
from .ensemble_records import ClassEnsembleRecord, NearestEmbeddingRecord, check_classifier_labels


class StandardizationRecord(Record):
    value_class = Standardization
    scales: tuple[tuple[float, float], ...]


class NearestBasinRecord(Record):
    value_class = NearestBasinClassifier
    kind: Literal["nearest-basin"] = "nearest-basin"
    attributes: tuple[str, ...]
    standardization: StandardizationRecord
    metric: str
    features: Annotated[Array, require_array(np.float64, 2)]
    labels: Annotated[Array, require_array(np.int32, 1)]

    @model_validator(mode="after")
    def check_consistency(self) -> Self:
        Recipe(attributes=self.attributes, metric=self.metric)  # validates both names
        if len(self.standardization.scales) != len(self.attributes):
            raise ValueError("standardization needs one scale for each attribute")
        if not 0 < len(self.labels) == len(self.features):
            raise ValueError("labels needs one entry for each row of features")
        return self

    def check_model(self, channel_count: int, count: int) -> None:
        """Raise unless the classifier fits the model that holds it."""
        if self.features.shape[1] != count_attribute_columns(self.attributes, channel_count):
            raise ValueError(f"features does not fit channel_count={channel_count}")
        check_classifier_labels(self.labels, count)


ClassifierRecord = Annotated[
    NearestBasinRecord | NearestEmbeddingRecord | ClassEnsembleRecord, Field(discriminator="kind")
]
