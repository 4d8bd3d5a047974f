"""Divisive clustering of the top of a Ward tree (Boley, 1998; Steinbach et al., 2000).

In an image without distinct classes, Ward's first cuts depend on thousands of merges below them,
so a little noise changes them greatly. The best bisection of each class is stable. It is computed
on a few hundred groups of basins, which Ward's tree supplies.
"""

import heapq
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from ...features.kmeans import refine_centers
from ...regions.aggregation import average_by_group
from ...runtime.compilation import Array, kernel
from ..base import Hierarchy
from .linkage import compute_merges

_GROUP_COUNT = 512
_POWER_ITERATIONS = 10
_REFINEMENT_ITERATIONS = 6
_MIN_NORM = 1e-300


class Split(NamedTuple):
    """The division of one class: a point on each side, and the decrease in squared error."""

    first: int
    second: int
    gain: float
    start: int = 0  # of the second side's range, where a single class was bisected


def rebuild_by_bisection(tree: Hierarchy, rows: Array, weights: Array, sizes: Array) -> Hierarchy:
    """Rebuild the top of a Ward `tree` over (n, d) `rows` with `weights` and pixel `sizes`.

    The best cut in two may divide the middle one of three classes. The best cut in three is
    therefore a second start, and the start with the lower errors at both counts is used.
    """
    count = tree.clamp(_GROUP_COUNT)
    if count < 3:
        return tree
    centers, group_weights = average_by_group(rows, tree.lut(count)[1:] - 1, weights)
    total_error = weights @ ((rows - np.average(rows, 0, weights)) ** 2).sum(axis=1)

    order = np.arange(count)
    remaining = _generate_splits(centers, group_weights, np.zeros(count, np.int32), order)
    first_splits = list(islice(remaining, 2))
    starts = sorted(split.start for split in first_splits)
    three_classes = np.digitize(np.argsort(order), starts)
    three_centers, _ = average_by_group(centers, three_classes, group_weights)
    _, classes = refine_centers(centers, three_centers, group_weights)
    if np.bincount(classes, minlength=3).all():
        others = _generate_splits(centers, group_weights, classes, classes.argsort(kind="stable"))
        first_splits, remaining = min(
            (first_splits, remaining),
            (list(islice(others, 2)), others),
            key=lambda start: np.prod(total_error - np.cumsum([split.gain for split in start[0]])),
        )
    splits = np.array([*first_splits, *remaining])

    representatives = np.argsort(tree.finest_lut)[1:] - 1  # the basin of each label from 1
    lower_labels = np.column_stack(
        [np.arange(count + 1, len(tree.parents)), tree.parents[count + 1 :]]
    )
    label_indices = np.concatenate([lower_labels[::-1] - 1, splits[::-1, :2].astype(int)])
    pairs = representatives[label_indices].astype(np.int32)
    heights = np.concatenate([tree.heights[:count:-1], np.sqrt(2 * splits[::-1, 2])])
    return Hierarchy.from_merges(tree.basins, sizes, pairs, np.maximum.accumulate(heights))


def _generate_splits(
    points: Array, weights: Array, classes: Array, order: Array
) -> Iterator[Split]:
    """Split into `classes` in Ward's order, then always split the class that gains most.

    `order` lists the points by class. It is permuted so that each class stays one range of it.
    """
    offsets = np.searchsorted(classes[order], range(classes.max() + 2))
    centers, class_weights = average_by_group(points, classes, weights)
    pairs, heights = compute_merges(centers, "ward", "euclidean", class_weights)
    for (a, b), height in zip(order[offsets[pairs[::-1]]], heights[::-1], strict=True):
        yield Split(a, b, height**2 / 2)

    scratch = np.empty((4, max(points.shape)))
    heap: list[tuple[float, int, int, int]] = []
    ranges = list(pairwise(offsets))
    while True:
        for start, stop in ranges:
            if stop - start > 1:
                gain, index = _find_best_split(points, weights, order[start:stop], scratch)
                heapq.heappush(heap, (-gain, start, start + index, stop))
        if not heap:
            return
        negative_gain, start, middle, stop = heapq.heappop(heap)
        yield Split(order[middle - 1], order[middle], -negative_gain, middle)
        ranges = [(start, middle), (middle, stop)]


@kernel
def _find_best_split(
    points: Array, weights: Array, members: Array, scratch: Array
) -> tuple[float, int]:
    """Sort `members` along a direction; return the decrease in squared error and the split index.

    The direction starts as the principal axis, then follows the line between the two parts.
    """
    mean = scratch[0]
    direction = scratch[1]
    sums = scratch[2]
    projections = scratch[3]
    columns = range(points.shape[1])
    total_weight = 0.0
    for column in columns:
        mean[column] = 0
    for member in members:
        total_weight += weights[member]
        for column in columns:
            mean[column] += (points[member, column] - mean[column]) * weights[member] / total_weight
    max_error = -1.0
    for member in members:
        error = 0.0
        for column in columns:
            error += weights[member] * (points[member, column] - mean[column]) ** 2
        if error > max_error:
            max_error = error
            for column in columns:
                direction[column] = points[member, column] - mean[column]

    best_gain = 0.0
    split_index = 1
    for iteration in range(_POWER_ITERATIONS + _REFINEMENT_ITERATIONS):
        norm = _MIN_NORM
        for column in columns:
            norm += abs(direction[column])
            sums[column] = 0
        for index, member in enumerate(members):
            projection = 0.0
            for column in columns:
                projection += (points[member, column] - mean[column]) * direction[column] / norm
            for column in columns:
                sums[column] += (
                    weights[member] * projection * (points[member, column] - mean[column])
                )
            while index and projections[index - 1] > projection:  # insertion sort: few points move
                projections[index] = projections[index - 1]
                members[index] = members[index - 1]
                index -= 1
            projections[index] = projection
            members[index] = member
        for column in columns:
            direction[column] = sums[column]
            sums[column] = 0
        if iteration < _POWER_ITERATIONS:
            continue
        best_gain = -1.0
        left_weight = 0.0
        for index in range(len(members) - 1):
            member = members[index]
            left_weight += weights[member]
            squared_norm = 0.0
            for column in columns:
                sums[column] += weights[member] * (points[member, column] - mean[column])
                squared_norm += sums[column] ** 2
            gain = squared_norm * total_weight / (left_weight * (total_weight - left_weight))
            if gain > best_gain:
                best_gain = gain
                split_index = index + 1
                for column in columns:
                    direction[column] = -sums[column]
    return best_gain, split_index
