"""Scores against ground truth."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..regions.contingency import ContingencyTable
from ..regions.labels import validate_labels
from ..runtime.compilation import Array
from ..runtime.progress import check_cancelled
from ..runtime.registry import get_registered
from .boundaries import BOUNDARY_TOLERANCE, find_boundary_points
from .matching import match_points

BOUNDARY_SCORES = ("precision", "recall", "F", "mean precision", "mean recall", "mean F")

_MIN_OBJECT_IOU = 0.5  # above it, an object can match only one other


def compute_covering(table: ContingencyTable) -> float:
    """Return the area-weighted mean of each true region's best IoU (Arbeláez et al., 2011)."""
    best_ious = np.zeros(len(table.true_sizes))
    np.maximum.at(best_ious, table.columns, table.ious)
    return best_ious @ table.true_sizes / table.pixel_count


def compute_rand_index(table: ContingencyTable) -> float:
    """Return the fraction of pixel pairs that both images join, or both separate."""
    squares = (table.sizes**2).sum() + (table.true_sizes**2).sum()
    disagreements = squares - 2 * (table.intersections**2).sum()
    return 1 - disagreements / (table.pixel_count * (table.pixel_count - 1) or 1)


def compute_variation_of_information(table: ContingencyTable) -> float:
    """Return the sum of both conditional entropies in bits (Meilă, 2007); lower is better."""
    ratios = table.sizes[table.rows] * table.true_sizes[table.columns] / table.intersections**2
    return (table.intersections * np.log2(ratios)).sum() / table.pixel_count


def compute_dice(table: ContingencyTable) -> float:
    """Return the mean Dice of the true classes, under the best one-to-one assignment of labels."""
    class_count = len(table.true_sizes) - 1
    if not class_count:
        return float(len(table.sizes) == 1)
    ious = table.ious[table.is_foreground]
    # Each class also has a dummy label, so a full matching exists. Adding 1 keeps its edge stored.
    dummies = np.arange(class_count)
    weights = 1 + np.r_[2 * ious / (1 + ious), np.zeros(class_count)]
    classes = np.r_[table.columns[table.is_foreground] - 1, dummies]
    labels = np.r_[table.rows[table.is_foreground] + class_count, dummies]
    graph = scipy.sparse.coo_array((weights, np.array([classes, labels], np.int32))).tocsr()
    matching = scipy.sparse.csgraph.min_weight_full_bipartite_matching(graph, maximize=True)
    return graph[matching].mean() - 1


def compute_object_f1(table: ContingencyTable) -> float:
    """Return the F1 score of detection, where two objects match if their IoU exceeds 0.5."""
    object_count = len(table.sizes) + len(table.true_sizes) - 2
    match_count = np.count_nonzero(table.is_foreground & (table.ious > _MIN_OBJECT_IOU))
    return float(2 * match_count / object_count) if object_count else 1


REGION_SCORES: dict[str, Callable[[ContingencyTable], float]] = {
    "covering": compute_covering,
    "Rand index": compute_rand_index,
    "variation of information": compute_variation_of_information,
    "Dice": compute_dice,
    "object F1": compute_object_f1,
}
SCORES = dict.fromkeys([*BOUNDARY_SCORES, *REGION_SCORES])


class GroundTruth:
    """The label images of one or more annotators, prepared for scoring many cuts."""

    def __init__(self, truths: Any, shape: Sequence[int], mask: ArrayLike | None = None) -> None:
        is_sequence = len(truths) and np.ndim(truths[0]) == len(shape)
        self.images = [
            validate_labels(truth, tuple(shape), "truths")
            for truth in (truths if is_sequence else [truths])
        ]
        self.mask = None if mask is None else validate_labels(mask, tuple(shape), "mask") > 0
        if self.mask is not None and not self.mask.any():
            raise ValueError("No pixel to score: the mask is empty.")

    def compute_scores(self, labels: Array, names: Iterable[str] = SCORES) -> dict[str, float]:
        """Return the scores in `names`. Region scores are averaged over the annotators."""
        names = list(names)
        scores: dict[str, float] = {}
        if set(names) & set(BOUNDARY_SCORES):
            scores |= compute_boundary_scores(self.count_boundary_matches(labels))
        if region_names := [name for name in names if name not in BOUNDARY_SCORES]:
            index = np.s_[...] if self.mask is None else self.mask
            tables = [ContingencyTable(labels[index], truth[index]) for truth in self.images]
            for name in region_names:
                get_registered(SCORES, name, "score")
                scores[name] = float(np.mean([REGION_SCORES[name](table) for table in tables]))
        return {name: scores[name] for name in names}

    def count_boundary_matches(self, labels: Array) -> Array:
        """Return (annotators, 4) counts of boundary pixels.

        The columns count the matches, the pixels of `labels`, the annotator's pixels, and the
        pixels of `labels` that match any annotator.
        """
        points = self._find_points(labels)
        max_distance = BOUNDARY_TOLERANCE * float(np.linalg.norm(labels.shape))
        is_matched = np.empty((len(self.images), len(points)), bool)
        for index, true_points in enumerate(self._true_points):
            check_cancelled()
            is_matched[index] = match_points(points, true_points, max_distance)
        true_counts = [len(true_points) for true_points in self._true_points]
        columns = is_matched.sum(axis=1), len(points), true_counts, is_matched.any(axis=0).sum()
        return np.column_stack(np.broadcast_arrays(*columns))

    @cached_property
    def _true_points(self) -> list[Array]:
        return [self._find_points(truth) for truth in self.images]

    def _find_points(self, labels: Array) -> Array:
        points = find_boundary_points(labels)
        return points if self.mask is None else points[self.mask[tuple(points.T)]]


def compute_boundary_scores(counts: Array) -> dict[str, float]:
    """Return `BOUNDARY_SCORES` from `GroundTruth.count_boundary_matches`; 0 / 0 counts as 1."""
    matches, predicted, true, matched_to_any = counts.T

    def divide(numerators: Array, denominators: Array) -> Array:
        return np.where(denominators, numerators / np.maximum(denominators, 1), 1)

    precision = divide(matched_to_any[0], predicted[0])
    recall = divide(matches.sum(), true.sum())
    scores = (
        precision,
        recall,
        2 * precision * recall / (precision + recall or 1),
        divide(matches, predicted),
        divide(matches, true),
        divide(2 * matches, predicted + true),
    )
    return dict(zip(BOUNDARY_SCORES, (float(score.mean()) for score in scores), strict=True))


def compare(
    labels: ArrayLike,
    truths: ArrayLike | Sequence[ArrayLike],
    *,
    mask: ArrayLike | None = None,
    scores: Iterable[str] = SCORES,
) -> dict[str, float]:
    """Score labels against ground truth.

    Parameters
    ----------
    labels : ([Z,] Y, X) integer array
    truths : array shaped like `labels`, or a sequence of them, one an annotator
    mask : bool array, optional
        Only these pixels count.
    scores : iterable of str, optional
        The names of the scores to compute; by default all.

    Returns
    -------
    dict
        Boundary "precision", "recall" and "F", pooled over the annotators; "mean precision",
        "mean recall" and "mean F", averaged over them; "covering", "Rand index" and "variation of
        information", to which 0 is a region; "Dice" and "object F1", to which it is background.

    Examples
    --------
    >>> compare([[1, 1, 2, 2]], [[5, 5, 5, 7]])["covering"]
    0.625
    """
    array = validate_labels(labels, None, "labels")
    if array.ndim not in (2, 3) or not array.size:
        raise ValueError(f"Labels need 2 or 3 axes and some pixels, not shape {array.shape}.")
    return GroundTruth(truths, array.shape, mask).compute_scores(array, scores)
