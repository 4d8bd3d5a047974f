"""Features of seeds and of outlines. None depends on the signal's gain or offset.

None describes color either: a perceptron that sees hues rejects the nuclei of an unfamiliar stain.
"""

from typing import NamedTuple

import numpy as np

from ...image.multichannel import MultichannelImage
from ...runtime.compilation import Array, vector_kernel
from .outlines import Outlines
from .rays import RaySet, Sampler, get_ray_set
from .scale_space import Seeds, compute_noise_gain

COMPARED_FEATURE_COUNT = 8  # the first features of an outline are also compared with typical ones

# Positions along each ray, in radii of the seed or of the outline.
_SEED_RINGS = np.array([0.5, 1.0, 1.5, 2.3], np.float32)
_RINGS = np.array([0.15, 0.4, 0.6, 0.8, 0.92, 1.08, 1.2, 1.45, 1.9], np.float32)
_INNER_RINGS = slice(0, 4)
_OUTER_RINGS = slice(6, 9)
_FIRST_OUTER_RING = 5

_RAY_QUANTILES = np.array([0.03, 0.12, 0.3, 0.6, 0.9])
_MAX_FEATURE = 4.0  # features are ratios of about 1; this bounds those of degenerate outlines
_CONTRAST_PER_RESPONSE = 4.0  # about that of a disk, at its own scale
_MIN_CONTRAST = 0.25  # seed responses; it bounds the features of an outline that missed its blob
_HIDDEN_RAY_WEIGHT = np.float32(1e-3)  # keeps the means defined if every ray leaves the image
_MIN_NOISE_RATIO = 2e-3  # of the contrast; less noise makes no difference
# Pixels. The size of an outline matters only where it is barely resolved or implausibly large.
_RESOLVED_RADIUS = 12.0
_LARGE_RADIUS = 40.0


class Descriptors(NamedTuple):
    """What was measured along the rays of n outlines.

    Attributes
    ----------
    levels : (n, 3) array
        The signal inside and outside, and the contrast between them.
    features : (n, F) float32 array
    """

    levels: Array
    features: Array


def describe_seeds(sampler: Sampler, seeds: Seeds, ndim: int) -> Array:
    """Return (n, F) float32 statistics of rings around each seed, in units of its response."""
    rays = get_ray_set(ndim, is_coarse=True)
    points = rays.place_points(_SEED_RINGS)
    frames = seeds.compute_frames(ndim)
    values, is_inside = sampler.sample(seeds.centers, frames, points, is_linear=False)
    shape = len(values), len(_SEED_RINGS), rays.count
    statistics = np.empty((*shape[:2], 5), np.float32)
    _summarize_rings(values.reshape(shape), is_inside.reshape(shape), statistics)
    statistics[..., :4] /= _CONTRAST_PER_RESPONSE * seeds.responses[:, np.newaxis, np.newaxis]
    return statistics.reshape(-1, 5 * len(_SEED_RINGS)).clip(-_MAX_FEATURE, _MAX_FEATURE)


def describe_outlines(
    signal: MultichannelImage,
    sampler: Sampler,
    seeds: Seeds,
    outlines: Outlines,
    radii: Array,
    noise: tuple[float, float],
    rays: RaySet,
) -> Descriptors:
    """Measure each outline on the rays that stay in the image."""
    profiles, is_inside = _sample_profiles(sampler, outlines, rays)
    is_visible = is_inside[:, _FIRST_OUTER_RING]
    if signal.mask is not None:
        is_visible = is_visible & _find_valid_rays(signal.mask, signal.spacing, outlines, rays)
    weights = is_visible + _HIDDEN_RAY_WEIGHT
    weights /= weights.sum(axis=1, keepdims=True)

    means = np.matvec(profiles, weights)
    inside = means[:, _INNER_RINGS].mean(axis=1)
    outside = np.vecdot(profiles[:, _OUTER_RINGS].min(axis=1), weights)
    contrasts = np.maximum(inside - outside, _MIN_CONTRAST * seeds.responses)
    profiles -= outside[:, np.newaxis, np.newaxis]
    profiles /= contrasts[:, np.newaxis, np.newaxis]
    means = (means - outside[:, np.newaxis]) / contrasts[:, np.newaxis]
    np.copyto(profiles, means[..., np.newaxis], where=~is_visible[:, np.newaxis])
    spreads = np.sqrt(np.matvec((profiles - means[..., np.newaxis]) ** 2, weights))

    gains = compute_noise_gain(radii, signal.spacing, signal.grid_shape)
    noise_ratios = np.outer(gains / contrasts, noise).clip(_MIN_NOISE_RATIO, 1)
    semi_axes = np.sqrt(((outlines.frames @ rays.directions) ** 2).sum(axis=1))
    corrections = np.log(outlines.extents)
    compared_features = [
        means[:, 0] - means[:, 3],  # how much brighter the center is than the rim
        means[:, 4] - means[:, 5],  # the steepness of the edge
        spreads[:, [1, 3, 7]],  # the texture, inside and around
        np.log(semi_axes.max(axis=1) / radii),  # the elongation
        corrections.std(axis=1),
        seeds.responses / contrasts,
    ]
    other_features = [
        means,
        spreads[:, [0, 2, 4, 5, 6, 8]],
        _rank_rays(profiles),
        np.log(semi_axes.min(axis=1) / radii),
        _describe_corrections(corrections, rays),
        is_visible.mean(axis=1),
        is_inside[:, _INNER_RINGS].mean(axis=(1, 2)),
        np.log(radii / seeds.radii),
        np.linalg.norm(outlines.centers - seeds.centers, axis=1) / radii,
        np.log(np.minimum(radii / _RESOLVED_RADIUS, 1)),
        np.log(np.maximum(radii / _LARGE_RADIUS, 1)),
        np.log(noise_ratios) / 2,
        np.full(len(radii), rays.ndim - 2),
    ]
    features = np.column_stack(compared_features + other_features).astype(np.float32)
    levels = np.column_stack([inside, outside, contrasts])
    return Descriptors(levels, features.clip(-_MAX_FEATURE, _MAX_FEATURE))


def _sample_profiles(sampler: Sampler, outlines: Outlines, rays: RaySet) -> tuple[Array, Array]:
    """Return the (n, rings, R) values on the scaled outlines, and whether each is in the image."""
    points = rays.place_points(_RINGS)
    profiles, is_inside = sampler.sample(
        outlines.centers, outlines.frames, points, outlines.extents
    )
    shape = -1, len(_RINGS), rays.count
    return profiles.reshape(shape), is_inside.reshape(shape)


def _find_valid_rays(mask: Array, spacing: Array, outlines: Outlines, rays: RaySet) -> Array:
    """Return whether each of the (n, R) rays is in the mask just outside its outline."""
    vectors = _RINGS[_FIRST_OUTER_RING] * outlines.compute_vectors(rays)
    points = (outlines.centers[..., np.newaxis] + vectors) / spacing[:, np.newaxis]
    pixels = tuple(np.round(points).astype(int).swapaxes(0, 1))
    return mask.take(np.ravel_multi_index(pixels, mask.shape, "clip"))


def _rank_rays(profiles: Array) -> Array:
    """Return quantiles over the rays of (n, rings, R) profiles that are 0 outside and 1 inside."""
    measures = [
        profiles[:, 3] - profiles[:, 6],  # the height of the edge
        profiles[:, 4] - profiles[:, 5],  # its steepness
        profiles[:, _INNER_RINGS].min(axis=1),
        # A rise inside the outline is the far side of a gap between two nuclei.
        np.maximum(profiles[:, 2], profiles[:, 3]) - profiles[:, :3].min(axis=1),
        profiles[:, _OUTER_RINGS].min(axis=1),
    ]
    ranks = (_RAY_QUANTILES * profiles.shape[2]).astype(int)
    return np.hstack([np.sort(measure)[:, ranks] for measure in measures])


def _describe_corrections(corrections: Array, rays: RaySet) -> Array:
    """Summarize the (n, R) log ratios of each outline to its ellipsoid; a notch is negative."""
    curvatures = corrections - corrections @ rays.smoothing
    extremes = np.sort(corrections)[:, [0, -1]]
    return np.column_stack([corrections.mean(axis=1), extremes, np.sort(curvatures)[:, [0, -1]]])


@vector_kernel
def _summarize_rings(values: Array, is_inside: Array, statistics: Array) -> None:
    """Write each ring's mean, extremes and spread, less the first mean, and its visibility."""
    seed_count, ring_count, ray_count = values.shape
    weight = np.float32(1 / ray_count)
    for seed in range(seed_count):
        reference = np.float32(0)
        for ray in range(ray_count):
            reference += values[seed, 0, ray] * weight
        for ring in range(ring_count):
            total = squares = visible_count = np.float32(0)
            lowest = highest = values[seed, ring, 0] - reference
            for ray in range(ray_count):
                value = values[seed, ring, ray] - reference
                total += value
                squares += value * value
                lowest = min(lowest, value)
                highest = max(highest, value)
                visible_count += np.float32(is_inside[seed, ring, ray])
            mean = total * weight
            statistics[seed, ring, 0] = mean
            statistics[seed, ring, 1] = lowest
            statistics[seed, ring, 2] = highest
            statistics[seed, ring, 3] = np.sqrt(max(squares * weight - mean * mean, np.float32(0)))
            statistics[seed, ring, 4] = visible_count * weight
