"""Bleaching: the loss of contrast along a time series.

Each frame is related to an earlier key frame by a gain and an offset. Quantiles are matched, so
that objects may move. Where the histogram has changed its shape, as when objects grow, appear or
vanish, only the patches that kept their class are matched, and the frame becomes the key frame.
"""

from typing import NamedTuple

import numpy as np

from ..runtime.compilation import Array

# benchmarks/fit_classes.py checks these on simulated series.
_QUANTILES = np.linspace(0.002, 0.998, 128)
_PAIRS = np.triu_indices(len(_QUANTILES), 1)
_MIN_PATCH_COUNT = 64
_MIN_CONTRAST = 9.0  # noise standard deviations; pure noise spans 5.8 between those quantiles
_CLASS_TOLERANCE = 0.3  # of the contrast; a patch that changes more has changed class
_MIN_STATIC_FRACTION = 0.2  # of the signal; with less, the scene moved and all patches are used
_KEY_INLIER_FRACTION = 0.88  # of the quantiles must lie on the line
_STATIC_INLIER_FRACTION = 0.7  # the same, of static patches; a class that changes alone breaks it
_MAX_RESIDUAL = 0.05  # of the contrast; a histogram that deviates more has changed its shape
_MAX_STEP = 0.75  # log gain between consecutive frames; more is a change of scene
MAX_BLEACHED_GAIN = 0.92  # a frame with more of the first frame's contrast is left as it is


class IntensityMap(NamedTuple):
    """The function ``gain * value + offset``."""

    gain: float = 1.0
    offset: float = 0.0

    def apply[Value: (float, Array)](self, value: Value) -> Value:
        """Map a value or an array."""
        return self.gain * value + self.offset

    def invert(self) -> IntensityMap:
        """Return the inverse map."""
        return IntensityMap(1 / self.gain, -self.offset / self.gain)

    def compose(self, inner: IntensityMap) -> IntensityMap:
        """Return the map that applies `inner` first."""
        return IntensityMap(self.gain * inner.gain, self.apply(inner.offset))


class BleachingTracker:
    """Follows one channel through the frames of a series, in order."""

    def __init__(self) -> None:
        self._key_means: Array | None = None
        self._first_to_key = IntensityMap()
        self._key_to_latest = IntensityMap()

    def add_frame(self, means: Array, noise: float) -> IntensityMap:
        """Return the map from the first frame's intensities to this frame's, if it has bleached.

        `means` holds the (n,) means of patches at the same positions in every frame, NaN where
        unusable. `noise` is their standard deviation in a uniform region.
        """
        estimate = None
        keeps_key = False
        if self._key_means is not None:
            is_usable = np.isfinite(self._key_means) & np.isfinite(means)
            pair = self._key_means[is_usable], means[is_usable]
            estimate = _match_quantiles(*pair, self._key_to_latest, _KEY_INLIER_FRACTION)
            keeps_key = estimate is not None
            estimate = estimate or _match_static_patches(*pair, self._key_to_latest)
        self._key_to_latest = estimate or self._key_to_latest
        first_to_latest = self._key_to_latest.compose(self._first_to_key)
        if not keeps_key:
            has_signal = _measure_contrast(means) > _MIN_CONTRAST * noise
            self._key_means = means if has_signal else None
            self._first_to_key = first_to_latest
            self._key_to_latest = IntensityMap()
        return first_to_latest if first_to_latest.gain <= MAX_BLEACHED_GAIN else IntensityMap()


def _measure_contrast(means: Array) -> float:
    finite = means[np.isfinite(means)]
    return float(np.ptp(_compute_quantiles(finite))) if len(finite) >= _MIN_PATCH_COUNT else 0.0


def _compute_quantiles(values: Array) -> Array:
    return np.sort(values)[(_QUANTILES * len(values)).astype(int)]


def _match_static_patches(key: Array, means: Array, previous: IntensityMap) -> IntensityMap | None:
    """Match the quantiles of the patches that are in the same class in `key` and in `means`."""
    if not (tolerance := _CLASS_TOLERANCE * _measure_contrast(key)):
        return None
    is_signal = np.abs(key - np.median(key)) > tolerance
    is_static = np.abs(previous.invert().apply(means) - key) < tolerance
    if is_static[is_signal].mean() < _MIN_STATIC_FRACTION:
        return _match_quantiles(key, means, previous, inlier_fraction=0)
    return _match_quantiles(key[is_static], means[is_static], previous, _STATIC_INLIER_FRACTION)


def _match_quantiles(
    key: Array, means: Array, previous: IntensityMap, inlier_fraction: float
) -> IntensityMap | None:
    """Fit a line to the quantiles by Theil and Sen's median slope, weighted as in least squares.

    Return None if it misses `inlier_fraction` of them, or if its gain is far from `previous`.
    """
    if not _measure_contrast(key):
        return None
    sources = _compute_quantiles(key)
    targets = _compute_quantiles(means)
    runs, rises = (values[_PAIRS[1]] - values[_PAIRS[0]] for values in (sources, targets))
    gain = _compute_weighted_quantile(rises / np.where(runs, runs, 1), 0.5, runs**2)
    if gain <= 0 or abs(np.log(gain / previous.gain)) > _MAX_STEP:
        return None
    estimate = IntensityMap(gain, float(np.median(targets - gain * sources)))
    residuals = np.abs(estimate.invert().apply(targets) - sources) / np.ptp(sources)
    leverages = (sources - sources.mean()) ** 2 + sources.var()
    is_affine = _compute_weighted_quantile(residuals, inlier_fraction, leverages) <= _MAX_RESIDUAL
    return estimate if is_affine else None


def _compute_weighted_quantile(values: Array, fraction: float, weights: Array) -> float:
    return float(np.quantile(values, fraction, weights=weights, method="inverted_cdf"))
