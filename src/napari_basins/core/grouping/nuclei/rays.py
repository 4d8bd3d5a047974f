"""Fixed ray directions, and the sampling of an image along rays."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ...runtime.compilation import Array, vector_kernel
from .scale_space import PyramidLevel

# By the number of axes. An ellipsoid needs few rays, and the outline around it more.
_COARSE_RAY_COUNTS = {2: 16, 3: 40}
_RAY_COUNTS = {2: 32, 3: 96}
_TABLE_SIDES = {2: 65, 3: 21}  # cells along each axis of the table that interpolates rays


@dataclass(frozen=True, eq=False)
class RaySet:
    """Evenly spread unit vectors, as a (3, R) float32 array of Z, Y and X; in 2D, Z is 0."""

    ndim: int
    directions: Array

    @property
    def count(self) -> int:
        """The number of rays, R."""
        return self.directions.shape[1]

    @cached_property
    def smoothing(self) -> Array:
        """The (R, R) float32 matrix that averages each ray with its neighbors."""
        weights = np.exp(-0.5 * self._measure_distances(self.directions.T) ** 2)
        return weights / weights.sum(axis=0)

    @cached_property
    def table(self) -> tuple[Array, Array]:
        """The 3 rays that interpolate each direction on a grid over -1..1, and their weights.

        Both arrays are (S, S, S, 3), or (1, S, S, 3) in 2D.
        """
        ticks = np.linspace(-1, 1, _TABLE_SIDES[self.ndim], dtype=np.float32)
        depths = ticks if self.ndim == 3 else np.zeros(1, np.float32)
        cells = np.stack(np.meshgrid(depths, ticks, ticks, indexing="ij"), axis=-1)
        distances = self._measure_distances(cells)
        indices = np.argsort(distances, kind="stable")[..., :3]
        weights = (1 - np.take_along_axis(distances, indices, axis=-1)).clip(1e-6)
        return indices.astype(np.uint8), weights / weights.sum(axis=-1, keepdims=True)

    def place_points(self, positions: Array) -> Array:
        """Return the (3, K * R) float32 points at (K,) `positions` on all rays, ring by ring."""
        return (positions[:, np.newaxis] * self.directions[:, np.newaxis]).reshape(3, -1)

    def _measure_distances(self, vectors: Array) -> Array:
        """Return the (..., R) chords to (..., 3) `vectors`, in chords between adjacent rays."""
        units = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)
        cosines = np.sort(self.directions.T @ self.directions)[:, -2]
        return np.sqrt((1 - units @ self.directions).clip(0) / (1 - np.median(cosines)))


@dataclass(frozen=True, eq=False)
class Sampler:
    """Reads one channel around n centers, each on its own pyramid level.

    Attributes
    ----------
    levels : mapping of int to PyramidLevel
    level_indices : (n,) int array
        The key of each center's level. It must not decrease.
    bounds : (2, 3) float64 array
        The image's lower and upper corner, in finest-axis pixels.
    """

    levels: Mapping[int, PyramidLevel]
    level_indices: Array
    bounds: Array

    def sample(
        self,
        centers: Array,
        frames: Array,
        points: Array,
        extents: Array | None = None,
        is_linear: bool = True,
    ) -> tuple[Array, Array]:
        """Return the (n, P) float32 values at ``center + frame @ points``, and if each is inside.

        `points` is (3, P), from `RaySet.place_points`. The (n, R) `extents` scale each ray. Without
        `is_linear`, the nearest pixel is read. Borders are replicated.
        """
        values = np.empty((len(centers), points.shape[1]), np.float32)
        is_inside = np.empty(values.shape, bool)
        if extents is None:
            extents = np.empty((len(centers), 0), np.float32)
        indices = np.empty(points.shape[1], np.int32)
        scratch = np.ones((4, points.shape[1]), np.float32)
        for level, grid, rows in self._runs:
            placements = centers[rows], frames[rows], extents[rows]
            outputs = values[rows], is_inside[rows]
            _sample_points(level, grid, *placements, points, is_linear, indices, scratch, *outputs)
        return values, is_inside

    @cached_property
    def _runs(self) -> list[tuple[Array, Array, slice]]:
        """The values of each level, its grid, and the rows of its centers.

        The grid is (4, 3): the origin, the level's pixels in a finest-axis pixel, and the bounds.
        """
        runs = []
        for index, level in self.levels.items():
            start, stop = np.searchsorted(self.level_indices, [index, index + 1]).tolist()
            if start < stop:
                bounds = (self.bounds - level.origin) / level.spacing
                grid = np.array([level.origin, 1 / level.spacing, *bounds])
                runs.append((level.values, grid, slice(start, stop)))
        return runs


@cache
def get_ray_set(ndim: int, is_coarse: bool = False) -> RaySet:
    """Return equal angles in 2D, and a Fibonacci lattice in 3D."""
    ray_count = (_COARSE_RAY_COUNTS if is_coarse else _RAY_COUNTS)[ndim]
    indices = np.arange(ray_count)
    if ndim == 2:
        heights = np.zeros(ray_count)
        angles = 2 * np.pi * indices / ray_count
    else:
        heights = 1 - (2 * indices + 1) / ray_count
        angles = np.pi * (3 - math.sqrt(5)) * indices
    widths = np.sqrt(1 - heights**2)
    directions = np.stack([heights, widths * np.sin(angles), widths * np.cos(angles)])
    return RaySet(ndim, directions.astype(np.float32))


@vector_kernel
def _sample_points(
    level: Array,
    grid: Array,
    centers: Array,
    frames: Array,
    extents: Array,
    points: Array,
    is_linear: bool,
    indices: Array,
    scratch: Array,
    values: Array,
    is_inside: Array,
) -> None:
    """Compute the addresses of a center's points first, in loops that vectorize, then read them.

    The rows of `scratch` are the fractional coordinates along each axis, and each point's extent.
    """
    depth, height, width = level.shape
    pixels = level.flat
    point_count = points.shape[1]
    ray_count = extents.shape[1]
    right = np.uint32(width > 1)
    down = np.uint32(width * (height > 1))
    rounding = np.float32(0 if is_linear else 0.5)
    for row in range(len(centers)):
        for ring in range(point_count // ray_count if ray_count else 0):
            for ray in range(ray_count):
                scratch[3, np.uint32(ring * ray_count + ray)] = extents[row, ray]
        for point in range(point_count):
            indices[point] = 0
            is_inside[row, point] = True
        for axis in range(3):
            length = np.int32(level.shape[axis])
            if axis == 0 and points[0, 0] == 0:  # only the rays of a plane have no Z
                continue
            scale = grid[1, axis]
            start = np.float32((centers[row, axis] - grid[0, axis]) * scale)
            z_step = np.float32(frames[row, axis, 0] * scale)
            y_step = np.float32(frames[row, axis, 1] * scale)
            x_step = np.float32(frames[row, axis, 2] * scale)
            lower = np.float32(grid[2, axis])
            upper = np.float32(grid[3, axis])
            last = np.float32(length - 1)
            last_index = np.int32(length - 1 - (is_linear and length > 1))
            for point in range(point_count):
                offset = z_step * points[0, point] + y_step * points[1, point]
                coordinate = start + (offset + x_step * points[2, point]) * scratch[3, point]
                is_inside[row, point] &= (coordinate >= lower) & (coordinate <= upper)
                coordinate = min(max(coordinate, np.float32(0)), last)
                index = min(max(np.int32(coordinate + rounding), np.int32(0)), last_index)
                scratch[axis, point] = coordinate - np.float32(index)
                indices[point] = indices[point] * length + index
        if not is_linear:
            for point in range(point_count):
                values[row, point] = pixels[np.uint32(indices[point])]
            continue
        for plane in range(1 + (depth > 1)):
            plane_start = np.uint32(plane * height * width)
            for point in range(point_count):
                top = np.uint32(indices[point]) + plane_start
                bottom = top + down
                above = pixels[top] + scratch[2, point] * (pixels[top + right] - pixels[top])
                below = pixels[bottom]
                below += scratch[2, point] * (pixels[bottom + right] - below)
                value = above + scratch[1, point] * (below - above)
                if plane:
                    value = values[row, point] + scratch[0, point] * (value - values[row, point])
                values[row, point] = value
