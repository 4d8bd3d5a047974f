"""The surface area and the convex hull of each label in 3D."""

import numpy as np
import scipy

from ..runtime.compilation import Array, kernel
from ..runtime.parallel import map_slabs

_LABELS_PER_CALL = 64
_HULL_TOLERANCE = 1e-10  # voxels; scikit-image's, so that a centre on the hull is inside
_DIRECTIONS = (np.argwhere(np.ones((3, 3, 3))) - 1)[:13]  # one of each pair of opposite neighbours
_FACE_CENTERS = np.r_[np.eye(3), -np.eye(3)] / 2


def measure_surfaces(
    labels: Array, pixel_indices: Array, offsets: Array, spacing: Array
) -> tuple[Array, Array]:
    """Return the surface area of each of the (Z, Y, X) labels 1..n, and its hull's voxel count.

    The area follows Crofton's formula in 13 directions (Lehmann and Legland, 2012). The flat
    indices of label i + 1 are ``pixel_indices[offsets[i]:offsets[i + 1]]``.
    """
    label_count = len(offsets) - 1
    padded = np.pad(labels, 1)
    intercept_counts = np.zeros((label_count, len(_DIRECTIONS)), np.int64)
    is_extreme = np.empty(len(pixel_indices), bool)
    convex_sizes = np.zeros(label_count, np.int64)

    def measure_labels(start: int, stop: int) -> None:
        _count_intercepts(
            padded,
            pixel_indices,
            offsets[start : stop + 1],
            _DIRECTIONS,
            intercept_counts[start:stop],
            is_extreme,
        )
        for region in range(start, stop):
            rows = slice(offsets[region], offsets[region + 1])
            points = np.transpose(
                np.unravel_index(pixel_indices[rows][is_extreme[rows]], labels.shape)
            )
            points -= points.min(axis=0)
            hull = scipy.spatial.ConvexHull((points[:, np.newaxis] + _FACE_CENTERS).reshape(-1, 3))
            convex_sizes[region] = _count_hull_voxels(hull.equations, points.max(axis=0) + 1)

    map_slabs(measure_labels, label_count, _LABELS_PER_CALL)
    return intercept_counts @ _compute_intercept_weights(spacing), convex_sizes


def _compute_intercept_weights(spacing: Array) -> Array:
    """Return the surface area that one intercept along each of `_DIRECTIONS` stands for."""
    steps = _DIRECTIONS * spacing
    lengths = np.linalg.norm(steps, axis=1)
    unit_vectors = steps / lengths[:, np.newaxis]
    voronoi = scipy.spatial.SphericalVoronoi(np.r_[unit_vectors, -unit_vectors], threshold=1e-12)
    solid_angle_fractions = voronoi.calculate_areas()[: len(steps)] / (2 * np.pi)
    return 4 * solid_angle_fractions * spacing.prod() / lengths


@kernel
def _count_intercepts(
    padded: Array,
    pixel_indices: Array,
    offsets: Array,
    directions: Array,
    counts: Array,
    is_extreme: Array,
) -> None:
    """Count the runs of each label along each direction, and flag the possible hull vertices."""
    height, width = padded.shape[1] - 2, padded.shape[2] - 2
    for region in range(len(counts)):
        for position in range(offsets[region], offsets[region + 1]):
            row, x = divmod(pixel_indices[position], width)
            z, y = divmod(row, height)
            z, y, x = z + 1, y + 1, x + 1
            label = padded[z, y, x]
            is_between = False
            for index in range(len(directions)):
                dz, dy, dx = directions[index, 0], directions[index, 1], directions[index, 2]
                if padded[z + dz, y + dy, x + dx] != label:
                    counts[region, index] += 1
                elif padded[z - dz, y - dy, x - dx] == label:
                    is_between = True
            is_extreme[position] = not is_between


@kernel
def _count_hull_voxels(equations: Array, shape: Array) -> int:
    """Count the voxels of a box that satisfy all inequalities, one interval of X at a time."""
    count = 0
    for z in range(shape[0]):
        for y in range(shape[1]):
            first_x, last_x = 0.0, shape[2] - 1.0
            for facet in range(len(equations)):
                equation = equations[facet]
                slack = _HULL_TOLERANCE - equation[0] * z - equation[1] * y - equation[3]
                if equation[2] > 0:
                    last_x = min(last_x, slack / equation[2])
                elif equation[2] < 0:
                    first_x = max(first_x, slack / equation[2])
                elif slack < 0:
                    last_x = -1.0
            if first_x <= last_x:
                count += int(np.floor(last_x) - np.ceil(first_x)) + 1
    return count
