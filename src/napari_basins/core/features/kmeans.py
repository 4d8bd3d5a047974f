"""Weighted k-means on small tables, where importing scikit-learn would take far longer."""

import numpy as np

from ..regions.aggregation import average_by_group
from ..runtime.compilation import Array


def refine_centers(
    points: Array, centers: Array, weights: Array | None = None, max_iterations: int = 50
) -> tuple[Array, Array]:
    """Run Lloyd's algorithm on (n, d) `points` from the initial (k, d) `centers`.

    Returns the centers, and the index of the center of each point. A center without points stays
    where it is.
    """
    weights = np.ones(len(points)) if weights is None else weights
    assignments = np.full(len(points), -1)
    for _ in range(max_iterations):
        nearest = compute_squared_distances(points, centers).argmin(axis=1)
        if np.array_equal(nearest, assignments):
            break
        assignments = nearest
        means, total_weights = average_by_group(points, assignments, weights, len(centers))
        centers = np.where(total_weights[:, np.newaxis] > 0, means, centers).astype(points.dtype)
    return centers, assignments


def compute_squared_distances(points: Array, centers: Array) -> Array:
    """Return the (n, k) squared Euclidean distances. The array is column-major."""
    distances = np.zeros((len(centers), len(points)), np.result_type(points, centers))
    for point_column, center_column in zip(points.T.copy(), centers.T, strict=True):
        differences = point_column - center_column[:, np.newaxis]
        distances += np.square(differences, out=differences)
    return distances.T
