"""Sums and means of the rows of a table, by group."""

import numpy as np

from ..runtime.compilation import Array, kernel


def sum_by_group(rows: Array, groups: Array, group_count: int = 0) -> Array:
    """Return the float64 (groups, columns) sums of (n, columns) `rows`.

    `groups` holds the group index of each row. The result has at least `group_count` rows.
    """
    return np.column_stack([np.bincount(groups, column, group_count) for column in rows.T])


def average_by_group(
    rows: Array, groups: Array, weights: Array, group_count: int = 0
) -> tuple[Array, Array]:
    """Return the weighted mean row of each group, and the group's total weight.

    The arguments are those of `sum_by_group`. A group without weight has the mean 0.
    """
    total_weights = np.bincount(groups, weights, group_count)
    sums = sum_by_group(rows * weights[:, np.newaxis], groups, group_count)
    return sums / np.where(total_weights, total_weights, 1)[:, np.newaxis], total_weights


def add_rows(rows: Array, groups: Array, group_count: int) -> Array:
    """Return `sum_by_group` in float32, for the large contiguous tables of a region graph.

    `rows` is float32 and `groups` is int32. Rows of the group -1 are dropped.
    """
    sums = np.zeros((group_count + 1, rows.shape[1]), np.float32)
    _scatter_add_rows(rows, groups, sums)
    return sums[:-1]


@kernel
def _scatter_add_rows(rows: Array, groups: Array, sums: Array) -> None:
    for row in range(len(groups)):
        source = rows[row]
        target = sums[groups[row]]
        for column in range(len(source)):
            target[column] += source[column]
