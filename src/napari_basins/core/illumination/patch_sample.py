"""A sample of patch pairs, on which gain fields are fitted and rated."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from ..runtime.compilation import Array
from .entropy import compute_field_entropy
from .histograms import compute_class_errors
from .shading import MIN_GAIN

PIXELS_PER_DEGREE = 8  # along an axis
_BLOCKS_PER_AXIS = 5  # along Y and X
BANDWIDTH = 0.05  # standard deviations of the intensity
BLACK_QUANTILE = 0.02


class FieldEstimate(NamedTuple):
    """A field in standardized intensities: its shift at each patch, and its slope."""

    shifts: Array
    slope: float


@dataclass(frozen=True, eq=False)
class PatchSample:
    """The (2n,) standardized means and (2n, 3) frame coordinates of pairs (i, n + i) of patches."""

    values: Array
    coordinates: Array
    frame_shape: tuple[int, ...]
    noise_variance: float  # of a mean, if all variation within a patch were white noise
    is_rgb: bool

    @cached_property
    def blocks(self) -> Array:
        """The (2n,) index of each patch's block, in a grid over the sampled part of the frame."""
        rows, columns = (
            ((axis - axis.min()) * _BLOCKS_PER_AXIS / (np.ptp(axis) + 1e-9)).astype(np.intp)
            for axis in self.coordinates.T[1:]
        )
        return rows * _BLOCKS_PER_AXIS + columns

    @cached_property
    def uncorrected_entropy(self) -> float:
        """The result of `compute_entropy` without a field."""
        return self.compute_entropy(self.build_identity())

    @cached_property
    def uncorrected_class_error(self) -> float:
        """The result of `compute_class_error` without a field."""
        return self.compute_class_error(self.build_identity())

    def build_basis(self, degree: int) -> tuple[Array, Array]:
        """Return the (terms, 3) Legendre orders up to `degree`, and their (terms, 2n) values."""
        orders = _list_orders(self.frame_shape, degree)
        basis = np.ones((len(orders), len(self.values)))
        for axis in np.flatnonzero(orders.any(axis=0)):
            basis *= legvander(self.coordinates[:, axis], degree).T[orders[:, axis]]
        return orders, basis

    def build_identity(self) -> FieldEstimate:
        """Return the field that changes nothing."""
        return FieldEstimate(np.zeros(len(self.values)), 0.0)

    def correct_values(self, estimate: FieldEstimate) -> tuple[Array, Array]:
        """Return the corrected values and the gains."""
        gains = np.maximum(1 + estimate.slope * estimate.shifts, MIN_GAIN)
        return (self.values - estimate.shifts) / gains, gains

    def compute_entropy(self, estimate: FieldEstimate) -> float:
        """Return the negative log-likelihood of a patch; a field gains nothing by shrinking."""
        parameters = np.array([estimate.slope, 1.0])
        basis = estimate.shifts[np.newaxis]
        return compute_field_entropy(self.values, basis, parameters, BANDWIDTH)[0]

    def compute_entropy_gain(self, estimate: FieldEstimate) -> float:
        """Return by how many nats a patch `estimate` is more likely than no field."""
        return self.uncorrected_entropy - self.compute_entropy(estimate)

    def select_most_likely(self, estimates: Sequence[FieldEstimate]) -> tuple[float, FieldEstimate]:
        """Return the highest entropy gain of `estimates`, and the estimate that has it."""
        return max(((self.compute_entropy_gain(e), e) for e in estimates), key=itemgetter(0))

    def compute_class_error(self, estimate: FieldEstimate) -> float:
        """Return the geometric mean, over class counts, of the within-class share of variance."""
        return float(np.exp(np.log(compute_class_errors(self.correct_values(estimate)[0])).mean()))


@cache
def _list_orders(frame_shape: tuple[int, ...], degree: int) -> Array:
    """Return the (terms, 3) orders with a sum up to `degree`; the constant term is first."""
    ranges = (range(length // PIXELS_PER_DEGREE + 1)[: degree + 1] for length in frame_shape)
    return np.array([orders for orders in product(*ranges) if sum(orders) <= degree])
