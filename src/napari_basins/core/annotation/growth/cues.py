"""The evidence that a basin belongs to a seeded object. Every cue rises with that evidence."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
import scipy

from ...basins.oversegmentation import Oversegmentation
from ...runtime.compilation import Array
from ...runtime.parallel import map_parallel
from .extent import estimate_extent
from .geodesics import GeodesicGraph, compute_typical_value, measure_edges

type Cues = dict[str, Array]

# Colors are in units of the typical contrast between adjacent basins, and lengths in radii of the
# object. The weights that benchmarks/fit_seeds.py fits depend on these constants.
_BACKGROUND_DISTANCE_FACTOR = 0.755  # below 1, background seeds reach further than an object's
_BACKGROUND_HANDICAP = 0.5  # of a background seed's clearance
_MAX_BACKGROUND_RATIO = 5  # no candidate is so many times nearer to the background than to a seed
_MAX_EXTENT_RATIO = 4  # nor further than so many extents
_BAND_MARGIN = 0.15  # candidates within this margin of the limit make it unstable
_BAND_GAIN = 3
_COLOR_FLOOR = 0.5
_COLOR_TO_LENGTH = 0.3  # radii per unit of color
_SHEPARD_CORE = 0.2  # radii
_SHEPARD_POWER = 3
_SEED_CELL = 0.25  # radii; one seed in a cell of this side stands for a stroke there
_MAX_SEED_COUNT = 32  # such representatives
_MAX_SEARCH_COUNT = 6  # representatives that get shortest paths of their own
_HALF_WEIGHT_SEED_COUNT = 4  # representatives, at which cues for sparse and dense seeds weigh alike
_PROXIMITY_WIDTH = 0.35  # radii
_MIN_ELLIPSOID_SIGMA = 0.1  # radii
_COLOR_SMOOTHING_STEPS = 2
_DIFFUSION_STEPS = 8
_BLUR_SIGMA = 0.45  # radii
_WIDE_BLUR_SIGMA = 0.9  # radii
_CELLS_PER_SIGMA = 1.5
_MAX_CELLS_PER_AXIS = {2: 256, 3: 48}
_RESIDUAL_WIDTH = 0.5  # radii
_SPREAD_FLOOR = 0.2
_BINS_PER_UNIT = 3  # of the inverse hyperbolic sine of a deviation; shared among the channels
_MAX_HISTOGRAM_CHANNELS = 3
_HISTOGRAM_FLOOR = 0.003
_OUTLIER_DEVIATIONS = 10  # median deviations; in CT, bone and air are further from an organ
_EPSILON = 1e-9


@dataclass(frozen=True, eq=False)
class SeedGraph:
    """What growing needs to know about the basins, as the nodes 0..n-1.

    Attributes
    ----------
    centroids : (n, ndim) array
    volumes : (n,) array
    colors, smooth_colors : (n, C) arrays
        A basin's mean, and that averaged with its neighbors across weak boundaries.
    """

    geodesic: GeodesicGraph
    centroids: Array
    volumes: Array
    colors: Array
    smooth_colors: Array

    @classmethod
    def from_oversegmentation(cls, oversegmentation: Oversegmentation) -> Self:
        """Measure the basins and their boundaries."""
        geodesic = GeodesicGraph.from_oversegmentation(oversegmentation)
        axes = [0, 1, 2] if len(oversegmentation.basins) > 1 else [1, 2]
        spacing = oversegmentation.image.spacing[axes]
        means = oversegmentation.statistics.means
        contrasts = measure_edges(means, oversegmentation.adjacency.pairs - 1)
        colors = means / compute_typical_value(contrasts)
        nodes = np.arange(len(means), dtype=np.int32)
        smooth_colors = np.column_stack(
            [geodesic.diffuse_values(column, nodes, _COLOR_SMOOTHING_STEPS) for column in colors.T]
        )
        centroids = oversegmentation.geometry.centroids[1:, axes] * spacing
        return cls(geodesic, centroids, geodesic.sizes * spacing.prod(), colors, smooth_colors)


@dataclass(frozen=True, eq=False)
class Candidates:
    """The nodes that one seeded object may take. All other arrays have a row for each of them.

    Attributes
    ----------
    seed_distances, background_distances : arrays
        Geodesic. Without background seeds, the latter are infinite.
    seed_clearances, background_clearances : arrays
        The geodesic distance of a candidate's nearest seed from the background seeds, and that of
        its nearest background seed from the objects' seeds.
    extent : float
        The geodesic radius from `estimate_extent`.
    """

    graph: SeedGraph
    nodes: Array
    seed_distances: Array
    background_distances: Array
    seed_clearances: Array
    background_clearances: Array
    extent: float

    @cached_property
    def is_seed(self) -> Array:
        """Whether a candidate holds a seed of this object."""
        return self.seed_distances == 0

    @cached_property
    def is_background(self) -> Array:
        """Whether a candidate holds a background seed."""
        return self.background_distances == 0

    def compute_seed_cues(self) -> Cues:
        """Return the cues that compare each candidate with the seeds."""
        limits = np.minimum(_BACKGROUND_DISTANCE_FACTOR * self.background_distances, self.extent)
        radius = self._compute_radius(self.seed_distances <= limits)
        lengths, contrasts, potentials = self._compare_with_seeds(self.is_seed, radius)
        margins = _compute_margin(self.seed_distances, limits)
        # Where the limit hardly matters, the paths alone are trusted, whatever the object's shape.
        band_volume = self._volumes[abs(margins) < _BAND_MARGIN].sum()
        stability = np.exp(-_BAND_GAIN * band_volume / self._volumes[margins > 0].sum())
        cues = {
            "within_limit": margins,
            "within_stable_limit": stability * np.clip(margins / _BAND_MARGIN, -1, 1),
            "within_extent": _compute_margin(self.seed_distances, self.extent),
            "within_radius": _compute_margin(lengths, 1),
            "seed_similarity": -np.log(contrasts),
        }
        if not self.is_background.any():
            return cues | {"no_background": np.ones(len(self.nodes))}
        _, other_contrasts, other_potentials = self._compare_with_seeds(self.is_background, radius)
        # A background dot corrects the boundary near it, and must not take half of the object.
        handicapped = self.background_distances + _BACKGROUND_HANDICAP * self.background_clearances
        # One more seed hardly moves the cues that average over all seeds, so they take over.
        centrality = self._measure_centrality(radius)
        seed_count = sum(
            len(self._select_representatives(is_marked, radius))
            for is_marked in (self.is_seed, self.is_background)
        )
        sparsity = 1 / (1 + seed_count / _HALF_WEIGHT_SEED_COUNT)
        return cues | {
            "sparse_within_limit": sparsity * margins,
            "sparse_within_extent": sparsity * cues["within_extent"],
            "sparse_within_radius": sparsity * cues["within_radius"],
            "central_in_space": centrality,
            "dense_central_in_space": (1 - sparsity) * centrality,
            "central_by_path": self._compare_with_background(self._average_paths(radius)),
            "within_handicap": _compute_margin(
                self.seed_distances, np.minimum(handicapped, self.extent)
            ),
            "within_clearance": _compute_margin(self.seed_distances, self.seed_clearances),
            "nearer_by_path": _compute_margin(self.seed_distances, self.background_distances),
            "nearer_in_color": _compute_margin(contrasts, other_contrasts),
            "shepard_vote": _compute_margin(other_potentials, potentials),
        }

    def compute_context_cues(self, logits: Array) -> Cues:
        """Return the cues that compare each candidate with an estimate of the object."""
        is_fixed = self.is_seed | self.is_background
        estimate = np.where(is_fixed, self.is_seed, scipy.special.expit(logits))
        values = np.zeros(len(self.graph.volumes), np.float32)
        values[self.nodes] = estimate
        diffused = self.graph.geodesic.diffuse_values(
            values, self.nodes[~is_fixed], _DIFFUSION_STEPS
        )
        radius = self._compute_radius(estimate)
        occupancy = self._blur_values(estimate, _BLUR_SIGMA * radius)
        cues = {
            "diffused": diffused[self.nodes],
            "occupancy": occupancy,
            "wide_occupancy": self._blur_values(estimate, _WIDE_BLUR_SIGMA * radius),
            "seed_residual": self._spread_residuals(occupancy, radius),
            "near_seed": self._measure_proximity(self.is_seed, radius),
        }
        if self.is_background.any():
            cues["far_from_background"] = -self._measure_proximity(self.is_background, radius)
            cues["within_ellipsoid"] = self._compare_with_ellipsoid(estimate, radius)
        inner_weights = estimate * self._volumes
        outer_weights = (1 - estimate) * occupancy * self._volumes
        for name, colors in (("own", self.graph.colors), ("smooth", self.graph.smooth_colors)):
            deviations = _standardize_colors(colors[self.nodes], inner_weights * estimate)
            cues[f"{name}_typicality"] = -np.log1p((deviations**2).sum(axis=1) / 4)
            cues[f"{name}_likelihood"] = _compare_histograms(
                deviations, inner_weights, outer_weights
            )
        return cues

    def find_outliers(self, is_inside: Array) -> Array:
        """Return which candidates differ grossly in color from the object and from its seeds."""
        colors = self.graph.colors[self.nodes]
        weights = self._volumes[is_inside]
        center = np.quantile(colors[is_inside], 0.5, 0, weights=weights, method="inverted_cdf")
        deviations = np.linalg.norm(colors - center, axis=1)
        spread = np.quantile(deviations[is_inside], 0.5, weights=weights, method="inverted_cdf")
        limit = _OUTLIER_DEVIATIONS * (spread + _COLOR_FLOOR)
        is_outlier = deviations > limit
        seed_contrasts, _ = scipy.spatial.KDTree(colors[self.is_seed]).query(colors[is_outlier])
        is_outlier[is_outlier] = seed_contrasts > limit / 2
        return is_outlier

    @cached_property
    def _volumes(self) -> Array:
        return self.graph.volumes[self.nodes]

    @cached_property
    def _centroids(self) -> Array:
        return self.graph.centroids[self.nodes]

    def _compute_radius(self, fractions: Array) -> float:
        """Return the radius of the ball that is as large as these fractions of the candidates."""
        ndim = self._centroids.shape[1]
        unit_volume = math.pi ** (ndim / 2) / math.gamma(ndim / 2 + 1)
        return float(((fractions * self._volumes).sum() / unit_volume) ** (1 / ndim))

    def _select_representatives(
        self, is_marked: Array, radius: float, max_count: int = _MAX_SEED_COUNT
    ) -> Array:
        """Return the indices of a few marked candidates, so that a stroke counts by its length."""
        indices = np.flatnonzero(is_marked)
        cell_side = _SEED_CELL * radius
        while True:
            cells = (self._centroids[indices] - self._centroids.min(axis=0)) // cell_side
            indices = indices[np.unique(cells, axis=0, return_index=True)[1]]
            if len(indices) <= max_count:
                return indices
            cell_side *= 2

    def _measure_seed_lengths(self, indices: Array, radius: float) -> Array:
        return scipy.spatial.distance.cdist(self._centroids[indices], self._centroids) / radius

    def _compare_with_seeds(self, is_marked: Array, radius: float) -> tuple[Array, Array, Array]:
        """Return the least length and contrast to a seed, and the weight sum of Shepard (1968)."""
        indices = self._select_representatives(is_marked, radius)
        colors = self.graph.smooth_colors[self.nodes]
        lengths = self._measure_seed_lengths(indices, radius)
        contrasts = scipy.spatial.distance.cdist(colors[indices], colors)
        distances = np.sqrt(lengths**2 + (_COLOR_TO_LENGTH * contrasts) ** 2 + _SHEPARD_CORE**2)
        potentials = np.sum(1 / math.prod([distances] * _SHEPARD_POWER), axis=0)
        return lengths.min(axis=0), contrasts.min(axis=0) + _COLOR_FLOOR, potentials

    def _compare_with_background(self, distances: Array) -> Array:
        """Return the margin of `distances` below their median at the background seeds."""
        return _compute_margin(distances, float(np.median(distances[self.is_background])))

    def _measure_centrality(self, radius: float) -> Array:
        """Compare distances from the seeds' center, in which the deepest seeds weigh most."""
        indices = self._select_representatives(self.is_seed, radius)
        weights = self.seed_clearances[indices].clip(_EPSILON, 1 / _EPSILON) ** 2
        center = np.average(self._centroids[indices], 0, weights)
        return self._compare_with_background(np.linalg.norm(self._centroids - center, axis=1))

    def _average_paths(self, radius: float) -> Array:
        """Return the mean geodesic distance from a few of the object's seeds."""
        sources = self.nodes[self._select_representatives(self.is_seed, radius, _MAX_SEARCH_COUNT)]
        if len(sources) == 1:
            return self.seed_distances
        is_blocked = np.ones(len(self.graph.volumes), bool)
        is_blocked[self.nodes] = False
        search = partial(self.graph.geodesic.find_shortest_paths, is_blocked=is_blocked)
        distances = map_parallel(
            lambda source: search(source).distances[self.nodes], list(sources[:, np.newaxis])
        )
        # No path among the candidates leads to most background seeds; they get the typical detour.
        detours = np.array(distances) - self.seed_distances
        is_reached = np.isfinite(detours)
        return self.seed_distances + np.where(is_reached, detours, detours[is_reached].mean()).mean(
            axis=0
        ).clip(0)

    def _measure_proximity(self, is_marked: Array, radius: float) -> Array:
        lengths = self._measure_seed_lengths(
            self._select_representatives(is_marked, radius), radius
        )
        return np.exp(-((lengths.min(axis=0) / _PROXIMITY_WIDTH) ** 2))

    def _compare_with_ellipsoid(self, estimate: Array, radius: float) -> Array:
        """Return the margin inside the ellipsoid that has the moments of `estimate`."""
        weights = estimate * self._volumes
        weights /= weights.sum()
        offsets = self._centroids - np.einsum("n,ni->i", weights, self._centroids)
        ndim = offsets.shape[1]
        covariance = np.einsum("ni,nj->ij", offsets * weights[:, np.newaxis], offsets)
        covariance += np.eye(ndim) * (_MIN_ELLIPSOID_SIGMA * radius) ** 2
        whitened = np.einsum("ij,nj->ni", np.linalg.inv(np.linalg.cholesky(covariance)), offsets)
        return _compute_margin(np.linalg.norm(whitened, axis=1), math.sqrt(ndim + 2))

    def _spread_residuals(self, occupancy: Array, radius: float) -> Array:
        """Spread each seed's disagreement with its surroundings over the nearby candidates."""
        indices = np.r_[
            self._select_representatives(self.is_seed, radius),
            self._select_representatives(self.is_background, radius),
        ]
        kernels = np.exp(-((self._measure_seed_lengths(indices, radius) / _RESIDUAL_WIDTH) ** 2))
        residuals = self.is_seed[indices] - occupancy[indices]
        return np.einsum("s,sn->n", residuals, kernels) / np.maximum(kernels.sum(axis=0), 1)

    def _blur_values(self, values: Array, sigma: float) -> Array:
        """Blur by a Gaussian in space, on a coarse grid. Beyond the candidates, values are 0."""
        offsets = self._centroids - self._centroids.min(axis=0)
        ndim = offsets.shape[1]
        cell_side = max(sigma / _CELLS_PER_SIGMA, offsets.max() / _MAX_CELLS_PER_AXIS[ndim])
        coordinates = offsets.T / cell_side
        shape = coordinates.max(axis=1).astype(int) + 2
        cells = np.ravel_multi_index(tuple(np.rint(coordinates).astype(int)), shape)
        grid = np.bincount(cells, values * self._volumes / cell_side**ndim, shape.prod())
        grid = scipy.ndimage.gaussian_filter(grid.reshape(shape), _CELLS_PER_SIGMA, mode="constant")
        return scipy.ndimage.map_coordinates(grid, coordinates, order=1).clip(max=1)


def iterate_candidates(
    graph: SeedGraph, labels: Array, is_background: Array, is_blocked: Array | None = None
) -> Iterator[tuple[int, Candidates]]:
    """Yield each object's label with its candidates. A node goes to the nearest object only.

    `labels` holds the label of each node with an object's seed, and 0 for all others.
    """
    paths, background_paths = map_parallel(
        lambda is_seeded: graph.geodesic.find_shortest_paths(np.flatnonzero(is_seeded), is_blocked),
        [labels > 0, is_background],
    )
    owners = labels[paths.sources[paths.order]]
    permutation = np.argsort(owners, kind="stable")
    object_labels, starts = np.unique(owners[permutation], return_index=True)
    orders = np.split(paths.order[permutation], starts)[1:]
    for label, order in zip(object_labels, orders, strict=True):
        distances = paths.distances[order]
        extent = estimate_extent(
            graph.geodesic, order, distances, distances[is_background[order]], len(orders) == 1
        )
        limits = np.minimum(
            _MAX_BACKGROUND_RATIO * background_paths.distances[order], _MAX_EXTENT_RATIO * extent
        )
        # The cues treat a basin as a point, which one that is larger than the object is not.
        sizes = graph.geodesic.sizes[order]
        is_small = (distances <= extent) | (sizes <= sizes[distances <= extent].sum())
        nodes = np.sort(order[(distances < limits) & is_small | is_background[order]])
        candidates = Candidates(
            graph=graph,
            nodes=nodes,
            seed_distances=paths.distances[nodes],
            background_distances=background_paths.distances[nodes],
            seed_clearances=background_paths.distances[paths.sources[nodes]],
            background_clearances=paths.distances[background_paths.sources[nodes]].clip(max=extent),
            extent=extent,
        )
        yield int(label), candidates


def _compute_margin(values: Array, limits: Array | float) -> Array:
    """Return 1 for values far below their limits, 0 at them, and -1 far above."""
    return 1 - 2 * values / (values + limits + _EPSILON)


def _standardize_colors(colors: Array, weights: Array) -> Array:
    deviations = colors - np.average(colors, 0, weights)
    spread = np.average(np.linalg.norm(deviations, axis=1), weights=weights)
    return deviations / (spread + _SPREAD_FLOOR)


def _compare_histograms(deviations: Array, inner_weights: Array, outer_weights: Array) -> Array:
    """Return the log ratio of each color's frequencies in the object and around it."""
    if deviations.shape[1] > _MAX_HISTOGRAM_CHANNELS:
        deviations = np.linalg.norm(deviations, axis=1, keepdims=True)
    indices = np.rint(np.arcsinh(deviations.T) * _BINS_PER_UNIT / deviations.shape[1]).astype(int)
    indices -= indices.min(axis=1, keepdims=True)
    bins = np.ravel_multi_index(tuple(indices), indices.max(axis=1) + 1)
    inner, outer = (
        np.bincount(bins, weights) / (weights.sum() + _EPSILON) + _HISTOGRAM_FLOOR
        for weights in (inner_weights, outer_weights)
    )
    return np.log(inner / outer)[bins]
