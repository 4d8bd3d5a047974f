"""The last merges of a linkage, on the full cost matrix of the few clusters that remain."""

from typing import NamedTuple

import numpy as np

from ....runtime.compilation import Array, kernel, vector_kernel
from ....runtime.parallel import map_slabs
from .clusters import (
    AVERAGE,
    COMPLETE,
    Clusters,
    Criterion,
    MergeBatch,
    compute_box_distances,
    convert_total_to_cost,
)

_BLOCK_POINTS = 256
_ROWS_PER_TASK = 16


class _Members(NamedTuple):
    """The points, sorted by cluster and padded to whole blocks."""

    indices: Array
    offsets: Array  # cluster i has the entries ``offsets[i]:offsets[i + 1]``
    weights: Array
    blocks: Array  # (blocks, d, _BLOCK_POINTS) coordinates


def merge_on_matrix(clusters: Clusters, criterion: Criterion, active: Array) -> MergeBatch:
    """Merge the `active` clusters into one."""
    count = len(active)
    point_count, column_count = clusters.points.shape
    indices = np.zeros(point_count + -point_count % _BLOCK_POINTS, np.int64)
    offsets = np.zeros(count + 1, np.int64)
    _list_members(clusters.next_points, active, indices, offsets)
    blocks = clusters.points[indices].reshape(-1, _BLOCK_POINTS, column_count).mT.copy()
    members = _Members(indices, offsets, clusters.point_weights[indices], blocks)
    matrix = np.empty((count, count))

    def fill_rows(start: int, stop: int) -> None:
        totals = np.empty(len(indices))
        scratch = np.empty((2, _BLOCK_POINTS))
        _fill_rows(clusters, criterion, active, members, start, stop, totals, scratch, matrix)

    map_slabs(fill_rows, count, _ROWS_PER_TASK)
    pairs = np.empty((2, count - 1), np.int64)
    costs = np.empty(count - 1)
    chain = np.empty(count + 1, np.int64)
    _run_neighbor_chain(matrix, criterion.linkage, clusters.weights[active], chain, pairs, costs)
    return MergeBatch(active[pairs[0]], active[pairs[1]], costs)


@kernel
def _list_members(next_points: Array, active: Array, indices: Array, offsets: Array) -> None:
    count = 0
    for row in range(len(active)):
        point = active[row]
        while point >= 0:
            indices[count] = point
            count += 1
            point = next_points[point]
        offsets[row + 1] = count


@vector_kernel
def _fill_rows(
    clusters: Clusters,
    criterion: Criterion,
    active: Array,
    members: _Members,
    start: int,
    stop: int,
    totals: Array,
    scratch: Array,
    matrix: Array,
) -> None:
    """Fill some rows of `matrix` up to the diagonal, and their transposes."""
    indices, offsets, weights, blocks = members
    distances = scratch[0]
    is_complete = criterion.linkage == COMPLETE
    for row in range(start, stop):
        for block in range((offsets[row] + _BLOCK_POINTS - 1) // _BLOCK_POINTS):
            others = blocks[block]
            block_totals = totals[block * _BLOCK_POINTS :]
            for lane in range(_BLOCK_POINTS):
                block_totals[lane] = 0
            for member in range(offsets[row], offsets[row + 1]):
                point = clusters.points[indices[member]]
                weight = weights[member]
                compute_box_distances(
                    criterion, point, point, others, others, distances, scratch[1]
                )
                for lane in range(_BLOCK_POINTS):
                    total = block_totals[lane]
                    value = distances[lane]
                    block_totals[lane] = (
                        max(total, value) if is_complete else total + weight * value
                    )
        for column in range(row):
            total = 0.0
            for member in range(offsets[column], offsets[column + 1]):
                value = totals[member]
                total = max(total, value) if is_complete else total + weights[member] * value
            cost = convert_total_to_cost(clusters, criterion, active[row], active[column], total)
            matrix[row, column] = matrix[column, row] = cost
        matrix[row, row] = np.inf


@kernel
def _run_neighbor_chain(
    matrix: Array, linkage: int, weights: Array, chain: Array, pairs: Array, costs: Array
) -> None:
    """Run the nearest-neighbor chain (Murtagh, 1983), with Lance and Williams' updates."""
    length = 0
    for merge in range(len(costs)):
        if not length:
            chain[0] = 0  # the smaller index survives a merge, so row 0 is always active
            length = 1
        while True:
            tip = chain[length - 1]
            previous = nearest = chain[max(length - 2, 0)]
            row = matrix[tip]
            cost = row[previous]
            for other in range(len(row)):
                if row[other] < cost and weights[other]:
                    nearest = other
                    cost = row[other]
            if nearest == previous:
                break
            chain[length] = nearest
            length += 1
        length -= 2
        first = pairs[0, merge] = min(tip, previous)
        second = pairs[1, merge] = max(tip, previous)
        costs[merge] = cost
        a = weights[first]
        b = weights[second]
        weights[first] = a + b
        weights[second] = 0
        for other in range(len(matrix)):
            c = weights[other]
            if not c or other == first:
                continue
            first_cost = matrix[first, other]
            second_cost = matrix[second, other]
            if linkage == COMPLETE:
                merged = max(first_cost, second_cost)
            elif linkage == AVERAGE:
                merged = (a * first_cost + b * second_cost) / (a + b)
            else:
                merged = ((a + c) * first_cost + (b + c) * second_cost - c * cost) / (a + b + c)
            # Rounding must not make a union nearer than its parts: the chain could cycle.
            matrix[first, other] = matrix[other, first] = max(merged, min(first_cost, second_cost))
