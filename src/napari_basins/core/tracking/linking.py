"""Labels that objects keep from frame to frame."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Literal, overload

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..image.validation import Spacing, validate_spacing
from ..regions.geometry import RegionGeometry
from ..regions.labels import apply_lut, relabel_sequential, validate_labels
from ..runtime.compilation import Array
from ..runtime.progress import report_progress
from .assignment import MAX_DISTANCE, Detections, match_detections

# The geometry of a division.
_MAX_DAUGHTER_SIZE = 0.85  # of the parent's size
_MIN_DAUGHTERS_SIZE = 0.4  # of the parent's size, for both together
_MAX_DAUGHTER_RATIO = 3.0  # between the sizes of the two
_MAX_SHIFT = 0.65  # parent's diameters, from its centroid to the daughters' midpoint
_MAX_UNSHRUNK_SHIFT = 0.2  # the same, where a daughter is larger than _MAX_DAUGHTER_SIZE


class Linker:
    """Links frames one at a time, so that a series need not fit in memory.

    Attributes
    ----------
    parents : dict of int to int
        For each label that a division started, the label that divided.
    """

    def __init__(self, spacing: Spacing = None, max_gap: int = 1) -> None:
        if max_gap < 0:
            raise ValueError(f"max_gap must be at least 0, not {max_gap}.")
        self.parents: dict[int, int] = {}
        self._spacing = spacing
        self._max_gap = max_gap
        self._last_label = 0
        self._previous_frame: Array | None = None  # its object i + 1 is track i
        self._tracks = Detections(np.empty((0, 3)), np.empty(0), np.empty(0), np.empty(0, bool))
        self._track_labels = np.empty(0, np.int32)
        self._gaps = np.empty(0, int)

    def link_frame(self, labels: ArrayLike) -> Array:
        """Return the next frame's ([Z,] Y, X) `labels` as int32 track labels."""
        array = validate_labels(labels, None, "labels")
        if array.ndim not in (2, 3):
            raise ValueError(f"A frame needs 2 or 3 axes, not shape {array.shape}.")
        frame, _ = relabel_sequential(array.reshape((1, *array.shape)[-3:]))
        if self._previous_frame is not None and frame.shape != self._previous_frame.shape:
            raise ValueError(f"A frame has shape {array.shape}, unlike the one before it.")
        objects = _detect_objects(frame, validate_spacing(self._spacing, array.ndim))
        ious = self._compute_ious(frame, objects.sizes)
        matches, drift = match_detections(self._tracks, self._gaps, objects, ious)
        tracks = self._tracks._replace(centroids=self._tracks.centroids + drift)
        divisions = _find_divisions(tracks, objects, matches)

        object_labels = np.zeros(len(objects.sizes), np.int32)
        object_labels[matches[matches >= 0]] = self._track_labels[matches >= 0]
        object_labels[list(divisions)] = 0
        new_objects = np.flatnonzero(object_labels == 0)
        object_labels[new_objects] = self._last_label + 1 + np.arange(len(new_objects))
        self._last_label += len(new_objects)
        for daughter, track in divisions.items():
            self.parents[int(object_labels[daughter])] = int(self._track_labels[track])

        missed = np.flatnonzero((matches < 0) & (self._gaps < self._max_gap))
        missed = np.setdiff1d(missed, list(divisions.values())).astype(int)
        self._tracks = Detections(
            *map(np.concatenate, zip(objects, tracks.take(missed), strict=True))
        )
        self._track_labels = np.r_[object_labels, self._track_labels[missed]]
        self._gaps = np.r_[np.zeros(len(object_labels), int), self._gaps[missed] + 1]
        self._previous_frame = frame
        return apply_lut(np.r_[np.int32(0), object_labels], frame).reshape(array.shape)

    def _compute_ious(self, frame: Array, sizes: Array) -> scipy.sparse.csr_array:
        shape = (len(self._gaps), len(sizes))
        if self._previous_frame is None:
            return scipy.sparse.csr_array(shape)
        is_shared = (self._previous_frame > 0) & (frame > 0)
        pairs = (self._previous_frame[is_shared] - 1, frame[is_shared] - 1)
        overlaps = scipy.sparse.csr_array((np.ones(len(pairs[0])), pairs), shape).tocoo()
        overlaps.data /= self._tracks.sizes[overlaps.row] + sizes[overlaps.col] - overlaps.data
        return overlaps.tocsr()


@overload
def link_labels(
    frames: ArrayLike | Sequence[ArrayLike],
    *,
    spacing: Spacing = ...,
    max_gap: int = ...,
    return_parents: Literal[False] = ...,
) -> Array: ...
@overload
def link_labels(
    frames: ArrayLike | Sequence[ArrayLike],
    *,
    spacing: Spacing = ...,
    max_gap: int = ...,
    return_parents: Literal[True],
) -> tuple[Array, dict[int, int]]: ...
def link_labels(
    frames: ArrayLike | Sequence[ArrayLike],
    *,
    spacing: Spacing = None,
    max_gap: int = 1,
    return_parents: bool = False,
) -> Array | tuple[Array, dict[int, int]]:
    """Renumber the labels of a time series so that each object keeps its label.

    Objects are matched by overlap, distance and size. A division ends one label and starts two.

    Parameters
    ----------
    frames : (T, [Z,] Y, X) integer array
        Each frame with any numbering; 0 is background.
    spacing : sequence of float, optional
        The size of a pixel along each spatial axis.
    max_gap : int
        For how many frames an object may be missing.
    return_parents : bool

    Returns
    -------
    labels : (T, [Z,] Y, X) int32 array
        Numbered 1..n in the order of appearance.
    parents : dict of int to int
        With `return_parents`: the label that each daughter came from.

    Examples
    --------
    >>> link_labels([[[1, 1, 0, 0, 0, 2, 2]], [[0, 8, 8, 0, 0, 3, 3]]])[:, 0]
    array([[1, 1, 0, 0, 0, 2, 2],
           [0, 1, 1, 0, 0, 2, 2]], dtype=int32)
    """
    series = np.asarray(frames)
    if series.ndim not in (3, 4):
        raise ValueError(f"frames needs the axes (T, [Z,] Y, X), not shape {series.shape}.")
    linker = Linker(spacing, max_gap)
    linked = np.empty(series.shape, np.int32)
    for index, frame in enumerate(series):
        report_progress("Linking frames", index / len(series))
        linked[index] = linker.link_frame(frame)
    return (linked, linker.parents) if return_parents else linked


def _detect_objects(frame: Array, spacing: Array) -> Detections:
    geometry = RegionGeometry.from_labels(frame)
    ndim = 2 if len(frame) == 1 else 3
    sizes = geometry.sizes[1:].astype(float)
    diameters = (2 * ndim * sizes * spacing[-ndim:].prod() / math.pi) ** (1 / ndim)
    is_at_end = (geometry.starts[1:] == 0) | (geometry.stops[1:] == frame.shape)
    return Detections(
        geometry.centroids[1:] * spacing, sizes, diameters, is_at_end[:, 1:].any(axis=1)
    )


def _find_divisions(tracks: Detections, objects: Detections, matches: Array) -> dict[int, int]:
    """Return the parent track of each daughter.

    A track has divided if two objects that no other track takes lie on opposite sides of it.
    """
    unmatched = np.setdiff1d(np.arange(len(objects.sizes)), matches)
    if not len(unmatched) or not len(matches):
        return {}
    tree = scipy.spatial.KDTree(objects.centroids[unmatched])
    neighbor_lists = tree.query_ball_point(tracks.centroids, MAX_DISTANCE * tracks.diameters)
    candidates = []
    for track, neighbors in enumerate(neighbor_lists):
        others = unmatched[neighbors].tolist()
        match = int(matches[track])
        pairs = combinations(others, 2) if match < 0 else ((match, other) for other in others)
        for daughters in pairs:
            sizes = objects.sizes.take(daughters) / tracks.sizes[track]
            midpoint = np.average(objects.centroids.take(daughters, 0), axis=0, weights=sizes)
            shift = np.linalg.norm(midpoint - tracks.centroids[track]) / tracks.diameters[track]
            max_shift = _MAX_SHIFT if sizes.max() < _MAX_DAUGHTER_SIZE else _MAX_UNSHRUNK_SHIFT
            is_balanced = sizes.max() < _MAX_DAUGHTER_RATIO * sizes.min()
            if shift < max_shift and is_balanced and sizes.sum() > _MIN_DAUGHTERS_SIZE:
                candidates.append((shift, track, daughters))
    divisions: dict[int, int] = {}
    parents = set()
    for _, parent, daughters in sorted(candidates):
        if divisions.keys().isdisjoint(daughters) and parent not in parents:
            parents.add(parent)
            divisions |= dict.fromkeys(daughters, parent)
    return divisions
