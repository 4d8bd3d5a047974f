"""Star-convex outlines: ellipsoids with a radial correction, fitted to the edges around seeds."""

from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np

from ...runtime.compilation import Array, vector_kernel
from .rays import RaySet, Sampler, get_ray_set
from .scale_space import Seeds

# Chosen for the best IoU of any outline with each true nucleus, which benchmarks/fit_nuclei.py
# prints. Between half and twice these values, it changes by about 0.01.
# For each iteration, the standard deviation of the prior on an edge's log position.
_PRIOR_WIDTHS = 0.6, 0.45, 0.3, 0.25
_FINAL_PRIOR_WIDTH = 0.25
_RIDGE = np.float32(0.01)  # a ray's weight; it damps each change of the ellipsoid
_HALF_WEIGHT_DESCENT = np.float32(0.5)  # contrasts: the edge at which a ray has half its weight
_MAX_RISE = np.float32(0.05)  # contrasts a sample: a ray does not climb the next nucleus
_OUTWARD_BIAS = np.float32(0.5)  # the extra weight of a descent one contrast below the interior
_MAX_BIASED_DEPTH = np.float32(1.5)  # contrasts below the interior; deeper descents weigh no more
_MIN_SUPPORT = 0.1  # the weight with which the ellipsoid opposes the radial correction

# Positions along a ray, in radii of the current ellipsoid. The first ones are the interior.
_POSITIONS = np.linspace(0.25, 1.875, 14, dtype=np.float32)
_FINAL_POSITIONS = _POSITIONS[:11]
_INTERIOR_COUNT = 4
_EPSILON = np.float32(1e-9)  # keeps a ray without any descent from a division by 0
_ROUNDING_ERROR = np.float32(1e-7)  # of a float32, relative to its value
_EDGE_OFFSETS = np.log((_POSITIONS[:-1] + _POSITIONS[1:]) / 2)


class Outlines(NamedTuple):
    """The point of outline i on ray j is ``centers[i] + frames[i] @ direction[j] * extents[i, j]``.

    Coordinates are (Z, Y, X), in finest-axis pixels.
    """

    centers: Array  # (n, 3) float64
    frames: Array  # (n, 3, 3) float32; in 2D, Z maps to itself
    extents: Array  # (n, R) float32

    def select(self, indices: Array) -> Self:
        """Return the outlines at `indices`."""
        return type(self)(*(array[indices] for array in self))

    def compute_vectors(self, rays: RaySet) -> Array:
        """Return the (n, 3, R) vectors from each center to its outline."""
        return self.frames @ rays.directions * self.extents[:, np.newaxis]

    def compute_radii(self, ndim: int) -> Array:
        """Return the radius of the ball with each outline's area or volume."""
        powers = self.extents**2 * (self.extents if ndim == 3 else 1)
        return (np.linalg.det(self.frames) * powers.mean(axis=1)) ** (1 / ndim)


class _Design(NamedTuple):
    """The constant arrays of a fit.

    A ray's edge has the log position ``direction @ shift + direction @ strain @ direction``. That
    is linear in P parameters, with the monomials of the direction as its `basis`.
    """

    coarse_points: Array  # (3, K * coarse R)
    final_points: Array  # (3, final K * R)
    priors: Array  # (iterations + 1, K - 1)
    basis: Array  # (coarse R, P)
    basis_products: Array  # (coarse R, P * P)
    ridge: Array  # (P, P)
    shifts: Array  # (P, 3): what each parameter adds to the shift
    strains: Array  # (P, 9): and to the strain


def fit_outlines(sampler: Sampler, seeds: Seeds, rays: RaySet) -> Outlines:
    """Alternate between locating the edge on each ray and fitting an ellipsoid to those edges.

    A ray without an edge, as toward a touching nucleus or out of the image, has no weight, so the
    ellipsoid completes the outline there.
    """
    design = _build_design(rays.ndim)
    centers = seeds.centers
    frames = seeds.compute_frames(rays.ndim)
    identity = np.eye(3, dtype=np.float32)
    for iteration, prior in enumerate(design.priors[:-1], 1):
        is_linear = iteration == len(_PRIOR_WIDTHS)
        profiles = sampler.sample(centers, frames, design.coarse_points, is_linear=is_linear)
        offsets, weights = _find_edges(*profiles, prior, len(design.basis))
        normal_matrices = (weights @ design.basis_products).reshape(-1, *design.ridge.shape)
        gradients = ((weights * offsets) @ design.basis)[..., np.newaxis]
        solutions = np.linalg.solve(normal_matrices + design.ridge, gradients)[..., 0]
        centers = (centers + np.matvec(frames, solutions @ design.shifts)).clip(*sampler.bounds)
        strains = (solutions @ design.strains).reshape(-1, 3, 3)
        # The series of the matrix exponential to second order is positive definite.
        frames = frames @ (identity + strains + strains @ strains / 2)
    profiles = sampler.sample(centers, frames, design.final_points)
    offsets, weights = _find_edges(*profiles, design.priors[-1], rays.count)
    corrections = (weights * offsets) @ rays.smoothing / (weights @ rays.smoothing + _MIN_SUPPORT)
    return Outlines(centers, frames, np.exp(corrections))


@cache
def _build_design(ndim: int) -> _Design:
    coarse_rays = get_ray_set(ndim, is_coarse=True)
    axes = np.eye(3, dtype=np.float32)[3 - ndim :]
    products = [np.outer(*pair) for pair in combinations_with_replacement(axes, 2)]
    strains = np.pad([(each + each.T) / 2 for each in products], [(ndim, 0), (0, 0), (0, 0)])
    shifts = np.pad(axes, [(0, len(products)), (0, 0)])
    directions = coarse_rays.directions.T
    basis = directions @ shifts.T + np.einsum("ri,pij,rj->rp", directions, strains, directions)
    widths = np.array([*_PRIOR_WIDTHS, _FINAL_PRIOR_WIDTH], np.float32)
    return _Design(
        coarse_rays.place_points(_POSITIONS),
        get_ray_set(ndim).place_points(_FINAL_POSITIONS),
        np.exp(-0.5 * (_EDGE_OFFSETS / widths[:, np.newaxis]) ** 2),
        basis,
        np.einsum("rp,rq->rpq", basis, basis).reshape(len(basis), -1),
        _RIDGE * coarse_rays.count * np.eye(len(shifts), dtype=np.float32),
        shifts,
        strains.reshape(-1, 9),
    )


def _find_edges(
    profiles: Array, is_inside: Array, prior: Array, ray_count: int
) -> tuple[Array, Array]:
    """Return the (n, R) log position of each ray's edge in (n, K * R) `profiles`, and its weight.

    The edge is the centroid of the squared descent. Profiles are clipped at the mean of the
    interior, so that bright chromatin makes no edge.
    """
    interiors = profiles[:, : _INTERIOR_COUNT * ray_count].mean(axis=1)
    descents, masses, moments = np.zeros((3, len(profiles), ray_count), np.float32)
    shape = len(profiles), profiles.shape[1] // ray_count, ray_count
    rings = profiles.reshape(shape), is_inside.reshape(shape)
    levels = np.empty(ray_count, np.float32)
    _sum_descents(*rings, interiors, prior, levels, descents, masses, moments)
    return moments / (masses + _EPSILON), descents**2 / (descents**2 + _HALF_WEIGHT_DESCENT**2)


@vector_kernel
def _sum_descents(
    profiles: Array,
    is_inside: Array,
    interiors: Array,
    prior: Array,
    levels: Array,
    descents: Array,
    masses: Array,
    moments: Array,
) -> None:
    """Add up each ray's descents, their squares, and those times their log positions."""
    _, ring_count, ray_count = profiles.shape
    zero = np.float32(0)
    for row in range(len(profiles)):
        interior = interiors[row]
        for ray in range(ray_count):
            levels[ray] = interior
        for ring in range(_INTERIOR_COUNT, ring_count):
            for ray in range(ray_count):
                levels[ray] = min(levels[ray], profiles[row, ring, ray])
        total_contrast = zero
        for ray in range(ray_count):
            total_contrast += interior - levels[ray]
        # A tiny term in that sum would be rounded away, because the compiler may reorder it.
        min_contrast = _ROUNDING_ERROR * abs(interior) + _EPSILON
        scale = np.float32(ray_count) / max(total_contrast, min_contrast)

        for ray in range(ray_count):
            levels[ray] = min((profiles[row, 0, ray] - interior) * scale, zero)
        for ring in range(1, ring_count):
            likelihood = prior[ring - 1]
            offset = _EDGE_OFFSETS[ring - 1]
            for ray in range(ray_count):
                level = min((profiles[row, ring, ray] - interior) * scale, zero)
                level = min(level, levels[ray] + _MAX_RISE)
                descent = max(levels[ray] - level, zero) * np.float32(is_inside[row, ring, ray])
                descent *= np.float32(1) + _OUTWARD_BIAS * min(-level, _MAX_BIASED_DEPTH)
                levels[ray] = level
                descents[row, ray] += likelihood * descent
                masses[row, ray] += likelihood * descent * descent
                moments[row, ray] += likelihood * descent * descent * offset
