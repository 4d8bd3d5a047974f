"""Objects from seeds, by a cascade of logistic models that each refine the previous estimate.

This is auto-context (Tu, 2008). No weight is negative, so no cue can count against an object.
"""

from weakref import WeakKeyDictionary

import numpy as np

from ...basins.oversegmentation import Oversegmentation
from ...filters.separable import filter_gaussian
from ...regions.labels import apply_lut
from ...runtime.compilation import Array
from .cues import Candidates, Cues, SeedGraph, iterate_candidates

type StageWeights = dict[str, float]

# The weight of each cue in each stage. Fitted by benchmarks/fit_seeds.py.
# fmt: off
STAGE_WEIGHTS: list[StageWeights] = [
    {"bias": -2.7, "within_limit": 5.02, "within_stable_limit": 2.88, "within_extent": 4.51,
     "within_radius": 2.57, "seed_similarity": 1.78, "no_background": 4.02,
     "sparse_within_limit": 3.95, "sparse_within_radius": 3.44, "central_in_space": 1.67,
     "dense_central_in_space": 4.33, "central_by_path": 6.55, "within_clearance": 3.95,
     "nearer_by_path": 1.79, "nearer_in_color": 1.64, "shepard_vote": 0.69},
    {"bias": -6.38, "within_limit": 0.79, "within_extent": 0.98, "no_background": 1.5,
     "diffused": 6.95, "occupancy": 3.69, "wide_occupancy": 2.68, "seed_residual": 4.24,
     "own_typicality": 0.3, "own_likelihood": 0.78, "smooth_typicality": 0.29,
     "smooth_likelihood": 0.74, "sparse_within_limit": 0.34, "central_by_path": 2.18,
     "within_clearance": 1.63, "nearer_by_path": 0.84, "far_from_background": 1.07,
     "within_ellipsoid": 4.71},
    {"bias": -6.28, "within_limit": 0.6, "within_extent": 0.88, "seed_similarity": 0.12,
     "no_background": 1.32, "diffused": 7.19, "occupancy": 4.66, "wide_occupancy": 1.66,
     "seed_residual": 3.45, "near_seed": 0.14, "own_typicality": 0.29, "own_likelihood": 0.47,
     "smooth_typicality": 0.24, "smooth_likelihood": 0.44, "sparse_within_limit": 0.61,
     "central_by_path": 1.73, "within_clearance": 1.28, "nearer_by_path": 0.98,
     "far_from_background": 0.86, "within_ellipsoid": 4.36},
]
# fmt: on

_CERTAIN_MEMBERSHIP = 0.99  # on a scale from -1 to 1; less certain basins get a smooth outline
_OUTLINE_SIGMA = 1.3  # pixels of the finest axis

_cached_graphs: WeakKeyDictionary[Oversegmentation, SeedGraph] = WeakKeyDictionary()


def get_seed_graph(oversegmentation: Oversegmentation) -> SeedGraph:
    """Return the graph on which seeds grow, cached while `oversegmentation` lives."""
    if oversegmentation not in _cached_graphs:
        _cached_graphs[oversegmentation] = SeedGraph.from_oversegmentation(oversegmentation)
    return _cached_graphs[oversegmentation]


def grow_objects(
    oversegmentation: Oversegmentation, lut: Array, background: int, is_blocked: Array | None
) -> Array:
    """Return (Z, Y, X) int32 labels from the int32 LUT of the seeded basins.

    The label `background`, which may be 0, takes all that no object does. No object grows into or
    through those of the basins 1..n that `is_blocked`.
    """
    graph = get_seed_graph(oversegmentation)
    is_background = (lut[1:] == background) & (background > 0)
    memberships = np.full(len(lut), -1, np.float32)
    owners = np.zeros_like(lut)
    labels = np.where(is_background, 0, lut[1:])
    for label, candidates in iterate_candidates(graph, labels, is_background, is_blocked):
        memberships[1 + candidates.nodes] = _compute_memberships(candidates)
        owners[1 + candidates.nodes] = label
    fallbacks = np.full_like(lut, background)
    fallbacks[0] = 0
    return _draw_smooth_outlines(oversegmentation, memberships, owners, fallbacks)


def compute_logits(cues: Cues, weights: StageWeights) -> Array:
    """Return one stage's weighted sum of the cues. An absent cue or weight counts as 0."""
    return weights["bias"] + np.sum([weights.get(name, 0) * cue for name, cue in cues.items()], 0)


def _compute_memberships(candidates: Candidates) -> Array:
    """Return a value from -1, certainly outside, to 1, certainly inside, for each candidate."""
    seed_cues = candidates.compute_seed_cues()
    logits = compute_logits(seed_cues, STAGE_WEIGHTS[0])
    for weights in STAGE_WEIGHTS[1:]:
        logits = compute_logits(seed_cues | candidates.compute_context_cues(logits), weights)
    memberships = np.tanh(logits / 2)
    memberships[candidates.is_seed] = 1
    memberships[candidates.is_background | candidates.find_outliers(memberships > 0)] = -1
    return memberships


def _draw_smooth_outlines(
    oversegmentation: Oversegmentation, memberships: Array, owners: Array, fallbacks: Array
) -> Array:
    """Apply the LUTs. In uncertain basins, the blurred membership decides pixel by pixel."""
    labels = apply_lut(np.where(memberships > 0, owners, fallbacks), oversegmentation.basins)
    is_uncertain = np.abs(memberships) < _CERTAIN_MEMBERSHIP
    if is_uncertain.any():
        image = oversegmentation.image
        box = oversegmentation.geometry.get_bounding_box(np.flatnonzero(is_uncertain))
        basins = oversegmentation.basins[box].copy()
        sigmas = _OUTLINE_SIGMA * image.min_spacing / image.spacing
        (blurred,) = filter_gaussian(apply_lut(memberships, basins)[np.newaxis], sigmas)
        mask = apply_lut(is_uncertain.view(np.uint8), basins).view(bool)
        masked_basins = basins[mask]
        labels[box][mask] = np.where(
            blurred[mask] > 0, owners[masked_basins], fallbacks[masked_basins]
        )
    return labels
