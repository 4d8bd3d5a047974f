"""Dissimilarities between rows of attributes.

A metric transforms the rows, then applies one of a few compiled formulas. A formula must not
decrease as one coordinate moves away from the other row's, because the k-d tree prunes by that.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ....runtime.compilation import Array, inline_kernel

SQUARED_EUCLIDEAN, CANBERRA, BRAY_CURTIS = range(3)

_MIN_DENOMINATOR = 1e-300  # defines 0 / 0 as 0


@dataclass(frozen=True)
class Metric:
    """The distance ``scale(column_count) * formula(prepare(rows)) ** power``."""

    formula: int
    power: float = 1
    scale: Callable[[int], float] = lambda column_count: 1
    prepare: Callable[[Array], Array] = lambda rows: rows
    min_column_count: int = 1
    allows_negative: bool = True


def center_rows(rows: Array) -> Array:
    """Subtract each row's mean. A constant row becomes exactly zero."""
    shifted = rows - rows[:, :1]
    return shifted - shifted.mean(axis=1, keepdims=True)


def normalize_rows(rows: Array) -> Array:
    """Scale rows to unit length. Zero rows get an extra column, orthogonal to all other rows."""
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    is_zero = norms == 0
    unit_rows = rows / np.where(is_zero, 1, norms)
    return np.hstack([unit_rows, is_zero]) if is_zero.any() else unit_rows


# Between unit rows, (1 - cosine) / 2 is a quarter of the squared distance.
METRICS = {
    "euclidean": Metric(SQUARED_EUCLIDEAN, 1 / 2),
    "average-euclidean": Metric(SQUARED_EUCLIDEAN, 1 / 2, lambda n: n**-0.5),
    "canberra": Metric(CANBERRA, 1, lambda n: 1 / n),
    "bray-curtis": Metric(BRAY_CURTIS, allows_negative=False),
    "shape": Metric(SQUARED_EUCLIDEAN, 1 / 2, lambda n: (n - 1) ** -0.5, center_rows, 2),
    "cosine": Metric(SQUARED_EUCLIDEAN, 1, lambda n: 1 / 4, normalize_rows, 2),
    "correlation": Metric(
        SQUARED_EUCLIDEAN, 1, lambda n: 1 / 4, lambda rows: normalize_rows(center_rows(rows)), 2
    ),
}


def find_metric_error(metric: str, column_count: int, has_negative: bool) -> str | None:
    """Return the reason why `metric` is undefined on such rows, or None if it is defined."""
    if column_count < METRICS[metric].min_column_count:
        return f"The {metric} metric needs at least two values a basin: add an attribute."
    if has_negative and not METRICS[metric].allows_negative:
        return f"The {metric} metric has no meaning on negative values: standardize by range."
    return None


@inline_kernel
def compute_term(formula: int, x: float, y: float) -> float:
    """Return the contribution of one coordinate to the sum of a formula."""
    if formula == SQUARED_EUCLIDEAN:
        return (x - y) * (x - y)
    if formula == CANBERRA:
        return abs(x - y) / max(abs(x) + abs(y), _MIN_DENOMINATOR)
    return abs(x - y)


@inline_kernel
def finalize_distance(formula: int, power: float, term_sum: float, value_sum: float) -> float:
    """Return a formula to the `power` 1/2, 1 or 2. `value_sum` is the sum of both rows."""
    if formula == BRAY_CURTIS:
        term_sum /= max(value_sum, _MIN_DENOMINATOR)
    if power == 1:
        return term_sum
    return term_sum * term_sum if power == 2 else np.sqrt(term_sum)
