"""Cluster analysis: basins with similar attributes form a class, adjacent or not."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ...basins.oversegmentation import Oversegmentation
from ...features.attributes import Attribute, compute_standardized_attributes
from ...image.multichannel import MultichannelImage
from ...image.validation import Spacing
from ...learning.class_ensemble import learn_class_ensemble
from ...runtime.compilation import Array
from ..base import Hierarchy
from ..spec import BasinClassifier, MethodSpec, Settings
from .bisection import rebuild_by_bisection
from .classifier import fit_nearest_basin_classifier
from .embedding import compute_principal_embeddings, fit_nearest_embedding_classifier
from .linkage import compute_merges
from .weights import compute_steady_points


def cluster(
    image: ArrayLike,
    basins: ArrayLike,
    attributes: Sequence[Attribute] = ("mean", "std"),
    standardize: str | None = None,
    metric: str = "euclidean",
    linkage: str = "ward",
    *,
    weighted: bool = False,
    channel_axis: int | None = None,
    spacing: Spacing = None,
    mask: ArrayLike | None = None,
) -> Hierarchy:
    """Group basins into classes by hierarchical cluster analysis.

    Parameters
    ----------
    image : ([Z,] Y, X) array, with channels on any one further axis
    basins : ([Z,] Y, X) integer array
        Any numbering; 0 is left out. The grouping's `basins` are renumbered 1..n, in order.
    attributes : sequence of str or callable
        From "size", "mean", "variance", "std", "spread", "min" and "max". A function, such as
        `numpy.median`, is given the values of one basin in one channel.
    standardize : {None, "z-score", "range", "max", "sum"}
        The channels of an attribute are standardized together, which preserves colour.
    metric, linkage : str
        As in `linkage`.
    weighted : bool
        Count each basin by its area, not once.
    channel_axis, spacing, mask
        As in `segment`.

    Returns
    -------
    Grouping
        Nested cuts for the counts 1..n.

    Examples
    --------
    >>> cluster([[1, 9, 2, 8]], [[1, 2, 3, 4]]).labels(2)
    array([[1, 2, 1, 2]], dtype=int32)
    """
    multichannel = MultichannelImage.from_array(image, channel_axis, spacing, mask).to_float()
    attributes = (attributes,) if isinstance(attributes, str) else attributes
    oversegmentation = Oversegmentation.from_basins(multichannel, basins)
    return cluster_basins(oversegmentation, attributes, standardize, metric, linkage, weighted)


def cluster_basins(
    oversegmentation: Oversegmentation,
    attributes: Sequence[Attribute] = ("mean",),
    standardize: str | None = None,
    metric: str = "euclidean",
    linkage: str = "ward",
    weighted: bool = False,
    steady: bool = False,
    features: str = "basic",
) -> Hierarchy:
    """Run `cluster` on an oversegmentation. `steady` rebuilds the top of the tree by bisection."""
    sizes = oversegmentation.statistics.sizes
    if features == "dinov2":
        rows = compute_principal_embeddings(oversegmentation)[0].astype(np.float64)
    else:
        rows, _ = compute_standardized_attributes(
            oversegmentation.statistics, attributes, standardize
        )
    weights = sizes if weighted else np.ones(len(sizes))
    if weighted and steady:
        rows, weights = compute_steady_points(oversegmentation, rows)
    pairs, heights = compute_merges(rows, linkage, metric, weights)
    tree = Hierarchy.from_merges(oversegmentation.shaped_basins, sizes, pairs, heights)
    return rebuild_by_bisection(tree, rows, weights, sizes) if steady else tree


def _fit_classifier(
    oversegmentation: Oversegmentation, lut: Array, settings: Settings
) -> BasinClassifier:
    if settings["features"] == "dinov2":
        return fit_nearest_embedding_classifier(oversegmentation, lut)
    return fit_nearest_basin_classifier(oversegmentation, lut, settings)


CLUSTER = MethodSpec[None](
    group=lambda oversegmentation, fitted, **settings: (
        cluster_basins(oversegmentation, **settings),
        None,
    ),
    parameter_names=(
        "features",
        "attributes",
        "standardize",
        "metric",
        "linkage",
        "weighted",
        "steady",
    ),
    fit_classifier=_fit_classifier,
    learn_classifier=learn_class_ensemble,
    supports_chunks=lambda settings: True,
)
