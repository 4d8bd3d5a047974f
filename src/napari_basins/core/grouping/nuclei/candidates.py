"""Candidate nuclei: an outline around each seed at each scale, and its description."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ...image.multichannel import MultichannelImage
from ...runtime.compilation import Array
from ...runtime.parallel import map_slabs
from .descriptors import describe_outlines, describe_seeds
from .outlines import Outlines, fit_outlines
from .perceptron import run_perceptron
from .rays import RaySet, Sampler, get_ray_set
from .scale_space import LEVEL_RADII, PyramidLevel, Seeds, compute_noise_gain, find_seeds

# That a seed gives the best outline of a nucleus. It trades recall for time: crowded and stained
# nuclei have indistinct seeds.
MIN_SEED_LOG_ODDS = -3.5

# Standard deviations of the response to noise. A normal variable exceeds it once in 10**9 draws.
_MIN_SIGNIFICANCE = 6.0
_RAY_BLUR = 0.85  # pixels of the pyramid level that rays sample
_MAX_LOG_RATIO = 4.0  # bounds the features of a seed where `SearchRange` was not narrowed
# So that the arrays of a batch stay in the processor's cache.
_BATCH_RAYS = 1 << 14
_SEED_BATCH_SIZE = 1 << 12


@dataclass(frozen=True)
class SearchRange:
    """Which seeds get an outline.

    Attributes
    ----------
    min_radius, max_radius : float
        In finest-axis pixels.
    min_response : float
        Of the difference of Gaussians, in the signal's unit.
    noise : (float, float)
        The standard deviation of white noise, as estimated on pyramid levels 0 and 1. They differ
        where the noise is correlated.
    """

    min_radius: float
    max_radius: float
    min_response: float
    noise: tuple[float, float]


class Candidates(NamedTuple):
    """Outlines, with what was measured along their rays.

    Attributes
    ----------
    radii, responses : (n,) arrays
        The equivalent radius of each outline, and the response of its seed.
    levels, features : arrays
        See `Descriptors`.
    """

    outlines: Outlines
    radii: Array
    responses: Array
    levels: Array
    features: Array

    @classmethod
    def concatenate(cls, batches: list[Self]) -> Self:
        """Join one or more batches."""
        outlines, *arrays = zip(*batches, strict=True)
        joined_outlines = Outlines(*map(np.concatenate, zip(*outlines, strict=True)))
        return cls(joined_outlines, *map(np.concatenate, arrays))

    def select(self, indices: Array) -> Self:
        """Return the candidates at `indices`."""
        return type(self)(self.outlines.select(indices), *(array[indices] for array in self[1:]))


class Pyramid:
    """The Gaussian pyramid of a one-channel `signal`, for blobs of up to `max_radius`."""

    def __init__(self, signal: MultichannelImage, max_radius: float) -> None:
        self.signal = signal
        self.rays = get_rays(signal)
        first_indices = np.array([indices[0] for indices in signal.get_placement().indices])
        grid = np.ones(3, int), signal.spacing, np.zeros(3), first_indices
        self.levels = [PyramidLevel(0, self.rays.ndim, signal.values[0], *grid)]
        while len(self.levels) < 2 or LEVEL_RADII[0] * 2 ** len(self.levels) <= max_radius:
            self.levels.append(self.levels[-1].decimate())
        self._denoised_levels: dict[int, PyramidLevel] = {}

    def get_level_index(self, radius: float) -> int:
        """Return the index of the level on which blobs of `radius` are searched."""
        return min(int(math.log2(max(radius / LEVEL_RADII[0], 1))), len(self.levels) - 1)

    def get_denoised_level(self, index: int) -> PyramidLevel:
        """Return a level with the slight blur at which outlines are measured."""
        if index not in self._denoised_levels:
            self._denoised_levels[index] = self.levels[index].blur(_RAY_BLUR * 2**index)
        return self._denoised_levels[index]

    def build_sampler(self, seeds: Seeds) -> Sampler:
        """Return the sampler of the denoised levels of `seeds`."""
        indices = np.unique(seeds.level_indices).tolist()
        levels = {index: self.get_denoised_level(index) for index in indices}
        corners = np.array([(0, 0, 0), self.signal.grid_shape])
        return Sampler(levels, seeds.level_indices, (corners - 0.5) * self.signal.spacing)


def get_rays(signal: MultichannelImage) -> RaySet:
    """Return the rays of a plane or of a volume."""
    return get_ray_set(3 if signal.grid_shape[0] > 1 else 2)


def find_candidates(
    pyramid: Pyramid, search: SearchRange, max_count: int | None = None
) -> Candidates:
    """Outline the promising seeds in `search`, or else the `max_count` strongest of each scale.

    Each scale is searched on a grid where its nuclei are a few pixels wide, so that the work is
    proportional to the number of nuclei, not to their size.
    """
    seeds = find_significant_seeds(pyramid, search, max_count)
    pyramid.build_sampler(seeds)  # blurs each level once, before the threads need it
    if max_count is None:
        seeds = seeds.select(_screen_seeds(pyramid, search, seeds))
    batches = map_slabs(
        lambda start, stop: outline_seeds(pyramid, search, seeds.select(slice(start, stop))),
        max(len(seeds.radii), 1),  # an empty batch gives the arrays their shapes
        _BATCH_RAYS // pyramid.rays.count,
    )
    return Candidates.concatenate(batches)


def find_significant_seeds(pyramid: Pyramid, search: SearchRange, max_count: int | None) -> Seeds:
    """Return the seeds of all levels. Their rays sample the next finer one, if that is searched."""
    signal = pyramid.signal
    batches: list[Seeds] = []
    for index, level in enumerate(pyramid.levels):
        radii = [radius * 2**index for radius in LEVEL_RADII]
        radii = [radius for radius in radii if search.min_radius <= radius <= search.max_radius]
        if not radii:
            continue
        gains = compute_noise_gain(np.array(radii), signal.spacing, signal.grid_shape)
        thresholds = _MIN_SIGNIFICANCE * search.noise[index > 1] * gains
        seeds = find_seeds(level, radii, thresholds.clip(search.min_response).tolist(), max_count)
        batches.append(seeds._replace(level_indices=seeds.level_indices - bool(batches)))
    seeds = Seeds.concatenate(batches)
    if signal.mask is None:
        return seeds
    return seeds.select(signal.mask[*np.round(seeds.centers / signal.spacing).astype(int).T])


def compute_seed_features(pyramid: Pyramid, search: SearchRange, seeds: Seeds) -> Array:
    """Return the (n, F) float32 input of the perceptron "seed"."""
    ndim = pyramid.rays.ndim
    features = np.empty((len(seeds.radii), 4), np.float32)
    features[:, 0] = np.log(seeds.responses / search.min_response).clip(max=_MAX_LOG_RATIO)
    features[:, 1] = np.log(seeds.radii / search.min_radius).clip(max=_MAX_LOG_RATIO)
    features[:, 2] = np.log(search.max_radius / seeds.radii).clip(max=_MAX_LOG_RATIO)
    features[:, 3] = ndim - 2
    return np.hstack([features, describe_seeds(pyramid.build_sampler(seeds), seeds, ndim)])


def outline_seeds(pyramid: Pyramid, search: SearchRange, seeds: Seeds) -> Candidates:
    """Fit and describe a batch of outlines."""
    signal, rays = pyramid.signal, pyramid.rays
    sampler = pyramid.build_sampler(seeds)
    outlines = fit_outlines(sampler, seeds, rays)
    radii = outlines.compute_radii(rays.ndim)
    descriptors = describe_outlines(signal, sampler, seeds, outlines, radii, search.noise, rays)
    return Candidates(outlines, radii, seeds.responses, *descriptors)


def _screen_seeds(pyramid: Pyramid, search: SearchRange, seeds: Seeds) -> Array:
    """Return which seeds are worth an outline. Most are texture, or repeat a better seed."""

    def screen_batch(start: int, stop: int) -> Array:
        features = compute_seed_features(pyramid, search, seeds.select(slice(start, stop)))
        return run_perceptron("seed", features)[:, 0] > MIN_SEED_LOG_ODDS

    batches = map_slabs(screen_batch, len(seeds.radii), _SEED_BATCH_SIZE)
    return np.concatenate([np.empty(0, bool), *batches])
