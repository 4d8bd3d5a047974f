"""Whether the blobs of an image are processed noise: denoised, enlarged or compressed.

Seeds exceed white noise by a wide margin, but the strongest of many blobs of correlated noise can
still pass for a nucleus.
"""

import math

import numpy as np

from ...image.multichannel import MultichannelImage
from ...image.sampling import sample_indices
from ...runtime.compilation import Array
from .candidates import Pyramid
from .scale_space import PyramidLevel, estimate_white_noise
from .scoring import MIN_EVIDENT_PROBABILITY

# Measured on the empty fields and labeled images of benchmarks/fit_nuclei.py, and on glas_colon.
# The mean probability of the best blob's peers is below the first in most noise, below the second
# in Gaussian noise, and below the third in posterized noise, whose blobs have sharp edges.
_MAX_MEAN_PROBABILITY = 0.46
_MAX_WHITE_MEAN_PROBABILITY = 0.56
_MAX_POSTERIZED_MEAN_PROBABILITY = 0.75
# Of the seed response. A normal distribution has 0 and 3, and blurred photon counts have up to the
# last.
_MAX_SKEWNESS = 0.25
_MAX_KURTOSIS = 4.5
_MAX_PHOTON_KURTOSIS = 6.0
# The ratio of the noise estimates of two consecutive coarse levels is about 0.55 in noise, however
# it was filtered, and about 1 in tissue, which has structure at every scale.
_MAX_WHITE_RATIO = 0.78
_MAX_TISSUE_RATIO = 1.3  # a higher one comes from shading
_COARSE_LEVEL_OFFSET = 4  # octaves above the level on which the blobs were found
_MIN_COARSE_SIZE = 200  # pixels of that level, for a reliable ratio
_SAMPLE_SIZE = 1 << 15  # pixels
_MAX_POSTERIZED_VALUE_COUNT = 32
_MAX_RANGE_RATIO = 2.0  # of the range above the most frequent value to that below
_MIN_PLATEAU_FRACTION = 0.4  # of the pixels; far fewer photon counts equal their neighbor's


def is_noise(pyramid: Pyramid, peer_evidence: Array, radius: float) -> bool:
    """Return whether blobs of `radius`, with the result of `get_peer_evidence`, are noise."""
    if peer_evidence.mean() < _MAX_POSTERIZED_MEAN_PROBABILITY and _is_posterized(pyramid.signal):
        return True
    mean = float(peer_evidence.sum() / (len(peer_evidence) + 1))  # a few peers may be chance
    if mean >= _MAX_WHITE_MEAN_PROBABILITY:
        return False
    level = pyramid.levels[pyramid.get_level_index(radius)]
    skewness, kurtosis = _compute_moments(level, radius)
    is_gaussian = abs(skewness) < _MAX_SKEWNESS and kurtosis < _MAX_KURTOSIS
    is_improbable = mean < _MAX_MEAN_PROBABILITY
    ratio = _compute_coarse_ratio(level)
    if ratio is None or ratio > _MAX_TISSUE_RATIO:
        return is_gaussian and bool(is_improbable or peer_evidence.max() < MIN_EVIDENT_PROBABILITY)
    is_photon_noise = is_improbable and kurtosis < _MAX_PHOTON_KURTOSIS
    return ratio < _MAX_WHITE_RATIO and (is_gaussian or is_photon_noise)


def _compute_moments(level: PyramidLevel, radius: float) -> tuple[float, float]:
    """Return the skewness and the kurtosis of the response to blobs of `radius`."""
    responses = level.blur_for_blobs(radius) - level.blur_for_blobs(math.sqrt(2) * radius)
    responses = responses.ravel()[:: 1 + responses.size // _SAMPLE_SIZE].astype(float)
    scores = (responses - responses.mean()) / (responses.std() or 1)
    return float(np.mean(scores**3)), float(np.mean(scores**4))


def _compute_coarse_ratio(level: PyramidLevel) -> float | None:
    """Return how the detail changes over an octave far above a 2D `level`; None if unknown."""
    if level.ndim > 2:
        return None
    for _ in range(_COARSE_LEVEL_OFFSET - 1):
        level = level.decimate()
    coarser_level = level.decimate()
    noise, coarser_noise = (estimate_white_noise(each, 1) for each in (level, coarser_level))
    is_reliable = coarser_level.values.size >= _MIN_COARSE_SIZE and noise and coarser_noise
    return coarser_noise / noise if is_reliable else None


def _is_posterized(signal: MultichannelImage) -> bool:
    """Return whether `signal` consists of plateaus at a few values on both sides of its mode."""
    pixels = signal.values[0].ravel()
    indices = sample_indices(signal.grid_shape, signal.mask)
    sample = pixels[indices]
    values, counts = np.unique(sample, return_counts=True)
    mode = values[counts.argmax()]
    if not 2 < len(values) <= _MAX_POSTERIZED_VALUE_COUNT:
        return False
    if values[-1] - mode > _MAX_RANGE_RATIO * (mode - values[0]):  # nuclei on a background
        return False
    is_plateau = (sample == pixels[indices - 1])[sample != mode]
    return bool(is_plateau.mean() > _MIN_PLATEAU_FRACTION)
