"""Everything about an image that learning classes needs and that strokes do not change."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import scipy

from ..basins.oversegmentation import Oversegmentation
from ..features.dinov2 import BasinEmbeddings, embed_basins
from ..features.multiscale import compute_multiscale_features
from ..runtime.compilation import Array

FEATURE_SETS = ("basic", "dinov2")

# A boundary conducts in proportion to ``area / (1 + gradient / scale) ** power``, and a basin keeps
# its own value in proportion to its size. Scored by benchmarks/quality_teaching.py.
_GRADIENT_SCALE = 4.0  # gray levels of 255 per pixel
_GRADIENT_POWER = 3
_SELF_WEIGHT = 0.1  # per pixel

_cached_features: WeakKeyDictionary[Oversegmentation, dict[str, BasinFeatures]] = (
    WeakKeyDictionary()
)


@dataclass(frozen=True, eq=False)
class BasinFeatures:
    """Descriptors of the basins 1..n of one image.

    Attributes
    ----------
    multiscale : (n, columns) float32 array
    diffusion : sparse (n, n) float32 matrix
        One step of edge-preserving averaging on the basin graph. Its rows sum to 1.
    embeddings : BasinEmbeddings or None
    """

    multiscale: Array
    diffusion: Any
    embeddings: BasinEmbeddings | None


def get_basin_features(oversegmentation: Oversegmentation, feature_set: str) -> BasinFeatures:
    """Return the features of one of `FEATURE_SETS`, cached while `oversegmentation` lives."""
    cached = _cached_features.setdefault(oversegmentation, {})
    if feature_set not in cached:
        if feature_set == "dinov2":
            embeddings = embed_basins(oversegmentation)
            basic = get_basin_features(oversegmentation, "basic")
            cached[feature_set] = BasinFeatures(basic.multiscale, basic.diffusion, embeddings)
        else:
            diffusion = _build_diffusion_matrix(oversegmentation)
            multiscale = compute_multiscale_features(oversegmentation, diffusion)
            cached[feature_set] = BasinFeatures(multiscale, diffusion, None)
    return cached[feature_set]


def _build_diffusion_matrix(oversegmentation: Oversegmentation) -> Any:
    adjacency = oversegmentation.adjacency
    image = oversegmentation.image
    volumes = oversegmentation.statistics.sizes * image.spacing.prod() / image.min_spacing
    gradients = np.maximum(adjacency.height_sums / adjacency.areas, 0)
    conductances = adjacency.areas / (1 + gradients / _GRADIENT_SCALE) ** _GRADIENT_POWER
    first, second = (adjacency.pairs - 1).T
    nodes = np.arange(len(volumes), dtype=np.int32)
    rows = np.r_[first, second, nodes]
    weights = np.r_[conductances, conductances, _SELF_WEIGHT * volumes]
    weights /= np.bincount(rows, weights)[rows]
    return scipy.sparse.csr_array((weights.astype(np.float32), (rows, np.r_[second, first, nodes])))
