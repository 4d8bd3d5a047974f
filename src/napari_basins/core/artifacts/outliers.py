"""Intensity outliers: debris, hot pixels and implants, as opposed to sparse signal.

Both lie far beyond the bulk of the histogram. They are the signal if they are spread over the
image, or if the bulk is only noise, so that there is nothing else to segment.
"""

from typing import NamedTuple

import numpy as np

from ..image.multichannel import MultichannelImage
from ..image.sampling import take_pixels
from ..runtime.compilation import Array
from .morphology import dilate_mask

type Interval = tuple[float, float]

# All constants are checked by benchmarks/fit_classes.py, on clean images and on disturbed ones.
_MIN_SAMPLE_SIZE = 2048  # pixels
_MAX_OUTLIER_FRACTION = 0.05  # of the pixels, at each end of the histogram
_MIN_OUTLIER_COUNT = 6  # sampled pixels
_MIN_OUTLIER_FRACTION = 0.0005  # of the pixels; fewer move no statistic unless they are far out
_VARIOGRAM_SAMPLE_SIZE = 1 << 14  # pixels
_MIN_TAIL_FRACTION = 0.004  # of the pixels; a histogram's tail continues while it holds as many
_FENCE_DISTANCE = 1.00071  # bulk ranges; not round, so that no integer value lies on a fence
_SPARSE_FENCE_DISTANCE = 3 * _FENCE_DISTANCE  # ranges of a sparse signal
_BLOCK_COUNT = 256
_MAX_BLOCK_FRACTION = 0.15  # of the blocks may contain outliers
_MAX_DUST_FRACTION = 0.025  # of the pixels; walls that outline cells cover more
_SHORT_LAG = 1  # pixels
_LONG_LAG = 12  # pixels
_MIN_VARIOGRAM_RATIO = 1.6  # between the two lags; white noise has 1
_SPARSE_QUANTILE = 0.75  # of a sparse signal; debris that is smaller than it stays above
_HALO_WIDTH = 5  # pixels around an outlier that its blur and the filters reach


class Tails(NamedTuple):
    """What lies far beyond the bulk of a histogram.

    Attributes
    ----------
    fences : (low, high) or None
        Values beyond them are outliers. None if there are no outliers.
    signal_range : (low, high) or None
        An interval that the intensity range must cover, because sparse signal reaches that far.
    """

    fences: Interval | None = None
    signal_range: Interval | None = None


def classify_tails(
    image: MultichannelImage, indices: Array, ordered: Array, expects_sparse_signal: bool
) -> Tails:
    """Classify the extremes of `image`, whose channels share one scale.

    `indices` are those of a pixel sample, and `ordered` is that sample, sorted, as float64. Unless
    the method `expects_sparse_signal`, a few scattered specks on a structured bulk are outliers.
    """
    if len(indices) < _MIN_SAMPLE_SIZE:
        return Tails()
    low, high = _find_fences(ordered)
    tails = ordered[: ordered.searchsorted(low)], ordered[ordered.searchsorted(high, "right") :]
    if max(map(len, tails)) < _MIN_OUTLIER_COUNT:
        return Tails()

    pixels = take_pixels(image.values, indices)
    if _has_structure(image.values, exclude_outliers(image, ((low, high),)), indices):
        is_outlier = _is_beyond(pixels, (low, high))
        is_far = _is_beyond(pixels, (1.5 * low - 0.5 * high, 1.5 * high - 0.5 * low))
        if is_outlier.mean() < _MIN_OUTLIER_FRACTION and is_far.sum() < _MIN_OUTLIER_COUNT:
            return Tails()
        is_dust = not expects_sparse_signal and is_outlier.mean() < _MAX_DUST_FRACTION
        if is_dust or not _is_widespread(image, indices[is_outlier], (low, high)):
            return Tails(fences=(low, high))

    median = ordered[len(ordered) // 2]
    dark, bright = (
        float(tail[int(_SPARSE_QUANTILE * len(tail))] if len(tail) else median)
        for tail in (tails[0][::-1], tails[1])
    )
    distance = _SPARSE_FENCE_DISTANCE * max(bright - dark, high - low)
    fences = dark - distance, bright + distance
    outlier_count = np.count_nonzero(_is_beyond(pixels, fences))
    return Tails(fences if outlier_count >= _MIN_OUTLIER_COUNT else None, (dark, bright))


def exclude_outliers(image: MultichannelImage, fences: tuple[Interval | None, ...]) -> Array | None:
    """Return the statistics mask of `image` without outliers and their halo.

    `fences` has an entry for each channel, or a single one that all channels share.
    """
    if not any(fences):
        return image.statistics_mask
    is_outlier = np.zeros(image.grid_shape, bool)
    for index, channel in enumerate(image.values):
        if channel_fences := fences[index % len(fences)]:
            is_outlier |= _is_beyond(channel[np.newaxis], channel_fences)
    if image.mask is not None:
        is_outlier &= image.mask
    radii = np.ceil(np.round(_HALO_WIDTH * image.min_spacing / image.spacing, 3)).astype(int)
    is_inlier = ~dilate_mask(is_outlier, radii)
    if image.statistics_mask is not None:
        is_inlier &= image.statistics_mask
    return is_inlier if is_inlier.any() else image.statistics_mask


def _find_fences(ordered: Array) -> Interval:
    """Grow the bulk of sorted values along its tails, up to where they thin out."""
    first = int(_MAX_OUTLIER_FRACTION * len(ordered))
    last = len(ordered) - 1 - first
    tail_count = int(_MIN_TAIL_FRACTION * len(ordered))
    while True:
        distance = _FENCE_DISTANCE * (ordered[last] - ordered[first])
        low, high = ordered[first] - distance, ordered[last] + distance
        next_first = min(first, int(ordered.searchsorted(low)) + tail_count)
        next_last = max(last, int(ordered.searchsorted(high, "right")) - 1 - tail_count)
        if (next_first, next_last) == (first, last):
            return float(low), float(high)
        first, last = next_first, next_last


def _is_beyond(pixels: Array, fences: Interval) -> Array:
    low, high = np.array(fences)  # as float64, so that no narrow dtype rounds them
    return ((pixels < low) | (pixels > high)).any(axis=0)


def _shift_indices(
    shape: tuple[int, ...], mask: Array | None, indices: Array, lag: int
) -> tuple[Array, Array]:
    """Return the pairs of flat indices in `mask` that are `lag` apart along the longest axis."""
    axis = int(np.argmax(shape))
    stride = int(np.prod(shape[axis + 1 :]))
    indices = indices[indices // stride % shape[axis] + lag < shape[axis]]
    if mask is not None:
        indices = indices[mask.ravel()[indices + lag * stride]]
    return indices, indices + lag * stride


def _has_structure(values: Array, mask: Array | None, indices: Array) -> bool:
    """Return whether the variogram rises inside `mask`, unlike that of noise and shading."""
    indices = indices[:: 1 + len(indices) // _VARIOGRAM_SAMPLE_SIZE]
    if mask is not None:
        indices = indices[mask.ravel()[indices]]
    semivariances = []
    for lag in (_SHORT_LAG, _LONG_LAG):
        pairs = _shift_indices(values.shape[1:], mask, indices, lag)
        first, second = (take_pixels(values, side).astype(np.float64) for side in pairs)
        semivariances.append(((first - second) ** 2).sum() / max(first.size, 1))
    return bool(semivariances[1] > _MIN_VARIOGRAM_RATIO * semivariances[0])


def _is_widespread(image: MultichannelImage, indices: Array, fences: Interval) -> bool:
    """Return whether outliers of more than one pixel occur in many blocks of the image."""
    shape = image.grid_shape
    indices, neighbors = _shift_indices(shape, image.statistics_mask, indices, 1)
    is_extended = _is_beyond(take_pixels(image.values, neighbors), fences)
    if is_extended.sum() < len(indices) / 4:
        return False  # hot pixels
    side_count = round(_BLOCK_COUNT ** (1 / np.count_nonzero(np.array(shape) > 1)))
    block_shape = np.minimum(shape, side_count)
    positions = np.transpose(np.unravel_index(indices[is_extended], shape))
    blocks = np.ravel_multi_index(tuple((positions * block_shape // shape).T), tuple(block_shape))
    return bool(len(np.unique(blocks)) > _MAX_BLOCK_FRACTION * block_shape.prod())
