"""Nuclei that no star-convex outline fits: long, bent or lobed ones.

An outline that looks like a fragment of such a nucleus is flooded to its thresholded connected
component. The perceptron "component" then tells one nucleus from a clump of several.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy

from ...runtime.compilation import Array
from ...runtime.parallel import map_parallel
from ...runtime.progress import check_cancelled
from .candidates import Pyramid
from .perceptron import compute_probabilities, run_perceptron
from .scale_space import PyramidLevel
from .scoring import Detections, Population

# Fitted by benchmarks/fit_nuclei.py.
MIN_FRAGMENT_PROBABILITY = 0.3  # of an outline that is flooded
MIN_COMPONENT_PROBABILITY = 0.5

_PRIOR_WEIGHT = 1.5  # floods every probable outline where a quarter are fragments
# Of a fragment's contrast. It is below a half because the rays along the nucleus raise the level
# outside.
_THRESHOLD = 0.42
# In the fragment's shortest semi-axes: the initial reach of the window, and its largest side.
_INITIAL_REACH = 5.0
_MAX_LENGTH = 80.0
_MAX_SIZE = 70.0  # in balls of that semi-axis; a larger component is tissue or background
# The cores of a component are its parts above these fractions of the contrast and of its largest
# depth. A dim gap or a neck between two nuclei divides them.
_CORE_LEVELS = np.array([0.6, 0.75, 0.9])
_CORE_DEPTHS = np.array([0.3, 0.5, 0.65, 0.8])
_SHELL_WIDTH = 2  # pixels of the level, between the component and where its background is measured
_MAX_FEATURE = 4.0
_MAX_RESOLVED_DEPTH = 8.0  # pixels; the thickness matters only where it is barely resolved


class Component(NamedTuple):
    """A connected region, as a bool `mask` in a (Z, Y, X) `box` of the image."""

    box: tuple[slice, ...]
    mask: Array
    probability: float


class Flood(NamedTuple):
    """A component in a window of a pyramid level.

    Attributes
    ----------
    start : (3,) int array
        The window's first pixel.
    values : (Z, Y, X) array
        The signal: 0 outside the fragment that was flooded, and 1 inside.
    mask : (Z, Y, X) bool array
    """

    level: PyramidLevel
    start: Array
    values: Array
    mask: Array

    def contains(self, points: Array) -> Array:
        """Return whether each of (n, 3) `points`, in finest-axis pixels, lies in the mask."""
        pixels = np.round((points - self.level.origin) / self.level.spacing).astype(int)
        pixels = pixels.clip(0, np.subtract(self.level.values.shape, 1)) - self.start
        is_inside = ((pixels >= 0) & (pixels < self.mask.shape)).all(axis=1)
        is_inside[is_inside] = self.mask[*pixels[is_inside].T]
        return is_inside

    def build_component(self, image_shape: tuple[int, ...], probability: float) -> Component:
        """Interpolate the mask's contour on the pixels of the image."""
        steps = self.level.steps
        first = np.round(self.level.origin / self.level.spacing * steps) + self.start * steps
        starts = (first - steps + 1).clip(0).astype(int)
        stops = np.minimum(first + steps * self.mask.shape, image_shape).astype(int)
        margins = np.abs(self.values - _THRESHOLD) * np.where(self.mask, 1, -1)
        margins = scipy.ndimage.affine_transform(
            margins, 1 / steps, (starts - first) / steps, stops - starts, order=1, mode="nearest"
        )
        box = tuple(map(slice, starts.tolist(), stops.tolist(), strict=True))
        return Component(box, margins > 0, probability)


def find_components(
    pyramid: Pyramid, detections: Detections, is_kept: Array, population: Population
) -> list[Component]:
    """Return the components that are probably one nucleus each, the least probable first."""
    components = []
    for flood, features in list_floods(pyramid, detections, is_kept, population):
        probability = compute_probabilities(run_perceptron("component", features)).item()
        if probability > MIN_COMPONENT_PROBABILITY:
            components.append(flood.build_component(pyramid.signal.grid_shape, probability))
    return sorted(components, key=lambda component: component.probability)


def list_floods(
    pyramid: Pyramid, detections: Detections, is_kept: Array, population: Population
) -> list[tuple[Flood, Array]]:
    """Return each bounded component around a kept fragment once, with its (F,) float32 features."""
    kept = np.flatnonzero(is_kept)
    fragment_probabilities = detections.scores.fragment_probabilities[kept]
    # Among many irregular nuclei, an outline that looks whole may be a lobe too.
    priors = population.fragment_fraction * detections.scores.probabilities[kept]
    is_pending = fragment_probabilities + _PRIOR_WEIGHT * priors > MIN_FRAGMENT_PROBABILITY
    if not is_pending.any():
        return []
    candidates = detections.candidates.select(kept)
    centers, frames, _ = candidates.outlines
    tree = scipy.spatial.KDTree(centers)
    first_axis = 3 - pyramid.rays.ndim
    floods = []
    for index in np.argsort(-fragment_probabilities, kind="stable").tolist():
        if not is_pending[index]:
            continue
        check_cancelled()
        radius = np.linalg.svdvals(frames[index, first_axis:, first_axis:])[-1]
        level = pyramid.get_denoised_level(pyramid.get_level_index(radius))
        _, outside, contrast = candidates.levels[index].tolist()
        flood, is_bounded = _flood_fragment(level, centers[index], radius, outside, contrast)
        reach = np.linalg.norm(flood.mask.shape * level.spacing)
        members = np.array(tree.query_ball_point(centers[index], reach), int)
        members = members[flood.contains(centers[members])]
        is_pending[members] = False
        if is_bounded and len(members):
            floods.append((flood, kept[members], contrast))
    return map_parallel(
        lambda each: (each[0], _describe_flood(*each, detections, population)), floods
    )


def _flood_fragment(
    level: PyramidLevel, center: Array, radius: float, outside: float, contrast: float
) -> tuple[Flood, bool]:
    """Widen a window until it holds the component at `center`; also return whether it could."""
    shape = np.array(level.values.shape)
    seed = np.round((center - level.origin) / level.spacing).astype(int).clip(0, shape - 1)
    reach = np.ceil(_INITIAL_REACH * radius / level.spacing).astype(int)
    max_size = _MAX_SIZE * _compute_ball_size(level, radius)
    start, stop = seed - reach, seed + reach + 1
    while True:
        start, stop = start.clip(0), np.minimum(stop, shape)
        values = (level.values[*map(slice, start, stop, strict=True)] - outside) / contrast
        is_above = values > _THRESHOLD
        is_above[*(seed - start)] = True
        labels = _label_regions(is_above)[0]
        mask = labels == labels[*(seed - start)]
        box = scipy.ndimage.find_objects(mask.view(np.uint8))[0]
        first, last = start + np.array([(side.start, side.stop) for side in box]).T
        length = ((last - first) * level.spacing).max()
        if length > _MAX_LENGTH * radius or np.count_nonzero(mask) > max_size:
            return Flood(level, start, values, mask), False
        padded_first = (first - _SHELL_WIDTH - 1).clip(0)
        padded_last = np.minimum(last + _SHELL_WIDTH + 1, shape)
        if (padded_first >= start).all() and (padded_last <= stop).all():
            box = tuple(map(slice, padded_first - start, padded_last - start, strict=True))
            return Flood(level, padded_first, values[box], _fill_holes(mask[box])), True
        sides = stop - start
        start, stop = start - sides * (padded_first < start), stop + sides * (padded_last > stop)


def _describe_flood(
    flood: Flood, members: Array, contrast: float, detections: Detections, population: Population
) -> Array:
    """Measure a component's shape and edge, and how well the outlines `members` explain it."""
    level, _, values, mask = flood
    inner_values = values[mask]
    size = len(inner_values)
    depths = scipy.ndimage.distance_transform_edt(mask, level.spacing)
    inner_depths = depths[mask]
    depth = inner_depths.max()
    cores = np.concatenate(
        [
            np.less.outer(_CORE_LEVELS, values * mask),
            np.less.outer(_CORE_DEPTHS * depth, depths),
        ]
    )
    core_features = []
    for core in cores:
        labels, core_count = _label_regions(core)
        core_sizes = np.sort(np.bincount(labels[core], minlength=2))
        total = core_sizes.sum()
        core_features += [total / size, core_sizes[-1] / max(total, 1), math.log1p(core_count)]
    is_near = scipy.ndimage.maximum_filter(mask, 2 * _SHELL_WIDTH + 1)
    outer_values = np.append(values[~is_near], 0)
    ridge_values = values[cores[len(_CORE_LEVELS) + 1]]

    candidates = detections.candidates
    probabilities = detections.scores.probabilities[members]
    fragment_probabilities = detections.scores.fragment_probabilities[members]
    shares = _compute_ball_size(level, candidates.radii[members]) / size
    features = [
        *core_features,
        math.log(size / _compute_ball_size(level, depth)),
        math.log(min(depth / _MAX_RESOLVED_DEPTH, 1)),
        math.log(depth / population.typical_radius),
        math.log(size / _compute_ball_size(level, population.typical_radius)),
        math.log(contrast / population.typical_contrast),
        population.fragment_fraction,
        inner_depths.mean() / depth,
        np.mean(inner_values < _THRESHOLD),  # the holes
        inner_values.mean(),
        inner_values.std(),
        ridge_values.min(),
        ridge_values.std(),
        values[is_near & ~mask].sum() / max(np.count_nonzero(is_near) - size, 1),
        outer_values.mean(),
        outer_values.std(),
        mask[:, [0, -1]].any() | mask[..., [0, -1]].any(),  # at the border of the image
        math.log(len(members)),
        probabilities.max(),
        probabilities.mean(),
        fragment_probabilities.max(),
        fragment_probabilities.mean(),
        shares.sum(),
        shares.max(),
        shares @ probabilities,
        np.log(candidates.levels[members, 2]).std(),
        np.log(candidates.radii[members]).std(),
        level.ndim - 2,
    ]
    return np.array(features, np.float32).clip(-_MAX_FEATURE, _MAX_FEATURE)


def _compute_ball_size[Radius: (float, Array)](level: PyramidLevel, radius: Radius) -> Radius:
    """Return the pixel count, on `level`, of a disk or a ball."""
    pixel_size = float(level.spacing[-level.ndim :].prod())
    return math.pi * (level.ndim + 1) / 3 * radius**level.ndim / pixel_size


def _fill_holes(mask: Array) -> Array:
    """Return `mask` with the regions that do not reach a side of their window, in Y or X."""
    labels, count = _label_regions(~mask)
    is_filled = np.ones(count + 1, bool)
    is_filled[labels[:, [0, -1]]] = is_filled[labels[..., [0, -1]]] = False
    return mask | is_filled[labels]


def _label_regions(mask: Array) -> tuple[Array, int]:
    """Label a small (Z, Y, X) `mask`, for which `label_components` has too much overhead."""
    labels, count = scipy.ndimage.label(mask[0] if len(mask) == 1 else mask)
    return labels.reshape(mask.shape), count


def divide_mask(mask: Array, is_beyond: Array) -> Array:
    """Return the part of a connected `mask` in `is_beyond`, such that both parts are connected."""
    return mask & ~_get_largest_region(mask & ~_get_largest_region(mask & is_beyond))


def _get_largest_region(mask: Array) -> Array:
    labels = _label_regions(mask)[0]
    return mask & (labels == np.bincount(labels[mask], minlength=1).argmax())
