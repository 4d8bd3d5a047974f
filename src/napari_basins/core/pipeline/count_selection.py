"""The last stage: the assessment curve, and the suggested count."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..basins.oversegmentation import Oversegmentation
from ..evaluation.assessment import Curve, compute_curve
from ..grouping.base import Grouping

_MAX_CURVE_POINTS = 128


@dataclass(frozen=True, eq=False)
class CountSelection:
    """Rates the cuts of a grouping. The curve is computed only if it is read or decides the count.

    The last four fields are the recipe's parameters of the same names.
    """

    oversegmentation: Oversegmentation
    grouping: Grouping
    assessment: str
    error: str
    min_count: int
    max_count: int | None

    @cached_property
    def suggested_count(self) -> int:
        """The count that `assessment` selects."""
        if (method_count := self._get_method_count()) is not None:
            return method_count
        if self.assessment == "gap":
            return self.curve.largest_gap()
        return self.curve.best("Q" if self.assessment == "method" else self.assessment)

    @cached_property
    def curve(self) -> Curve:
        """F, F' and Q from `min_count` to `max_count`."""
        counts = set(sample_counts(self.grouping.clamp(self.min_count), self._get_last_count()))
        if (method_count := self._get_method_count()) is not None:
            counts.add(method_count)  # which may be below `min_count`, or 0
        statistics = self.oversegmentation.statistics
        return compute_curve(statistics, self.grouping, sorted(counts), self.error)

    def _get_last_count(self) -> int:
        return self.grouping.clamp(self.max_count or self.grouping.counts[-1])

    def _get_method_count(self) -> int | None:
        if self.assessment != "method" or self.grouping.suggested is None:
            return None
        return min(self.grouping.suggested, self._get_last_count())


def sample_counts(first: int, last: int, max_length: int = _MAX_CURVE_POINTS) -> list[int]:
    """Return the counts `first`..`last`; of more than `max_length`, a geometric progression."""
    if last - first < max_length:
        return list(range(first, last + 1))
    return np.unique(np.geomspace(first, last, max_length).round().astype(int)).tolist()
