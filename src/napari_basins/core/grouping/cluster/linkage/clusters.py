"""The state of an agglomeration, and the cost of merging two clusters."""

from typing import NamedTuple, Self

import numpy as np

from ....runtime.compilation import Array, inline_kernel, vector_kernel
from .metrics import BRAY_CURTIS, SQUARED_EUCLIDEAN, compute_term, finalize_distance

SINGLE, COMPLETE, AVERAGE, WARD = range(4)


class Criterion(NamedTuple):
    """A linkage over a metric's formula, raised to a power. Costs are in those units."""

    linkage: int
    formula: int
    power: float
    is_bound_exact: bool  # the cost follows from the two boxes, without visiting the members


class MergeBatch(NamedTuple):
    """Merges in no particular order, each given by one point of both clusters."""

    first: Array
    second: Array
    costs: Array


class Clusters(NamedTuple):
    """Clusters of (n, d) float64 points. A cluster has the index of its first point.

    The distance between the boxes of two clusters is a lower bound of their cost. Under a convex
    formula, the box is the centroid.
    """

    points: Array
    point_weights: Array
    box_low: Array
    box_high: Array
    weights: Array
    scatters: Array  # for Ward linkage: half the mean dissimilarity within the cluster
    next_points: Array  # a linked list of each cluster's points, ended by -1
    last_points: Array

    @classmethod
    def from_points(cls, points: Array, weights: Array, criterion: Criterion) -> Self:
        """Return one cluster for each point."""
        box_low = points.copy()
        return cls(
            points=points,
            point_weights=weights,
            box_low=box_low,
            box_high=box_low if criterion.formula == SQUARED_EUCLIDEAN else points.copy(),
            weights=weights.copy(),
            scatters=np.zeros(len(points)),
            next_points=np.full(len(points), -1),
            last_points=np.arange(len(points)),
        )

    def merge(self, criterion: Criterion, batch: MergeBatch) -> None:
        """Merge each second cluster of `batch` into the first. The pairs are disjoint."""
        first, second, costs = batch
        first_weights = self.weights[first]
        second_weights = self.weights[second]
        total_weights = first_weights + second_weights
        if criterion.formula == SQUARED_EUCLIDEAN:
            centroids = self.box_low.take(first, axis=0)
            shifts = self.box_low.take(second, axis=0) - centroids
            self.box_low[first] = centroids + shifts * (second_weights / total_weights)[:, None]
        elif criterion.linkage != COMPLETE:  # where any single member is a tighter bound
            self.box_low[first] = np.minimum(self.box_low[first], self.box_low[second])
            self.box_high[first] = np.maximum(self.box_high[first], self.box_high[second])
        self.weights[first] = total_weights
        if criterion.is_bound_exact:
            return
        if criterion.linkage == WARD:
            within = first_weights * self.scatters[first] + second_weights * self.scatters[second]
            self.scatters[first] = (within + costs / 2) / total_weights
        self.next_points[self.last_points[first]] = second
        self.last_points[first] = self.last_points[second]


@inline_kernel
def compute_ward_cost(
    mean_square: float, weight_a: float, weight_b: float, scatter: float
) -> float:
    """Return Ward's squared height, from the mean square between two clusters and within them."""
    return 2 * weight_a * weight_b / (weight_a + weight_b) * (mean_square - scatter)


@inline_kernel
def is_preferred(
    query: int, cluster: int, cost: float, best_cluster: int, best_cost: float
) -> bool:
    """Return whether `cluster` replaces `best_cluster`, which may be -1, as nearest to `query`."""
    if cost != best_cost:
        return cost < best_cost
    return best_cluster < 0 or _hash_pair(query, cluster) < _hash_pair(query, best_cluster)


@inline_kernel
def _hash_pair(a: int, b: int) -> int:
    """Order tied pairs pseudo-randomly. In index order, a grid would merge one pair per round."""
    mixed = (min(a, b) * 0x2545F491 + max(a, b)) * 0x5851F42D4C957F2D
    return (mixed ^ (mixed >> 29)) * 0x5851F42D4C957F2D


@vector_kernel
def compute_pair_cost(
    clusters: Clusters, criterion: Criterion, a: int, b: int, max_cost: float
) -> float:
    """Return the cost of two clusters from all their members, or any value above `max_cost`."""
    points = clusters.points
    total = 0.0
    i = min(a, b)
    while i >= 0:
        j = max(a, b)
        while j >= 0:
            term_sum = value_sum = 0.0
            for column in range(points.shape[1]):
                term_sum += compute_term(criterion.formula, points[i, column], points[j, column])
                value_sum += points[i, column] + points[j, column]
            distance = finalize_distance(criterion.formula, criterion.power, term_sum, value_sum)
            if criterion.linkage != COMPLETE:
                total += distance * clusters.point_weights[i] * clusters.point_weights[j]
            elif distance > max_cost:
                return distance
            else:
                total = max(total, distance)
            j = clusters.next_points[j]
        i = clusters.next_points[i]
    return convert_total_to_cost(clusters, criterion, a, b, total)


@inline_kernel
def convert_total_to_cost(
    clusters: Clusters, criterion: Criterion, a: int, b: int, total: float
) -> float:
    """Return the cost, given the maximum or else the weighted sum of the members' distances."""
    if criterion.linkage == COMPLETE:
        return total
    mean = total / (clusters.weights[a] * clusters.weights[b])
    if criterion.linkage == AVERAGE:
        return mean
    scatter = clusters.scatters[a] + clusters.scatters[b]
    return compute_ward_cost(mean, clusters.weights[a], clusters.weights[b], scatter)


@inline_kernel
def compute_box_distances(
    criterion: Criterion,
    low: Array,
    high: Array,
    lows: Array,
    highs: Array,
    distances: Array,
    value_sums: Array,
) -> None:
    """Write the minimum distance from one (d,) box to each of the (d, lanes) boxes."""
    formula = criterion.formula
    for lane in range(len(distances)):
        distances[lane] = value_sums[lane] = 0
    for column in range(len(low)):
        lower = low[column]
        upper = high[column]
        if formula == SQUARED_EUCLIDEAN:  # the box is a centroid, which allows a shorter loop
            for lane in range(len(distances)):
                y = min(max(upper, lows[column, lane]), highs[column, lane])
                distances[lane] += (upper - y) * (upper - y)
            continue
        for lane in range(len(distances)):
            y = min(max(upper, lows[column, lane]), highs[column, lane])
            x = min(max(y, lower), upper)
            distances[lane] += compute_term(formula, x, y)
            value_sums[lane] += x + y
    if criterion.power != 1 or formula == BRAY_CURTIS:
        for lane in range(len(distances)):
            distances[lane] = finalize_distance(
                formula, criterion.power, distances[lane], value_sums[lane]
            )
