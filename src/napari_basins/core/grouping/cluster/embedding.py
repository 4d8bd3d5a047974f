"""DINOv2 embeddings as the attributes of cluster analysis."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from ...basins.oversegmentation import Oversegmentation
from ...features import dinov2
from ...runtime.compilation import Array

_COMPONENT_COUNT = 8  # the k-d trees of the linkage and the classifier slow down with more


@dataclass(frozen=True, eq=False)
class NearestEmbeddingClassifier:
    """Gives each basin the class of the fitted basin whose embedding is nearest.

    Attributes
    ----------
    components : (columns, k) float32 array
        The principal axes of the fitted image's embeddings.
    features : (n, k) float32 array
        The projected embeddings of the fitted basins, sorted so as to hide where they lay.
    labels : (n,) int32 array
    """

    components: Array
    features: Array
    labels: Array

    def get_chunk_margin(self, ndim: int) -> float:
        """Return the distance, in finest-axis pixels, over which pixels affect a label."""
        return dinov2.CHUNK_MARGIN

    def predict(self, oversegmentation: Oversegmentation) -> Array:
        """Return the int32 LUT from the basins 0..n to their classes."""
        features = dinov2.embed_basins(oversegmentation).project_rows(self.components)
        return np.r_[np.int32(0), self.labels[self._kd_tree.query(features)[1]]]

    @cached_property
    def _kd_tree(self) -> Any:
        return scipy.spatial.KDTree(self.features)


def compute_principal_embeddings(oversegmentation: Oversegmentation) -> tuple[Array, Array]:
    """Return the (n, k) float32 projections of the basins, and the (columns, k) principal axes."""
    embeddings = dinov2.embed_basins(oversegmentation)
    areas = oversegmentation.statistics.sizes @ embeddings.pooling  # 0 outside the mask
    covariance = np.cov(embeddings.patches, rowvar=False, bias=True, aweights=areas)
    components = np.linalg.eigh(covariance).eigenvectors[:, -_COMPONENT_COUNT:].astype(np.float32)
    return embeddings.project_rows(components), components


def fit_nearest_embedding_classifier(
    oversegmentation: Oversegmentation, lut: Array
) -> NearestEmbeddingClassifier:
    """Fit to the classes that `lut` gives the basins."""
    features, components = compute_principal_embeddings(oversegmentation)
    order = np.argsort(features[:, -1], kind="stable")
    return NearestEmbeddingClassifier(components, features[order], lut[1:][order])
