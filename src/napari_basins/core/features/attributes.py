"""Attributes: the statistics by which basins are compared, and their standardization."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..regions.statistics import RegionStatistics
from ..runtime.compilation import Array
from ..runtime.registry import get_registered

type Attribute = str | Callable[[Array], float]

# Each gives one row per basin, with one column per channel; "size" has a single column.
ATTRIBUTES: dict[str, Callable[[RegionStatistics], Array]] = {
    "size": lambda statistics: statistics.sizes[:, np.newaxis],
    "mean": lambda statistics: statistics.means,
    "variance": lambda statistics: statistics.variances,
    "std": lambda statistics: np.sqrt(statistics.variances),
    "spread": lambda statistics: statistics.maxima - statistics.minima,
    "min": lambda statistics: statistics.minima,
    "max": lambda statistics: statistics.maxima,
}

# Each gives the offset and the divisor of one attribute, with its channels pooled.
STANDARDIZATIONS: dict[str, Callable[[Array], tuple[float, float]]] = {
    "none": lambda values: (0, 1),
    "z-score": lambda values: (values.mean(), values.std(ddof=min(1, values.size - 1))),
    "range": lambda values: (values.min(), np.ptp(values)),
    "max": lambda values: (0, values.max()),
    "sum": lambda values: (0, values.sum()),
}


@dataclass(frozen=True)
class Standardization:
    """The offset and the divisor of each attribute. A divisor of 0 acts as 1."""

    scales: tuple[tuple[float, float], ...]

    def apply(self, attribute_values: Sequence[Array]) -> Array:
        """Return one row per basin, from the (n, columns) values of each attribute."""
        pairs = zip(attribute_values, self.scales, strict=True)
        return np.hstack(
            [(values - offset) / (divisor or 1) for values, (offset, divisor) in pairs]
        )


def fit_standardization(attribute_values: Sequence[Array], method: str | None) -> Standardization:
    """Fit one of `STANDARDIZATIONS` to the values of each attribute."""
    compute_scale = get_registered(STANDARDIZATIONS, method or "none", "standardization")
    scales = map(compute_scale, attribute_values)
    return Standardization(tuple((float(offset), float(divisor)) for offset, divisor in scales))


def compute_attributes(
    statistics: RegionStatistics, attributes: Sequence[Attribute]
) -> list[Array]:
    """Return the (n, columns) values of each attribute.

    A callable attribute receives the pixel values of one basin in one channel.
    """
    if not len(attributes):
        raise ValueError(f"attributes is empty. Choose from: {', '.join(ATTRIBUTES)}.")
    return [_compute_attribute(statistics, attribute) for attribute in attributes]


def compute_standardized_attributes(
    statistics: RegionStatistics, attributes: Sequence[Attribute], method: str | None
) -> tuple[Array, Standardization]:
    """Return one standardized row per basin, and the standardization that was fitted."""
    attribute_values = compute_attributes(statistics, attributes)
    standardization = fit_standardization(attribute_values, method)
    return standardization.apply(attribute_values), standardization


def count_attribute_columns(attributes: Sequence[Attribute], channel_count: int) -> int:
    """Return the length of a basin's row in an image with `channel_count` channels."""
    return sum(1 if attribute == "size" else channel_count for attribute in attributes)


def _compute_attribute(statistics: RegionStatistics, attribute: Attribute) -> Array:
    if isinstance(attribute, str):
        return get_registered(ATTRIBUTES, attribute, "attribute")(statistics)
    sorted_values, offsets = statistics.sorted_values
    rows = [
        [attribute(channel[start:stop]) for channel in sorted_values]
        for start, stop in pairwise(offsets)
    ]
    return np.array(rows, np.float64).reshape(len(rows), -1)
