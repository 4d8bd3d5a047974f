"""The test of whether a fitted field is shading.

A smooth field can always absorb some real structure. So it is kept only if it also makes the
classes tighter, if the local differences confirm it, or if it leaves one texture everywhere.
"""

from typing import NamedTuple

import numpy as np

from ..runtime.compilation import Array
from .patch_sample import BANDWIDTH, BLACK_QUANTILE, FieldEstimate, PatchSample


class Evidence(NamedTuple):
    """What a field of one degree must achieve.

    Attributes
    ----------
    min_start_gain : float
        The entropy gain, in nats a patch, from which a first estimate is refined.
    min_gain, max_error_ratio : float
        The entropy gain that suffices if the within-class error also falls to this fraction.
    min_overlap_gain : float
        The entropy gain that suffices if the differences within pairs confirm the field.
    min_texture_gain : float
        The entropy gain that suffices if the corrected frame is uniform.
    """

    min_start_gain: float
    min_gain: float
    max_error_ratio: float
    min_overlap_gain: float
    min_texture_gain: float


# benchmarks/fit_classes.py checks these across data sets. A higher degree absorbs more real
# structure, so it needs more evidence.
EVIDENCE = {
    2: Evidence(0.03, 0.15, 0.96, 0.3, 0.1),
    4: Evidence(0.2, 0.5, 0.6, 1.0, 0.5),
    6: Evidence(0.5, 0.8, 0.5, np.inf, 0.8),
}
MAX_GAIN_GROWTH = 1.6  # the factor by which refinement raises the entropy gain of a first field
MAX_ERROR_REDUCTION = 1.4  # and that by which it lowers the within-class error
# Within-class fractions of the corrected variance. An RGB image may be a photograph, whose sky and
# lighting are smooth without being shading, so it needs more evidence.
MAX_GRAY_CLASS_ERROR = 0.11
MAX_RGB_CLASS_ERROR = 0.05
RGB_GAIN_FACTOR = 1.6  # of `min_overlap_gain`
MAX_BLOCK_VARIANCE = 0.2  # of the corrected variance lies between the blocks of a uniform frame
MAX_CONTRAST_VARIANCE = 0.06  # of the blocks' mean log contrast
MIN_LOCAL_AGREEMENT = 0.45  # fraction of a field that the differences within pairs confirm
MIN_LOCAL_FRACTION = 0.2  # of the corrected variance lies within pairs
MIN_SIGNAL_TO_NOISE = 2.0  # variance within pairs over that of white noise
MIN_SHIFT = 0.15  # root mean square, in standard deviations of the intensity
MAX_GAIN_RATIO = 6.0  # between the brightest and the dimmest part of a frame


def is_promising(
    sample: PatchSample, start: FieldEstimate, entropy_gain: float, evidence: Evidence
) -> bool:
    """Return whether the refinement of `start`, which is slow, could make it evident."""
    return MAX_GAIN_GROWTH * entropy_gain >= evidence.min_overlap_gain * _get_gain_factor(
        sample
    ) or sample.compute_class_error(start) <= MAX_ERROR_REDUCTION * _get_max_class_error(sample)


def is_evident(
    sample: PatchSample, estimate: FieldEstimate, local_estimate: FieldEstimate, evidence: Evidence
) -> bool:
    """Return whether a field is plausible, large enough to matter, and likely.

    `local_estimate` is the field that the differences within pairs give.
    """
    entropy_gain = sample.compute_entropy_gain(estimate)
    if estimate.shifts.std() < MIN_SHIFT or entropy_gain < evidence.min_texture_gain:
        return False
    corrected, gains = sample.correct_values(estimate)
    low_gain, high_gain = np.quantile(gains, [BLACK_QUANTILE, 1 - BLACK_QUANTILE])
    if high_gain > MAX_GAIN_RATIO * low_gain:
        return False
    class_error = sample.compute_class_error(estimate)
    if (
        entropy_gain >= evidence.min_gain
        and class_error <= _get_max_class_error(sample)
        and class_error <= evidence.max_error_ratio * sample.uncorrected_class_error
    ):
        return True
    # Classes that overlap get no tighter. Then the field must leave local structure to classify.
    local_variance = np.diff(corrected.reshape(2, -1), axis=0).var() / 2
    if local_variance < max(
        MIN_LOCAL_FRACTION * corrected.var(), MIN_SIGNAL_TO_NOISE * sample.noise_variance
    ):
        return False
    # It must show between nearby patches, which a step between two large regions does not.
    agreement = (local_estimate.shifts * estimate.shifts).sum() / (estimate.shifts**2).sum()
    min_gain = evidence.min_overlap_gain * _get_gain_factor(sample)
    if entropy_gain >= min_gain and agreement >= MIN_LOCAL_AGREEMENT:
        return True
    return is_uniform(sample, estimate)


def is_uniform(sample: PatchSample, estimate: FieldEstimate) -> bool:
    """Return whether all blocks of the corrected frame have similar means and local contrasts."""
    corrected = sample.correct_values(estimate)[0]
    if _measure_block_variance(corrected, sample.blocks) > MAX_BLOCK_VARIANCE * corrected.var():
        return False
    first, second = corrected.reshape(2, -1)
    contrasts = np.log(abs(second - first) + BANDWIDTH)
    return _measure_block_variance(contrasts, sample.blocks[: len(first)]) <= MAX_CONTRAST_VARIANCE


def _measure_block_variance(values: Array, blocks: Array) -> float:
    return float((np.bincount(blocks, values) / np.bincount(blocks).clip(1))[blocks].var())


def _get_max_class_error(sample: PatchSample) -> float:
    return MAX_RGB_CLASS_ERROR if sample.is_rgb else MAX_GRAY_CLASS_ERROR


def _get_gain_factor(sample: PatchSample) -> float:
    return RGB_GAIN_FACTOR if sample.is_rgb else 1
