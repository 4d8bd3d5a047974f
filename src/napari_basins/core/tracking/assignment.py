"""The one-to-one matching of tracks to the objects of the next frame."""

from typing import NamedTuple, Self

import numpy as np
import scipy

from ..runtime.compilation import Array

# A link costs its squared length in diameters, plus the terms below. These are design choices,
# which benchmarks/jobs.py checks on simulated drift.
MAX_DISTANCE = 1.5  # diameters
_MAX_COST = 1.6  # above this, ending one track and starting another is cheaper
_MAX_LINK_COST = 0.99 * _MAX_COST  # so that a permitted link is cheaper than none
_SIZE_WEIGHT = 1.0  # per unit of |log size ratio|
_CROPPED_SIZE_FACTOR = 0.25  # of that weight, for an object on the border
_OVERLAP_WEIGHT = 0.25  # per unit of 1 - IoU
_GAP_COST = 0.3  # per missed frame
_MIN_CERTAIN_IOU = 0.5  # an overlap above this always permits a link, however the shape changed
_CANDIDATE_COUNT = 8  # nearest objects per track
_MIN_DRIFT_LINKS = 5  # the median step of fewer links is no evidence of a common drift


class Detections(NamedTuple):
    """One row for each object or track. Lengths are in the unit of the spacing."""

    centroids: Array  # (n, 3)
    sizes: Array
    diameters: Array
    is_on_border: Array

    def take(self, rows: Array) -> Self:
        """Return the rows at these indices."""
        return type(self)(*(column[rows] for column in self))


def match_detections(
    tracks: Detections, gaps: Array, objects: Detections, ious: scipy.sparse.csr_array
) -> tuple[Array, Array]:
    """Return the object of each track, or -1, and the (3,) drift that all objects share.

    `gaps` is the number of frames that each track has missed. `ious` is (tracks, objects).
    The matching is a linear assignment with a cost for no link (Jaqaman et al., 2008).
    """
    drift = np.zeros(3)
    if not len(gaps) or not len(objects.sizes):
        return np.full(len(gaps), -1), drift
    tree = scipy.spatial.KDTree(objects.centroids)
    matches = _solve_assignment(tracks, gaps, objects, ious, tree)
    for _ in range(2):
        linked = np.flatnonzero((matches >= 0) & (gaps == 0))
        if len(linked) < _MIN_DRIFT_LINKS:
            break
        drift = np.median(objects.centroids[matches[linked]] - tracks.centroids[linked], axis=0)
        shifted = tracks._replace(centroids=tracks.centroids + drift)
        matches = _solve_assignment(shifted, gaps, objects, ious, tree)
    return matches, drift


def _solve_assignment(
    tracks: Detections,
    gaps: Array,
    objects: Detections,
    ious: scipy.sparse.csr_array,
    tree: scipy.spatial.KDTree,
) -> Array:
    track_count, object_count = ious.shape
    neighbor_count = min(_CANDIDATE_COUNT, object_count)
    nearest = tree.query(tracks.centroids, range(1, neighbor_count + 1))[1]
    is_near = scipy.sparse.csr_array(
        (np.ones(nearest.size), (np.arange(track_count).repeat(neighbor_count), nearest.ravel())),
        ious.shape,
    )
    rows, columns = (is_near + ious).nonzero()
    source, target = tracks.take(rows), objects.take(columns)
    overlaps = ious[rows, columns]

    # The border crops an object, so that its size says little there.
    is_cropped = source.is_on_border | target.is_on_border
    diameters = np.maximum(source.diameters, target.diameters)
    distances = np.linalg.norm(source.centroids - target.centroids, axis=1) / diameters
    size_changes = np.abs(np.log(source.sizes / target.sizes))
    size_changes[is_cropped] *= _CROPPED_SIZE_FACTOR
    costs = distances**2 / (1 + gaps[rows]) + _GAP_COST * gaps[rows]
    costs += _SIZE_WEIGHT * size_changes + _OVERLAP_WEIGHT * (1 - overlaps)
    is_allowed = (costs < _MAX_COST) & (distances < MAX_DISTANCE * np.sqrt(1 + gaps[rows]))
    is_allowed |= overlaps > _MIN_CERTAIN_IOU

    # Each track also has a private column, which stands for no link. SciPy reads 0 as no edge.
    link_costs = scipy.sparse.csr_array(
        (1 + costs[is_allowed].clip(max=_MAX_LINK_COST), (rows[is_allowed], columns[is_allowed])),
        ious.shape,
    )
    end_costs = (1 + _MAX_COST) * scipy.sparse.eye_array(track_count, format="csr")
    matches = match_rows(scipy.sparse.hstack([link_costs, end_costs], format="csr"))
    return np.where(matches < object_count, matches, -1)


def match_rows(costs: scipy.sparse.csr_array) -> Array:
    """Return a distinct column for each row, such that the sum of the stored `costs` is least.

    SciPy's solver takes quadratic time, so it gets only the rows that compete for a column. Every
    other row has its cheapest column, which keeps the sum minimal.
    """
    rows = costs.tocoo().row
    matches = costs.indices[np.lexsort((costs.data, rows))[costs.indptr[:-1]]]
    is_contested = np.zeros(len(matches), bool)
    while (is_shared := np.bincount(matches)[matches] > 1).any():
        is_contested |= is_shared
        contested_costs = costs[is_contested]
        columns = np.unique(contested_costs.indices)
        _, indices = scipy.sparse.csgraph.min_weight_full_bipartite_matching(
            contested_costs[:, columns]
        )
        matches[is_contested] = columns[indices]
    return matches
