"""Exact hierarchical clustering in linear memory."""

import numpy as np
from numpy.typing import ArrayLike

from ....graph.union_find import UnionFind, find_edge_roots, union_roots
from ....runtime.compilation import Array, kernel
from ....runtime.registry import get_registered
from .clusters import AVERAGE, COMPLETE, SINGLE, WARD, Clusters, Criterion
from .kd_tree import sort_spatially
from .metrics import METRICS, SQUARED_EUCLIDEAN, find_metric_error
from .rounds import merge_in_rounds
from .spanning_tree import compute_spanning_tree

LINKAGES = {"single": SINGLE, "complete": COMPLETE, "average": AVERAGE, "ward": WARD}

# Below these limits, no product of weights and squared distances overflows.
_MAX_COORDINATE = 1e100
_MAX_WEIGHT = 1e50


def linkage(
    points: ArrayLike,
    method: str = "ward",
    metric: str = "euclidean",
    *,
    weights: ArrayLike | None = None,
) -> Array:
    """Cluster points hierarchically, without a matrix of all their distances.

    Parameters
    ----------
    points : (n, d) array
    method : {"single", "complete", "average", "ward"}
    metric : str
        "euclidean", "average-euclidean", "canberra", "bray-curtis", "shape", "cosine" or
        "correlation".
    weights : (n,) array, optional
        How many times each point counts in average and Ward linkage.

    Returns
    -------
    (n - 1, 4) array
        The linkage matrix that `scipy.cluster.hierarchy.linkage` gives for the same distances.
        Under ties several trees are right; the one returned is always the same.

    Examples
    --------
    >>> linkage([[0], [1], [5]], "average")
    array([[0. , 1. , 1. , 2. ],
           [2. , 3. , 4.5, 3. ]])
    """
    pairs, heights = compute_merges(points, method, metric, weights)
    count = len(pairs) + 1
    matrix = np.empty((count - 1, 4))
    parent_offsets = UnionFind(count).parent_offsets
    _fill_linkage_matrix(pairs, parent_offsets, np.arange(count), np.ones(count), matrix)
    matrix[:, 2] = heights
    return matrix


def compute_merges(
    points: ArrayLike, method: str, metric: str, weights: ArrayLike | None = None
) -> tuple[Array, Array]:
    """Return `linkage` as (n - 1, 2) int32 pairs of points whose clusters merge, and heights."""
    linkage_code = get_registered(LINKAGES, method, "linkage")
    definition = get_registered(METRICS, metric, "metric")
    rows, row_weights = _validate_points(points, weights)
    if error := find_metric_error(metric, rows.shape[1], bool(rows.min() < 0)):
        raise ValueError(error)
    # Single and complete linkage only compare distances, so they need no square roots.
    power = {AVERAGE: definition.power, WARD: 2 * definition.power}.get(linkage_code, 1)
    uses_centroids = linkage_code == WARD and definition.formula == SQUARED_EUCLIDEAN and power == 1
    is_bound_exact = linkage_code == SINGLE or uses_centroids
    criterion = Criterion(linkage_code, definition.formula, float(power), is_bound_exact)

    prepared = np.require(definition.prepare(rows), np.float64, ["C", "W"])
    originals = _find_first_equal_rows(prepared)
    is_original = originals == np.arange(len(rows))
    distinct = sort_spatially(prepared, criterion.formula, np.flatnonzero(is_original))
    distinct_weights = np.bincount(originals, row_weights)[distinct]
    clusters = Clusters.from_points(prepared[distinct], distinct_weights, criterion)
    merge_clusters = compute_spanning_tree if linkage_code == SINGLE else merge_in_rounds
    batches = merge_clusters(clusters, criterion)

    duplicates = np.flatnonzero(~is_original)
    first = np.concatenate([originals[duplicates], *(distinct[batch.first] for batch in batches)])
    second = np.concatenate([duplicates, *(distinct[batch.second] for batch in batches)])
    costs = np.concatenate([np.zeros(len(duplicates)), *(batch.costs for batch in batches)])
    order = np.argsort(costs, kind="stable")
    distances = np.maximum(costs[order], 0) ** (definition.power / power)
    pairs = np.column_stack([first[order], second[order]]).astype(np.int32)
    return pairs, definition.scale(rows.shape[1]) * distances


def _validate_points(points: ArrayLike, weights: ArrayLike | None) -> tuple[Array, Array]:
    rows = np.asarray(points, np.float64)
    if rows.ndim != 2 or not rows.size:
        raise ValueError(f"points must be shaped (n, d) and not empty, not {rows.shape}.")
    if not np.abs(rows).max() < _MAX_COORDINATE:
        raise ValueError(f"points must be finite, and smaller than {_MAX_COORDINATE:g}.")
    row_weights = np.ones(len(rows)) if weights is None else np.asarray(weights, np.float64)
    is_valid = (row_weights > 0) & (row_weights < _MAX_WEIGHT)
    if row_weights.shape != (len(rows),) or not is_valid.all():
        raise ValueError(f"weights must be {len(rows)} positive numbers, one for each point.")
    return rows, row_weights


def _find_first_equal_rows(rows: Array) -> Array:
    """Return the index of the first row equal to each. Many duplicates would defeat the search."""
    random = np.random.default_rng(0)
    multipliers = random.integers(1 << 63, size=rows.shape[1], dtype=np.uint64) | 1
    bits = (rows + 0.0).view(np.uint64)  # adding zero turns -0 into 0
    order = np.argsort(np.einsum("ij,j->i", bits ^ (bits >> 32), multipliers))
    sorted_rows = rows.take(order, axis=0)
    starts = np.flatnonzero(np.r_[True, (sorted_rows[1:] != sorted_rows[:-1]).any(axis=1)])
    originals = np.empty(len(rows), np.int64)
    originals[order] = np.minimum.reduceat(order, starts).repeat(np.diff(starts, append=len(rows)))
    return originals


@kernel
def _fill_linkage_matrix(
    pairs: Array, parent_offsets: Array, cluster_ids: Array, sizes: Array, matrix: Array
) -> None:
    """Write SciPy's cluster ids and sizes: merge i creates the cluster n + i."""
    for merge in range(len(pairs)):
        first, second = find_edge_roots(parent_offsets, pairs, merge)
        matrix[merge, 0] = min(cluster_ids[first], cluster_ids[second])
        matrix[merge, 1] = max(cluster_ids[first], cluster_ids[second])
        root = union_roots(parent_offsets, first, second)
        matrix[merge, 3] = sizes[root] = sizes[first] + sizes[second]
        cluster_ids[root] = len(cluster_ids) + merge
