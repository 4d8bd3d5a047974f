"""A Gaussian pyramid, and the blob-like points in it that stand out from the noise."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ...filters.separable import filter_gaussian
from ...runtime.compilation import Array, vector_kernel
from ...runtime.parallel import SLAB_PIXELS, map_rows, map_slabs

# Pixels of a level: the radii of the blobs that are searched on it, half an octave apart.
LEVEL_RADII = (2.5, 2.5 * math.sqrt(2))

# The ratio of a blob's radius to the inner sigma of the difference of Gaussians that matches it,
# over the square root of the number of axes.
_RADIUS_PER_SIGMA = 2**0.25
_DECIMATION_VARIANCE = 1 / 3  # squared pixels of a level: the limit of repeated binomial filters

# The variance of unit white noise after the binomial filter, and after a second difference without
# and with that filter.
_DECIMATION_GAIN = 70 / 256
_DIFFERENCE_GAINS = 6, 198 / 256
_TRIMMED_MEAN_PER_SIGMA = 0.515  # of the lower three quarters of a half-normal distribution
_MIN_NOISY_FRACTION = 0.25  # of the pixels; with fewer details they are edges, not noise
_ROUNDING_ERROR = 1e-5  # of the largest detail
_NOISE_SAMPLE_SIZE = 1 << 15  # pixels


@dataclass(frozen=True, eq=False)
class PyramidLevel:
    """A signal on a grid whose pixels are about ``2**index`` finest pixels wide.

    Attributes
    ----------
    ndim : int
        Of the image, 2 or 3.
    values : (Z, Y, X) float32 array
    steps : (3,) int array
        The image's pixels in one pixel of the level.
    spacing, origin : (3,) float64 arrays
        The size of a pixel and the position of the first, in finest-axis pixels of the image.
    first_indices : (3,) int array
        Of the first pixel in the same level of the whole frame. A chunk keeps the frame's grid.
    """

    index: int
    ndim: int
    values: Array
    steps: Array
    spacing: Array
    origin: Array
    first_indices: Array

    def decimate(self) -> Self:
        """Return the next level. An axis with thick pixels waits until the others catch up."""
        factors = 1 + (self.spacing < 2 ** (self.index + 0.5))
        is_filtered = (factors > 1) & (np.array(self.values.shape) > 1)
        phases = self.first_indices % 2 * is_filtered
        values = self.values
        for axis in np.flatnonzero(is_filtered).tolist():
            values = _decimate_axis(values, axis, phases[axis])
        return replace(
            self,
            index=self.index + 1,
            values=values,
            steps=self.steps * factors,
            spacing=self.spacing * factors,
            origin=self.origin + phases * self.spacing,
            first_indices=(self.first_indices + phases) // factors,
        )

    def blur(self, sigma: float) -> Self:
        """Return the level at a total blur of `sigma` finest-axis pixels of the image."""
        variances = (sigma / self.spacing) ** 2 - _DECIMATION_VARIANCE * (1 - 1 / self.steps**2)
        sigmas = np.sqrt(variances.clip(0))
        return replace(self, values=filter_gaussian(self.values[np.newaxis], sigmas)[0])

    def blur_for_blobs(self, radius: float) -> Array:
        """Return the inner term of the difference of Gaussians that matches blobs of `radius`."""
        return self.blur(radius / (_RADIUS_PER_SIGMA * math.sqrt(self.ndim))).values


class Seeds(NamedTuple):
    """Local maxima of a difference of Gaussians. Lengths are in finest-axis pixels."""

    centers: Array  # (n, 3)
    radii: Array  # (n,)
    responses: Array  # (n,)
    level_indices: Array  # (n,): of the pyramid level that each seed's rays sample

    @classmethod
    def concatenate(cls, batches: list[Self]) -> Self:
        """Join any number of batches."""
        empty = np.empty((0, 3)), np.empty(0), np.empty(0, np.float32), np.empty(0, int)
        return cls(*map(np.concatenate, zip(empty, *batches, strict=True)))

    def compute_frames(self, ndim: int) -> Array:
        """Return the (n, 3, 3) float32 maps from the unit ball; in 2D, Z maps to itself."""
        frames = (self.radii[:, np.newaxis, np.newaxis] * np.eye(3)).astype(np.float32)
        if ndim == 2:
            frames[:, 0, 0] = 1
        return frames

    def select(self, indices: Array | slice) -> Self:
        """Return the seeds at `indices`."""
        return type(self)(*(array[indices] for array in self))


def estimate_white_noise(level: PyramidLevel, valid_fraction: float) -> float:
    """Return the standard deviation of the white noise in the image that would explain `level`.

    It is measured on mixed second differences (Immerkaer, 1996), by a trimmed mean. Those that are
    0, as outside the `valid_fraction` of the pixels or where no photon arrived, are left out.
    """
    depth = len(level.values)
    details = level.values[depth // 8 :: max(depth // 4, 1)]
    variance_gain = _DECIMATION_GAIN if level.steps[0] > 1 and depth > 1 else 1.0
    for axis in (2, 1):
        if details.shape[axis] > 2:
            details = np.diff(details, 2, axis)
            variance_gain *= _DIFFERENCE_GAINS[int(level.steps[axis] > 1)]
    magnitudes = np.abs(details[:, :: 1 + details.size // _NOISE_SAMPLE_SIZE]).ravel()
    nonzero = np.sort(magnitudes[magnitudes > _ROUNDING_ERROR * magnitudes.max()])
    if len(nonzero) < 4 + _MIN_NOISY_FRACTION * valid_fraction * len(magnitudes):
        return 0.0
    trimmed_mean = nonzero[: len(nonzero) * 3 // 4].mean()
    return float(trimmed_mean / _TRIMMED_MEAN_PER_SIGMA / math.sqrt(variance_gain))


def compute_noise_gain(radii: Array | float, spacing: Array, shape: tuple[int, ...]) -> Array:
    """Return the standard deviation of the seed response to unit white noise at each radius."""
    ndim = 3 if shape[0] > 1 else 2
    sigmas = np.asarray(radii)[..., np.newaxis] / (_RADIUS_PER_SIGMA * math.sqrt(ndim))
    averaged_counts = (2 * math.sqrt(math.pi) * sigmas / spacing).clip(1, shape).prod(axis=-1)
    difference_gain = 1 + 2 ** (-ndim / 2) - 2 * 1.5 ** (-ndim / 2)
    return np.sqrt(difference_gain / averaged_counts)


def find_seeds(
    level: PyramidLevel, radii: list[float], thresholds: list[float], max_count: int | None
) -> Seeds:
    """Return the maxima above `thresholds` at consecutive `radii`, up to `max_count` at each."""
    inner = level.blur_for_blobs(radii[0])
    found = []
    for radius, threshold in zip(radii, thresholds, strict=True):
        outer = level.blur_for_blobs(math.sqrt(2) * radius)
        inner -= outer
        indices = _find_maxima(inner, threshold)
        responses = inner.ravel()[indices]
        if max_count is not None:
            strongest = np.argsort(-responses, kind="stable")[:max_count]
            indices, responses = indices[strongest], responses[strongest]
        centers = np.column_stack(np.unravel_index(indices, inner.shape)) * level.spacing
        centers += level.origin
        level_indices = np.full(len(centers), level.index)
        found.append(Seeds(centers, np.full(len(centers), radius), responses, level_indices))
        inner = outer
    return Seeds.concatenate(found)


def _find_maxima(values: Array, threshold: float) -> Array:
    """Return the flat indices of the pixels above `threshold` that no neighbor exceeds."""
    width = values.shape[2]

    def search_rows(start: int, stop: int) -> Array:
        is_maximum = np.empty((stop - start, width), bool)
        _mark_maxima(values, np.float32(threshold), start, is_maximum)
        return np.flatnonzero(is_maximum) + start * width

    return np.concatenate(map_rows(search_rows, values.shape))


def _decimate_axis(values: Array, axis: int, phase: int) -> Array:
    shape = list(values.shape)
    shape[axis] = (shape[axis] + 1 - phase) // 2
    output = np.empty(shape, np.float32)
    inner_count = math.prod(shape[axis + 1 :])
    source = values.reshape(-1, values.shape[axis], inner_count)
    target = output.reshape(-1, shape[axis], inner_count)
    map_slabs(
        lambda start, stop: _filter_binomial(source, target, phase, start, stop),
        len(target) * shape[axis],
        SLAB_PIXELS // inner_count,
    )
    return output


@vector_kernel
def _filter_binomial(source: Array, target: Array, phase: int, start: int, stop: int) -> None:
    """Apply the REDUCE step of Burt and Adelson (1983) along the middle axis."""
    last = source.shape[1] - 1
    outer, position = divmod(start, target.shape[1])
    for _ in range(start, stop):
        middle = 2 * position + phase
        far_before, before = max(middle - 2, 0), max(middle - 1, 0)
        after, far_after = min(middle + 1, last), min(middle + 2, last)
        for inner in range(source.shape[2]):
            far = source[outer, far_before, inner] + source[outer, far_after, inner]
            near = source[outer, before, inner] + source[outer, after, inner]
            total = far + np.float32(4) * near + np.float32(6) * source[outer, middle, inner]
            target[outer, position, inner] = total * np.float32(1 / 16)
        position += 1
        if position == target.shape[1]:
            outer += 1
            position = 0


@vector_kernel
def _mark_maxima(values: Array, threshold: np.float32, first_row: int, is_maximum: Array) -> None:
    """Compare each pixel of some rows with its 8 or 26 neighbors."""
    depth, height, width = values.shape
    last = width - 1
    for row in range(len(is_maximum)):
        z, y = divmod(first_row + row, height)
        line, marks = values[z, y], is_maximum[row]
        for x in range(width):
            marks[x] = line[x] > threshold
        for other_z in range(max(z - 1, 0), min(z + 2, depth)):
            for other_y in range(max(y - 1, 0), min(y + 2, height)):
                other = values[other_z, other_y]
                marks[0] &= line[0] >= max(other[0], other[min(1, last)])
                marks[last] &= line[last] >= max(other[last], other[max(last - 1, 0)])
                for x in range(width - 2):
                    marks[x + 1] &= line[x + 1] >= max(other[x], other[x + 1], other[x + 2])
