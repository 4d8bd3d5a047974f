"""The stored keys of a tree ensemble. docs/formats.md describes them."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import PositiveInt, model_validator

from ...core.learning.tree_ensemble import TreeEnsemble
from ...core.runtime.compilation import Array
from ..records import Record, require_array


class TreeEnsembleRecord(Record):
    value_class = TreeEnsemble
    feature_count: PositiveInt
    roots: Annotated[Array, require_array(np.int32, 1)]
    split_features: Annotated[Array, require_array(np.int32, 1)]
    thresholds: Annotated[Array, require_array(np.float32, 1)]
    children: Annotated[Array, require_array(np.int32, 2)]
    values: Annotated[Array, require_array(np.float32, 2)]
    link: Literal["identity", "logistic"]

    @model_validator(mode="after")
    def check_indices(self) -> Self:
        self.build_value()  # validates them, so that the error names this record's key
        return self
