"""The nearest-neighbour classifier that carries a cut of a cluster tree to other images."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from ...basins.oversegmentation import Oversegmentation
from ...features.attributes import (
    Attribute,
    Standardization,
    compute_attributes,
    compute_standardized_attributes,
)
from ...runtime.compilation import Array
from ...runtime.progress import emit_warning
from ..spec import Settings
from .linkage.metrics import METRICS

# Pixels, by the number of axes. Flat areas of photographs give basins hundreds of pixels wide; see
# `benchmarks/batch.py --only stitching`.
_CHUNK_MARGINS = {2: 96, 3: 16}


@dataclass(frozen=True, eq=False)
class NearestBasinClassifier:
    """Gives each basin the class of the most similar fitted basin.

    Nearest centroids would reproduce only about 90% of a Ward cut.

    Attributes
    ----------
    features : (n, columns) float64 array
        The standardized attributes of the fitted basins. Their lexicographic order reveals
        nothing of where they lay.
    labels : (n,) int32 array
    """

    attributes: tuple[Attribute, ...]
    standardization: Standardization
    metric: str
    features: Array
    labels: Array

    def get_chunk_margin(self, ndim: int) -> float:
        """Return the distance, in finest-axis pixels, over which pixels affect a label."""
        return _CHUNK_MARGINS[ndim]

    def predict(self, oversegmentation: Oversegmentation) -> Array:
        """Return the int32 LUT from the basins 0..n to their classes."""
        attribute_values = compute_attributes(oversegmentation.statistics, self.attributes)
        features = self.standardization.apply(attribute_values)
        self._check_feature_range(features)
        return np.r_[np.int32(0), self.predict_features(features)]

    def predict_features(self, features: Array) -> Array:
        """Return the class of each row of standardized attributes."""
        if features.shape == self.features.shape:
            # The fitted basins keep their classes, even where a cut separates identical rows.
            order = _argsort_rows(features)
            if np.array_equal(features[order], self.features):
                return self.labels[np.argsort(order)]
        if features.shape[1] == 1:
            midpoints = (self.features[1:, 0] + self.features[:-1, 0]) / 2
            return self.labels[np.searchsorted(midpoints, features[:, 0])]
        return self.labels[self._kd_tree.query(self._embed_rows(features))[1]]

    @cached_property
    def _kd_tree(self) -> Any:
        return scipy.spatial.KDTree(self._embed_rows(self.features), balanced_tree=False)

    def _embed_rows(self, features: Array) -> Array:
        """Apply the metric's embedding. An appended zero row fixes its number of columns."""
        return METRICS[self.metric].prepare(np.r_[features, 0 * features[:1]])[:-1]

    def _check_feature_range(self, features: Array) -> None:
        low = self.features.min(axis=0)
        high = self.features.max(axis=0)
        if (abs(np.median(features, axis=0) - (low + high) / 2) > high - low).any():
            emit_warning("This image is far brighter or darker than the one that gave the classes.")


def build_nearest_basin_classifier(
    attributes: tuple[Attribute, ...],
    standardization: Standardization,
    metric: str,
    features: Array,
    labels: Array,
) -> NearestBasinClassifier:
    """Build the classifier from rows of `features` in any order."""
    order = _argsort_rows(features)
    return NearestBasinClassifier(
        attributes, standardization, metric, features[order], labels[order].astype(np.int32)
    )


def fit_nearest_basin_classifier(
    oversegmentation: Oversegmentation, lut: Array, settings: Settings
) -> NearestBasinClassifier:
    """Fit to the basins whose label in `lut` is not 0."""
    attributes = settings["attributes"]
    features, standardization = compute_standardized_attributes(
        oversegmentation.statistics, attributes, settings["standardize"]
    )
    labels = lut[1:]
    is_labeled = labels > 0
    return build_nearest_basin_classifier(
        attributes, standardization, settings["metric"], features[is_labeled], labels[is_labeled]
    )


def _argsort_rows(features: Array) -> Array:
    return np.lexsort(features.T[::-1])
