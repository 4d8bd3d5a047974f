"""How much each basin counts when steady classes are found."""

import numpy as np

from ...basins.oversegmentation import Oversegmentation
from ...runtime.compilation import Array

_HALO_WEIGHT = 1e-3  # of its area; enough for the basin to join its nearest class
_MIXED_POWER = 3  # of the inlier fraction of a basin with an outlier; one hot pixel hardly counts
_OUTLIER_SCALE = 30.0  # of its distance from the mean; any factor from about 10 acts alike
_MIN_INLIER_FRACTION = 0.5  # of the pixels of a basin whose mean counts as an inlier


def compute_steady_points(oversegmentation: Oversegmentation, rows: Array) -> tuple[Array, Array]:
    """Return the basins' (n, d) attribute `rows` and their (n,) areas, with three adjustments.

    The mean of a basin that is mostly blurred edge understates its contrast. In a gray image such
    a basin counts more, or thin structures such as cortical bone would lose their class. The halo
    of an outlier has a meaningless mean, and hardly counts. The outlier itself moves further away
    and counts less: its split gains as much as before, but takes no part of the nearest class.
    benchmarks/quality_classes.py measures these effects.
    """
    statistics = oversegmentation.statistics
    inlier_fractions = _measure_inlier_fractions(oversegmentation)
    has_outlier, is_outlier = _find_outlier_basins(oversegmentation, inlier_fractions)
    weights = statistics.sizes * (inlier_fractions ** np.where(has_outlier, _MIXED_POWER, 1)).clip(
        _HALO_WEIGHT
    )
    if is_outlier.any():
        center = np.average(rows, 0, weights)
        rows = np.where(is_outlier[:, np.newaxis], center + _OUTLIER_SCALE * (rows - center), rows)
        weights[is_outlier] = statistics.sizes[is_outlier] / _OUTLIER_SCALE**2
    if oversegmentation.image.channel_count > 1:
        return rows, weights
    variances = np.where(has_outlier, 0, statistics.variances[:, 0])
    mean_variance = np.average(variances, weights=weights)
    return rows, weights * np.sqrt(1 + variances / (mean_variance or 1))


def _measure_inlier_fractions(oversegmentation: Oversegmentation) -> Array:
    sizes = oversegmentation.statistics.sizes
    if (inlier_mask := oversegmentation.image.inlier_mask) is None:
        return np.ones(len(sizes))
    return (
        1 - np.bincount(oversegmentation.basins[~inlier_mask], minlength=len(sizes) + 1)[1:] / sizes
    )


def _find_outlier_basins(
    oversegmentation: Oversegmentation, inlier_fractions: Array
) -> tuple[Array, Array]:
    """Return which basins hold an outlier, and which of those have a mean that no inlier's reaches.

    Outliers are clipped, so a few inliers, such as bone beside metal, may have the same value.
    """
    statistics = oversegmentation.statistics
    image = oversegmentation.image
    is_inlier = inlier_fractions > _MIN_INLIER_FRACTION
    if image.inlier_mask is None or not is_inlier.any():
        return np.zeros(len(is_inlier), bool), np.zeros(len(is_inlier), bool)
    low = image.values.min(axis=(1, 2, 3), where=image.inlier_mask, initial=np.inf)
    high = image.values.max(axis=(1, 2, 3), where=image.inlier_mask, initial=-np.inf)
    is_extreme = (statistics.minima <= low) | (statistics.maxima >= high)
    has_outlier = is_extreme.any(axis=1) & (inlier_fractions < 1)
    means = statistics.means
    is_beyond = (means < means[is_inlier].min(axis=0)) | (means > means[is_inlier].max(axis=0))
    return has_outlier, has_outlier & is_beyond.any(axis=1)
