"""The probability that a candidate is a nucleus: on its own, then among the other nuclei."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...runtime.compilation import Array, kernel
from .candidates import Candidates
from .descriptors import COMPARED_FEATURE_COUNT
from .perceptron import compute_probabilities, run_perceptron
from .rasterization import find_overlaps
from .rays import RaySet

# Fitted by benchmarks/fit_nuclei.py.
# Of the smaller diameter: two outlines that overlap by more cannot both be nuclei.
MAX_PENETRATION = 0.35

GROWTH_SCALE = 10  # a perceptron outputs the log growth times this, to match its log odds
_MAX_GROWTH = 1.35
_MIN_PROBABILITY = 0.02  # candidates below it are discarded after the first stage
_MIN_TYPICAL_PROBABILITY = 0.3  # nuclei below it do not describe the population
# An image has a population if one nucleus exceeds the first, or else its peers' mean the second.
MIN_EVIDENT_PROBABILITY = 0.85
_MIN_MEAN_PROBABILITY = 0.62
# This many peers, as of tiny or noisy nuclei, need only this mean. `is_noise` then judges them.
_MANY_PEER_COUNT = 8
_MIN_MANY_MEAN_PROBABILITY = 0.35
# The peers of the best nucleus have at least this fraction of its contrast, and this probability.
_MIN_PEER_CONTRAST = 0.5
_MIN_PEER_PROBABILITY = 0.15
QUANTILE_COUNT = 15
_QUANTILES = (np.arange(QUANTILE_COUNT) + 0.5) / QUANTILE_COUNT
_MEDIAN_INDEX = QUANTILE_COUNT // 2
_KERNEL_WIDTHS = 0.2, 0.4  # of the density estimates, in log radius and log contrast
# The bounds of the context features, so that an outlier stays within the range of the training set.
_MAX_FEATURE = 4.0
_MAX_LOG_RATIO = 3.0
_SAME_SIZE = 0.2  # log ratio: radii that differ by less belong to outlines of one object
# A candidate has half its probability if it encloses this many nuclei below this relative radius.
_MAX_CONTENT_COUNT = 6.0
_MAX_CONTENT_RADIUS = 0.3
# A given diameter lowers the log odds by this factor times the squared log ratio of the sizes that
# exceeds the tolerance.
_DIAMETER_PENALTY = 25.0
_DIAMETER_TOLERANCE = 0.4


class Scores(NamedTuple):
    """The predictions of a stage, each (n,)."""

    probabilities: Array  # that the IoU with a nucleus exceeds 0.5
    coverages: Array  # the fraction of the outline that lies in any nucleus
    growths: Array  # the factor by which the outline is too small
    fragment_probabilities: Array  # that the outline is a part of a long, bent or lobed nucleus

    @property
    def evidence(self) -> Array:
        """The probability that each outline shows a nucleus, whole or in part."""
        return 1 - (1 - self.probabilities) * (1 - self.fragment_probabilities)


class Conflicts(NamedTuple):
    """The pairs of candidates that overlap, sorted by the first. Each is listed in both orders."""

    pairs: Array  # (m, 2)
    is_exclusive: Array  # (m,): whether they overlap by more than `MAX_PENETRATION`
    is_enclosed: Array  # (m,): whether the center of the second lies in the first


@dataclass(frozen=True)
class Population:
    """The typical nuclei of an image, against which each candidate is judged.

    Attributes
    ----------
    radii, contrasts : tuple of float
        Evenly spaced quantiles, which can hold several modes.
    levels : (inside, outside)
        Medians, in the signal's unit.
    features : tuple of float
        The means of the features that are compared.
    fragment_fraction : float
        Of the outlines, those that are parts of long, bent or lobed nuclei.
    """

    radii: tuple[float, ...]
    contrasts: tuple[float, ...]
    levels: tuple[float, float]
    features: tuple[float, ...]
    fragment_fraction: float

    @property
    def typical_radius(self) -> float:
        """The median of `radii`."""
        return self.radii[_MEDIAN_INDEX]

    @property
    def typical_contrast(self) -> float:
        """The median of `contrasts`."""
        return self.contrasts[_MEDIAN_INDEX]


class Detections(NamedTuple):
    """Candidates, which may overlap, with their scores."""

    candidates: Candidates
    scores: Scores
    conflicts: Conflicts


def score_locally(
    candidates: Candidates, rays: RaySet, radius: float | None
) -> tuple[Detections, Array]:
    """Run the first stage. Return the plausible candidates, and which suppress their rivals.

    `radius` is the user's prior on the size, if any.
    """
    scores = predict_scores("local", candidates.features, candidates.radii, radius)
    is_plausible = (scores.probabilities > _MIN_PROBABILITY) | (
        scores.fragment_probabilities > _MIN_TYPICAL_PROBABILITY
    )
    candidates = candidates.select(is_plausible)
    scores = Scores(*(array[is_plausible] for array in scores))
    conflicts = _find_conflicts(candidates, rays)

    # An embryo, a spheroid or a colony looks like one nucleus, but holds many much smaller ones.
    owners, contents = conflicts.pairs[conflicts.is_enclosed].T
    is_content = candidates.radii[contents] < _MAX_CONTENT_RADIUS * candidates.radii[owners]
    content_weights = is_content * scores.probabilities[contents] ** 2
    content_counts = np.bincount(owners, content_weights, len(candidates.radii))
    factors = 1 / (1 + (content_counts / _MAX_CONTENT_COUNT) ** 4)
    scores = scores._replace(
        probabilities=scores.probabilities * factors,
        fragment_probabilities=scores.fragment_probabilities * factors,
    )
    detections = Detections(candidates, scores, conflicts)
    return detections, suppress_non_maxima(conflicts, scores.evidence)


def predict_scores(stage: str, features: Array, radii: Array, radius: float | None) -> Scores:
    """Run the perceptron "local" or "context" on the (n, F) `features` of outlines with `radii`."""
    outputs = run_perceptron(stage, features).T
    log_odds, log_growths = outputs[:-1], outputs[-1]
    if radius:
        excess = (np.abs(np.log(radii / radius)) - _DIAMETER_TOLERANCE).clip(0)
        log_odds = log_odds - _DIAMETER_PENALTY * excess**2
    probabilities, coverages, fragment_probabilities = compute_probabilities(log_odds)
    growths = np.exp(log_growths / GROWTH_SCALE).clip(1 / _MAX_GROWTH, _MAX_GROWTH)
    return Scores(probabilities, coverages, growths, fragment_probabilities)


def suppress_non_maxima(conflicts: Conflicts, priorities: Array) -> Array:
    """Return which candidates a greedy choice by descending, positive `priorities` keeps."""
    pairs = conflicts.pairs[conflicts.is_exclusive]
    offsets = np.searchsorted(pairs[:, 0], np.arange(len(priorities) + 1))
    is_kept = priorities > 0
    _suppress_rivals(np.argsort(-priorities, kind="stable"), offsets, pairs[:, 1].copy(), is_kept)
    return is_kept


def fit_population(
    detections: Detections, is_kept: Array, radius: float | None
) -> Population | None:
    """Describe the probable nuclei, if one is evident. A given `radius` becomes their median."""
    candidates, scores, _ = detections
    probabilities = scores.evidence
    is_typical = is_kept & (probabilities > _MIN_TYPICAL_PROBABILITY)
    peers = get_peer_evidence(detections, is_kept)
    has_many = len(peers) >= _MANY_PEER_COUNT
    min_mean = _MIN_MANY_MEAN_PROBABILITY if has_many else _MIN_MEAN_PROBABILITY
    if not len(peers) or (peers.max() < MIN_EVIDENT_PROBABILITY and peers.mean() < min_mean):
        return None
    typical = candidates.select(is_typical)
    # Weighted by size, a few large nuclei are not outvoted by many small ones or by specks.
    weights = probabilities[is_typical] ** 2 * np.sqrt(typical.radii)

    def compute_quantiles(values: Array, quantiles: Array | float) -> Array:
        return np.quantile(values, quantiles, axis=0, weights=weights, method="inverted_cdf")

    radii = compute_quantiles(typical.radii, _QUANTILES)
    if radius:
        radii = radii * radius / radii[_MEDIAN_INDEX]
    inside, outside = compute_quantiles(typical.levels[:, :2], 0.5).tolist()
    return Population(
        tuple(radii.tolist()),
        tuple(compute_quantiles(typical.levels[:, 2], _QUANTILES).tolist()),
        (inside, outside),
        tuple((weights @ typical.features[:, :COMPARED_FEATURE_COUNT] / weights.sum()).tolist()),
        float(
            weights @ (scores.fragment_probabilities / probabilities)[is_typical] / weights.sum()
        ),
    )


def get_peer_evidence(detections: Detections, is_kept: Array) -> Array:
    """Return the evidence of the best candidate's peers: the kept ones of a similar contrast."""
    evidence, contrasts = detections.scores.evidence, detections.candidates.levels[:, 2]
    is_peer = is_kept & (evidence > _MIN_PEER_PROBABILITY)
    if is_peer.any():
        is_peer &= contrasts > _MIN_PEER_CONTRAST * contrasts[evidence.argmax()]
    return evidence[is_peer]


def describe_context(detections: Detections, is_kept: Array, population: Population) -> Array:
    """Return each candidate's features, and how it compares with its rivals and `population`."""
    candidates, scores, conflicts = detections
    probabilities = scores.probabilities
    columns = [
        candidates.features,
        np.log(probabilities / (1 - probabilities)).clip(-_MAX_FEATURE, _MAX_FEATURE),
        scores.fragment_probabilities,
        is_kept,
    ]
    quantile_lists = population.radii, population.contrasts
    measures = candidates.radii, candidates.levels[:, 2]
    for values, quantiles, width in zip(measures, quantile_lists, _KERNEL_WIDTHS, strict=True):
        log_ratios = np.log(values[:, np.newaxis] / quantiles)
        columns.append(log_ratios[:, [1, _MEDIAN_INDEX, -2]].clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO))
        columns.append(np.exp(-0.5 * (log_ratios / width) ** 2).mean(axis=1))
    level_differences = candidates.levels[:, :2] - population.levels
    columns.append(
        np.arcsinh(level_differences / population.typical_contrast).clip(
            -_MAX_LOG_RATIO, _MAX_LOG_RATIO
        )
    )
    columns.append(candidates.features[:, :COMPARED_FEATURE_COUNT] - population.features)

    owners, rivals = conflicts.pairs.T
    size_ratios = np.log(candidates.radii[rivals] / candidates.radii[owners])
    is_exclusive = conflicts.is_exclusive
    for is_included in (
        is_exclusive & (size_ratios > _SAME_SIZE),
        is_exclusive & (size_ratios < -_SAME_SIZE),
        is_exclusive & (np.abs(size_ratios) <= _SAME_SIZE),
        conflicts.is_enclosed & (size_ratios < -_SAME_SIZE) & is_kept[rivals],
        ~is_exclusive & is_kept[rivals],
    ):
        rival_probabilities = probabilities[rivals[is_included]]
        highest = np.zeros(len(probabilities))
        np.maximum.at(highest, owners[is_included], rival_probabilities)
        totals = np.bincount(owners[is_included], rival_probabilities, len(probabilities))
        columns += [highest, totals.clip(max=_MAX_FEATURE)]
    return np.column_stack(columns).astype(np.float32)


def _find_conflicts(candidates: Candidates, rays: RaySet) -> Conflicts:
    """Return the overlaps between the outlines."""
    pairs, distances, radii = find_overlaps(candidates.outlines, rays)
    smaller_radii = np.minimum(radii.min(axis=1), candidates.radii[pairs].min(axis=1))
    is_exclusive = radii.sum(axis=1) - distances > 2 * MAX_PENETRATION * smaller_radii
    is_enclosed = (radii > distances[:, np.newaxis]).T.ravel()
    is_exclusive = np.tile(is_exclusive, 2)
    pairs = np.concatenate([pairs, pairs[:, ::-1]])
    order = np.argsort(pairs[:, 0], kind="stable")
    return Conflicts(pairs[order], is_exclusive[order], is_enclosed[order])


@kernel
def _suppress_rivals(order: Array, offsets: Array, rivals: Array, is_kept: Array) -> None:
    for index in order:
        if is_kept[index]:
            for rival in rivals[offsets[index] : offsets[index + 1]]:
                is_kept[rival] = False
