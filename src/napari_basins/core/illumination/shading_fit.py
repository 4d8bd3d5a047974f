"""Estimation of shading from a sample of patches.

Nearby patches mostly belong to one class, so a robust regression of their differences gives a first
field without knowing the classes. Minimizing the entropy of the corrected intensities (Likar,
Viergever and Pernuš, 2001) refines it.
"""

from collections.abc import Sequence
from functools import partial
from operator import itemgetter

import numpy as np

from ..image.multichannel import MultichannelImage
from ..runtime.compilation import Array
from .entropy import compute_field_entropy
from .evidence import EVIDENCE, MIN_SHIFT, is_evident, is_promising, is_uniform
from .patch_sample import BANDWIDTH, BLACK_QUANTILE, PIXELS_PER_DEGREE, FieldEstimate, PatchSample
from .patches import read_patches, sample_positions
from .quasi_newton import minimize_bounded
from .shading import GainField, Shading

_PIXELS_PER_PAIR = 128
_PAIR_COUNT_RANGE = 1024, 3072
_MIN_PAIR_COUNT = 200
_MIN_PIXEL_COUNT = 48**2
_LAGS_PER_AXIS = 20  # the patches of a pair are this fraction of the frame apart
_MIN_LAG = 3  # pixels, so that they share no noise
_MAX_TERM_COUNT = 40
_REWEIGHTING_COUNT = 4
_RESIDUAL_QUANTILE = 0.3  # at least this fraction of the pairs lies within one class
_RESIDUAL_SCALE = 2.5  # times that quantile
_RIDGE = 1e-4  # of the mean diagonal of a normal matrix
_MIN_BLACK_DISTANCE = 0.5  # standard deviations below the mean
_DOMINANT_SHIFT = 0.7  # root mean square, in standard deviations of the intensity
_MAX_COEFFICIENT = 2.0  # standard deviations of the intensity
_FIRST_STEP = 0.2  # the same unit
_ENTROPY_TOLERANCE = 5e-4  # nats
MIN_PAIR_CORRELATION = 0.05  # below it, no smooth field holds enough of the variance
MIN_START_SHIFT = 0.08  # root mean square, in standard deviations of the intensity
MIN_REMAINDER = 0.12  # of the standard deviation must remain after the correction
MAX_REFINEMENT_RATIO = 0.88  # of the within-class errors of a higher degree and a lower one


def fit_shading(image: MultichannelImage, channel_groups: Sequence[tuple[int, ...]]) -> Shading:
    """Fit a field to each group of channels of a normalized `image` that shows evidence of one."""
    if image.values[0].size < _MIN_PIXEL_COUNT:
        return Shading()
    positions = _sample_pairs(image)
    if len(positions) < 2 * _MIN_PAIR_COUNT:
        return Shading()
    placement = image.get_placement()
    coordinates = np.column_stack(
        [placement.get_coordinates(axis)[positions[:, axis]] for axis in range(3)]
    )
    patches = read_patches(image, positions)
    fields = (
        _fit_field(image, patches[list(channels)], coordinates, channels)
        for channels in channel_groups
    )
    return Shading(tuple(filter(None, fields)))


def _sample_pairs(image: MultichannelImage) -> Array:
    """Return (2n, 3) positions in the statistics mask; row n + i is near row i."""
    shape = np.array(image.grid_shape)
    frame_shape = np.array(image.get_placement().frame_shape)
    pair_count = np.clip(shape.prod() // _PIXELS_PER_PAIR, *_PAIR_COUNT_RANGE)
    first = sample_positions(image, int(pair_count))
    lags = np.maximum(np.minimum(shape, frame_shape) // _LAGS_PER_AXIS, _MIN_LAG)
    steps = np.diag(lags)[shape >= PIXELS_PER_DEGREE]
    second = first + np.resize(steps, first.shape)
    is_valid = (second < shape).all(axis=1)
    if image.statistics_mask is not None:
        is_valid &= image.statistics_mask[tuple(np.minimum(second, shape - 1).T)]
    return np.concatenate([first[is_valid], second[is_valid]])


def _fit_field(
    image: MultichannelImage, patches: Array, coordinates: Array, channels: tuple[int, ...]
) -> GainField | None:
    """Fit one field to (channels, patch size, 2n) `patches`, or return None without evidence."""
    # A constant patch is saturated, blanked or synthetic, and says nothing about the gain.
    is_unusable = (patches == patches[:, :1]).all(axis=(0, 1))
    extremes = {float(patches.min()), float(patches.max())}
    clipped_values = tuple(sorted(v for v in extremes if (patches[:, 0, is_unusable] == v).any()))
    for value in clipped_values:
        is_unusable |= (patches == value).all(axis=0).any(axis=0)
    is_kept = np.tile(~is_unusable.reshape(2, -1).any(axis=0), 2)
    means = patches.mean(axis=(0, 1))[is_kept]
    if len(means) < 2 * _MIN_PAIR_COUNT or not (scale := means.std()):
        return None
    pivot = means.mean()
    noise_variance = np.median(patches.mean(axis=0).var(axis=0)[is_kept]) / patches.shape[1]
    sample = PatchSample(
        values=(means - pivot) / scale,
        coordinates=coordinates[is_kept],
        frame_shape=image.get_placement().frame_shape,
        noise_variance=noise_variance / scale**2,
        is_rgb=image.is_rgb,
    )
    if (selection := _select_estimate(sample)) is None:
        return None

    degree, estimate = selection
    orders, basis = sample.build_basis(degree)
    weights = _solve_ridge(basis @ basis.T, _project(basis, scale * estimate.shifts), 1e-12)
    coefficients = np.zeros(orders.max(axis=0) + 1)
    coefficients[tuple(orders.T)] = weights
    return GainField(
        channels=channels,
        coefficients=coefficients,
        shift_range=(float(scale * estimate.shifts.min()), float(scale * estimate.shifts.max())),
        pivot=float(pivot),
        slope=float(estimate.slope / scale),
        clipped_values=clipped_values,
    )


def _select_estimate(sample: PatchSample) -> tuple[int, FieldEstimate] | None:
    """Return the lowest degree that no higher one clearly beats, and its field; or None."""
    if sample.values.reshape(2, -1).prod(axis=0).mean() < MIN_PAIR_CORRELATION:
        return None
    identity = sample.build_identity()
    # Black is no brighter than the darkest class.
    rank = int(BLACK_QUANTILE * len(sample.values))
    max_slope = 1 / max(-np.partition(sample.values, rank)[rank], _MIN_BLACK_DISTANCE)
    starts = [identity, identity._replace(slope=max_slope)]
    start_gain = 0.0
    selection = None
    for degree, evidence in EVIDENCE.items():
        basis = _center_basis(sample, degree)
        if len(basis) > _MAX_TERM_COUNT:
            break
        regressions = [_regress_differences(sample, basis, start) for start in starts]
        local_gain, local_estimate = sample.select_most_likely(regressions)
        candidates = [(start_gain, starts[0]), (local_gain, local_estimate)]
        trend = _fit_uniform_trend(sample, basis, max_slope) if starts[0] is identity else None
        if trend:
            candidates.append((sample.compute_entropy_gain(trend), trend))
        start_gain, start = max(candidates, key=itemgetter(0))
        if start_gain < evidence.min_start_gain or start.shifts.std() < MIN_START_SHIFT:
            break
        if not (selection or trend or is_promising(sample, start, start_gain, evidence)):
            break
        estimate = _minimize_entropy(sample, basis, start, max_slope)
        if estimate.shifts.std() >= _DOMINANT_SHIFT:  # the classes now resolve with a finer kernel
            start = _regress_differences(sample, basis, estimate)
            estimate = _minimize_entropy(sample, basis, start, max_slope)
        if sample.correct_values(estimate)[0].std() < MIN_REMAINDER:
            return None  # the smooth variation is all that the image shows
        starts = [estimate]
        start_gain = sample.compute_entropy_gain(estimate)
        if selection is None:
            if is_evident(sample, estimate, local_estimate, evidence):
                selection = degree, estimate
            elif start_gain < evidence.min_gain:
                break
        else:
            old_error, new_error = map(sample.compute_class_error, (selection[1], estimate))
            if new_error > MAX_REFINEMENT_RATIO * old_error:
                break
            selection = degree, estimate
    return selection


def _fit_uniform_trend(sample: PatchSample, basis: Array, max_slope: float) -> FieldEstimate | None:
    """Return the least-squares field, if it leaves a uniform frame.

    In dense texture the differences within pairs are too noisy for a field, but their magnitudes
    give its slope.
    """
    weights = _solve_ridge(basis @ basis.T, _project(basis, sample.values), _RIDGE)
    shifts = _combine(weights, basis)
    if shifts.std() < MIN_SHIFT:
        return None
    contrasts = np.tile(abs(np.subtract(*sample.values.reshape(2, -1))), 2)
    slope = (contrasts * shifts).mean() / (contrasts.mean() * shifts.var() or 1)
    trend = FieldEstimate(shifts, float(np.clip(slope, 0, max_slope)))
    return trend if is_uniform(sample, trend) else None


def _center_basis(sample: PatchSample, degree: int) -> Array:
    """Return the basis of the fields that leave the mean intensity as it is."""
    basis = sample.build_basis(degree)[1][1:]
    return basis - basis.mean(axis=1, keepdims=True)


def _regress_differences(sample: PatchSample, basis: Array, start: FieldEstimate) -> FieldEstimate:
    """Fit the differences within pairs by iteratively reweighted least squares (Geman-McClure)."""
    first, second = sample.values.reshape(2, -1)
    corrected = sample.correct_values(start)[0].reshape(2, -1).mean(axis=0)
    responses = 1 + start.slope * corrected
    design = (basis[:, len(first) :] - basis[:, : len(first)]) * responses
    differences = second - first
    residuals = differences - (start.shifts[len(first) :] - start.shifts[: len(first)]) * responses
    rank = int(_RESIDUAL_QUANTILE * len(first))
    for _ in range(_REWEIGHTING_COUNT):
        scale = _RESIDUAL_SCALE * np.partition(np.abs(residuals), rank)[rank] + BANDWIDTH / 50
        weighted = design / (1 + (residuals / scale) ** 2) ** 2
        weights = _solve_ridge(weighted @ design.T, _project(weighted, differences), _RIDGE)
        residuals = differences - _combine(weights, design)
    return FieldEstimate(_combine(weights, basis), start.slope)


def _minimize_entropy(
    sample: PatchSample, basis: Array, start: FieldEstimate, max_slope: float
) -> FieldEstimate:
    """Run BFGS on the slope and on the field's coordinates in an orthonormal basis."""
    count = len(sample.values)
    variances, axes = np.linalg.eigh(basis @ basis.T / count)
    is_constrained = variances > 1e-8 * variances[-1]
    basis = (axes[:, is_constrained] / np.sqrt(variances[is_constrained])).T @ basis

    # A kernel that is wide beside the classes would reward any variation of the gain.
    bandwidth = BANDWIDTH * np.clip(sample.correct_values(start)[0].std(), BANDWIDTH, 1)

    limits = np.full(len(basis), _MAX_COEFFICIENT)
    parameters = np.r_[start.slope, _project(basis, start.shifts) / count]
    bounds = np.r_[0, -limits], np.r_[max_slope, limits]
    evaluate = partial(compute_field_entropy, sample.values, basis, bandwidth=bandwidth)
    parameters = minimize_bounded(evaluate, parameters, bounds, _FIRST_STEP, _ENTROPY_TOLERANCE)
    return FieldEstimate(_combine(parameters[1:], basis), float(parameters[0]))


def _solve_ridge(normal_matrix: Array, moments: Array, ridge: float) -> Array:
    penalty = ridge * normal_matrix.diagonal().mean() or 1
    return np.linalg.solve(normal_matrix + penalty * np.eye(len(moments)), moments)


# The sums of einsum, unlike those of BLAS's matrix-vector product, do not depend on thread counts.
def _project(basis: Array, values: Array) -> Array:
    return np.einsum("tn,n->t", basis, values)


def _combine(weights: Array, basis: Array) -> Array:
    return np.einsum("t,tn->n", weights, basis)
