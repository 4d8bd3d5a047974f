"""Multiclass normalized cuts of a weighted graph (Yu and Shi, 2003)."""

import numpy as np
import scipy

from ...runtime.compilation import Array

_MAX_ROTATIONS = 12
_MIN_NORM = 1e-30


def compute_leading_eigenpairs(weights: Array, count: int) -> tuple[Array, Array]:
    """Return the largest eigenvalues of D^-1/2 W D^-1/2, descending, and (n, count) vectors."""
    scales = 1 / np.sqrt(weights.sum(axis=1))
    values, vectors = scipy.linalg.eigh(
        weights * scales * scales[:, np.newaxis],
        subset_by_index=(len(weights) - count, len(weights) - 1),
    )
    return values[::-1], vectors[:, ::-1]


def discretize_eigenvectors(vectors: Array, node_weights: Array) -> Array:
    """Rotate (n, k) `vectors` toward indicators, and return classes 0..k-1, none of them empty."""
    count = vectors.shape[1]
    rows = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(_MIN_NORM)
    # Column pivoting selects k nodes that are nearly orthogonal (Damle et al., 2019).
    _, pivots = scipy.linalg.qr(vectors.T, mode="r", pivoting=True)
    class_sums = rows[pivots[:count]]
    classes = np.full(len(rows), -1)
    for _ in range(_MAX_ROTATIONS):
        left, _, right = np.linalg.svd(class_sums)
        rotated = rows @ (left @ right).T
        if np.array_equal(classes, rotated.argmax(axis=1)):
            break
        classes = rotated.argmax(axis=1)
        class_sums = ((classes == np.arange(count)[:, np.newaxis]) * node_weights) @ rows
    for empty_class in np.flatnonzero(np.bincount(classes, minlength=count) == 0):
        is_movable = np.bincount(classes)[classes] > 1
        classes[np.where(is_movable, rotated[:, empty_class], -np.inf).argmax()] = empty_class
    return classes


def compute_cut_value(weights: Array, classes: Array) -> float:
    """Return the sum, over `classes`, of the fraction of each one's edge weight that leaves it."""
    internal_weights = np.einsum("ij,ij->i", weights, classes == classes[:, np.newaxis])
    volumes = np.bincount(classes, weights.sum(axis=1))
    return float((1 - np.bincount(classes, internal_weights) / volumes).sum())


def match_by_overlap(classes: Array, previous_classes: Array, sizes: Array) -> Array:
    """Renumber `classes` so that most pixels keep their class of the cut with one class less."""
    count = classes.max() + 1
    overlaps = np.bincount(classes * count + previous_classes, sizes, count**2)
    _, lut = scipy.optimize.linear_sum_assignment(overlaps.reshape(count, count), maximize=True)
    return lut[classes]
