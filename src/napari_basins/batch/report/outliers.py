"""Detection of images whose statistics differ from those of the others."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...core.runtime.compilation import Array
from .summary import ImageSummary

# The modified z-score above which a value is an outlier (Iglewicz and Hoaglin, 1993).
MAX_Z_SCORE = 3.5
# The median absolute deviation of a normal distribution, in standard deviations.
_NORMAL_MAD = 0.6745
# Among near-identical images every difference has a high z-score, so it must also be this large.
MIN_RATIO = 1.5  # for counts, sizes and contrast
MIN_FRACTION_DIFFERENCE = 0.1
MIN_IMAGE_COUNT = 4  # with fewer, the median does not represent the batch


def find_outliers(summaries: Sequence[ImageSummary]) -> list[list[str]]:
    """Return for each image the reasons to inspect it, as sentences; most have none."""
    reasons = [["No labels."] if summary.is_empty else [] for summary in summaries]
    # Empty images would widen the spread, and so hide other outliers.
    magnitudes = [{} if summary.is_empty else summary.get_magnitudes() for summary in summaries]
    for index, name, value, median in _find_deviations(magnitudes, is_logarithmic=True):
        reasons[index].append(f"{name}: {value:,.4g}; typically {median:,.4g}.")
    fractions = [{} if summary.is_empty else summary.get_fractions() for summary in summaries]
    for index, name, value, median in _find_deviations(fractions, is_logarithmic=False):
        reasons[index].append(f"{name}: {value:.0%}; typically {median:.0%}.")
    return reasons


def _find_deviations(
    rows: list[dict[str, float]], is_logarithmic: bool
) -> Iterator[tuple[int, str, float, float]]:
    """Yield the row index, column name, value and column median of each outlier."""
    for name in dict.fromkeys(name for row in rows for name in row):
        indices = [index for index, row in enumerate(rows) if name in row]
        if len(indices) < MIN_IMAGE_COUNT:
            continue
        values = np.array([rows[index][name] for index in indices], float)
        if is_logarithmic:
            logarithms = np.log(values.clip(np.finfo(float).tiny))
            is_outlier = _exceeds_spread(logarithms, np.log(MIN_RATIO))
        else:
            is_outlier = _exceeds_spread(values, MIN_FRACTION_DIFFERENCE)
        median = float(np.median(values))
        for position in np.flatnonzero(is_outlier):
            yield indices[position], name, float(values[position]), median


def _exceeds_spread(values: Array, min_deviation: float) -> Array:
    deviations = np.abs(values - np.median(values))
    return deviations > max(min_deviation, MAX_Z_SCORE * np.median(deviations) / _NORMAL_MAD)
