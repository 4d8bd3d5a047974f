"""The merges and splits that are expected to improve a label image most."""

import heapq
import operator
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ...graph.contraction import contract_edges
from ...graph.union_find import UnionFind
from ...grouping.base import Hierarchy
from ...pipeline.result import Result
from ...regions.labels import apply_lut, relabel_sequential, validate_labels
from ...runtime.compilation import Array, kernel
from ...runtime.progress import check_cancelled
from ..boxes import get_box_origin, intersect_boxes, translate_box
from .positions import CHANGED, UNCHANGED, locate_boundary
from .rating import RatedPieces, bridge_gaps, rate_pieces
from .suggestion import SuggestedEdit

_MIN_SPLIT_LOG_ODDS = -5  # a weaker boundary inside an object is never suggested
# The probability that the disconnected parts of one object's label are separate objects.
_DISCONNECTED_PROBABILITY = 0.5
_MIN_REPEAT_OVERLAP = 0.8  # intersection over union, from which two splits are the same question


class _Candidate(NamedTuple):
    """An edit on the graph, before its pixels are looked up."""

    value: float
    probability: float
    kind: Literal["merge", "split"]
    node: int  # the hierarchy's label of the part that changes
    other_node: int  # of the region that it joins, or that it is split from


def suggest_edits(
    result: Result, labels: ArrayLike, limit: int = 30, *, rejected: Iterable[SuggestedEdit] = ()
) -> list[SuggestedEdit]:
    """Find the merges and splits that most likely correct `labels`, the most valuable first.

    An edit's value is the probability that it is right, times the size of the error it removes.

    Parameters
    ----------
    result : Result
        Of any recipe or model, on the image that `labels` belongs to.
    labels : ([Z,] Y, X) integer array
        From `result`, from another tool, or edited. Label 0 is never changed.
    limit : int
        The most suggestions to return.
    rejected : iterable of SuggestedEdit
        Earlier suggestions that are not to be repeated.

    Returns
    -------
    list of SuggestedEdit
        Each has a `kind`, "merge" or "split", and a `position`. Its ``apply(labels)`` returns a
        new array, also after other edits.

    Examples
    --------
    >>> from napari_basins import segment
    >>> result = segment(np.kron([[10, 200]], np.ones((16, 16))), "regions")
    >>> labels = np.ones((16, 32), int)
    >>> edit = suggest_edits(result, labels)[0]
    >>> edit.kind, np.unique(edit.apply(labels)).tolist()
    ('split', [1, 2])
    """
    if not isinstance(result, Result):
        raise TypeError(
            f"result must be the Result of an image in memory, not a {type(result).__name__}."
        )
    if operator.index(limit) < 0:
        raise ValueError(f"limit must not be negative, but is {limit}.")
    image = result.oversegmentation.image
    array = validate_labels(labels, image.shape, "labels")
    review = _Review(result, array)
    excluded_edits = list(rejected)
    edits: list[SuggestedEdit] = []
    for candidate in review.rank_candidates():
        if len(edits) == limit:
            break
        check_cancelled()
        edit = review.build_edit(candidate)
        if not any(_is_repeat(edit, other, array) for other in excluded_edits):
            edits.append(edit)
            excluded_edits.append(edit)
    return edits


class _Review:
    """A hierarchy inside each connected region of `labels`, and the edges between the regions.

    The labels 1..region_count of the hierarchy are the regions. Each higher one splits off a part.
    The leaves are the labels of the finest cut whose splits are worth suggesting.
    """

    def __init__(self, result: Result, labels: Array) -> None:
        self._labels = labels
        self._is_local = result.finds_classes
        grid_shape = result.oversegmentation.image.grid_shape
        self._objects = relabel_sequential(labels)[0].reshape(grid_shape)
        self._rated: RatedPieces = rate_pieces(
            result, bridge_gaps(self._objects, result.oversegmentation)
        )
        pieces, piece_labels, boundaries = self._rated
        # A piece that lies wholly in a gap has no pixel to change, and so gets no weight.
        self._piece_sizes = pieces.geometry.sizes[1:]
        if not self._objects.all():
            piece_indices = pieces.basins[self._objects == 0]
            self._piece_sizes = (
                self._piece_sizes - np.bincount(piece_indices, minlength=len(piece_labels) + 1)[1:]
            )
        self._hierarchy = Hierarchy.from_merges(
            pieces.basins, self._piece_sizes, boundaries.merge_pairs, boundaries.merge_log_odds
        )
        self._region_count = region_count = self._hierarchy.counts[0]
        self._piece_regions = self._hierarchy.lut(region_count)[1:]
        self._region_objects = np.zeros(region_count + 1, np.int32)
        self._region_objects[self._piece_regions] = piece_labels
        self._region_sizes = np.bincount(self._piece_regions, self._piece_sizes)

        leaf_count = int(np.count_nonzero(self._hierarchy.heights[1:] > _MIN_SPLIT_LOG_ODDS))
        self._piece_leaves = self._hierarchy.lut(leaf_count)
        self._leaf_sizes = np.bincount(self._piece_leaves[1:], self._piece_sizes)
        self._leaf_regions = self._hierarchy.find_ancestors(region_count, leaf_count + 1)
        self._leaf_pairs, _ = contract_edges(pieces.adjacency.pairs, self._piece_leaves)

    def rank_candidates(self) -> Iterator[_Candidate]:
        """Yield all candidates in descending order of value."""
        sources = (self._rank_merges(), self._rank_splits(), self._rank_disconnected_parts())
        return heapq.merge(*sources, key=lambda candidate: -candidate.value)

    def build_edit(self, candidate: _Candidate) -> SuggestedEdit:
        """Look up the pixels of `candidate`, in the box of the changed part alone."""
        pieces = self._rated.pieces
        sides = apply_lut(self._assign_sides(candidate), self._piece_leaves)
        position, opposite_position = locate_boundary(pieces, sides, self._objects)
        if candidate.kind == "merge" and not self._is_local:
            is_changed = np.r_[0, self._rated.piece_labels] == self._objects[position]
        else:
            is_changed = sides == CHANGED
        box = pieces.geometry.get_bounding_box(np.flatnonzero(is_changed))
        mask = apply_lut(is_changed.view(np.uint8), pieces.basins[box].copy()).view(bool)
        mask &= self._objects[box] > 0

        ndim = self._labels.ndim
        points = [opposite_position, position] if candidate.kind == "merge" else [position]
        return SuggestedEdit(
            kind=candidate.kind,
            position=position[-ndim:],
            opposite_position=opposite_position[-ndim:],
            labels=tuple(int(self._labels[point[-ndim:]]) for point in points),
            bounding_box=box[-ndim:],
            mask=mask.reshape(mask.shape[-ndim:]),
            probability=candidate.probability,
            value=candidate.value,
            shape=self._labels.shape,
            is_local=self._is_local,
        )

    def _assign_sides(self, candidate: _Candidate) -> Array:
        """Return `CHANGED`, `UNCHANGED` or 0, as uint8, for each of the leaves and for leaf 0."""
        count = max(candidate.node, self._region_count)
        is_changed = self._hierarchy.find_ancestors(count, len(self._leaf_sizes)) == candidate.node
        is_other = self._leaf_regions == candidate.other_node
        if is_other[candidate.node]:
            # A remainder that the part cuts off from the rest of the region goes with it.
            is_remainder = is_other & ~is_changed
            union_find = UnionFind(len(is_other))
            first, second = self._leaf_pairs.T
            union_find.union_edges(self._leaf_pairs[is_remainder[first] & is_remainder[second]])
            remainders = union_find.get_component_labels()
            is_rest = (
                remainders == np.bincount(remainders, self._leaf_sizes * is_remainder).argmax()
            )
            is_changed = is_other & ~is_rest
        return np.select([is_changed, is_other], [CHANGED, UNCHANGED]).astype(np.uint8)

    def _rank_merges(self) -> Iterator[_Candidate]:
        boundaries = self._rated.boundaries
        regions = np.zeros(len(self._region_sizes), np.int32)
        regions[boundaries.lut] = self._piece_regions
        pairs = regions[boundaries.region_pairs]
        is_labeled = self._region_objects[pairs].all(axis=1)
        pairs = pairs[is_labeled]
        pairs = np.take_along_axis(pairs, np.argsort(self._region_sizes[pairs], axis=1), axis=1)
        probabilities = scipy.special.expit(-boundaries.region_log_odds[is_labeled])
        return self._sort_candidates("merge", pairs, self._region_sizes[pairs], probabilities)

    def _rank_splits(self) -> Iterator[_Candidate]:
        hierarchy = self._hierarchy
        regions = self._leaf_regions
        sizes = self._leaf_sizes.copy()
        _sum_subtrees(hierarchy.parents, self._region_count, sizes)
        nodes = np.arange(self._region_count + 1, len(sizes))
        nodes = nodes[self._region_objects[regions[nodes]] > 0]
        return self._sort_candidates(
            "split",
            np.column_stack([nodes, regions[nodes]]),
            np.column_stack([sizes[nodes], sizes[regions[nodes]] - sizes[nodes]]),
            scipy.special.expit(hierarchy.heights[nodes]),
        )

    def _rank_disconnected_parts(self) -> Iterator[_Candidate]:
        # Regions are numbered in descending order of size, so an object's first is its largest.
        _, first_regions, inverse = np.unique(self._region_objects, True, True)
        regions = np.arange(len(inverse))
        pairs = np.column_stack([regions, first_regions[inverse]])
        pairs = pairs[
            (pairs[:, 0] != pairs[:, 1]) & (self._region_objects > 0) & (not self._is_local)
        ]
        probabilities = np.full(len(pairs), _DISCONNECTED_PROBABILITY)
        return self._sort_candidates("split", pairs, self._region_sizes[pairs], probabilities)

    def _sort_candidates(
        self, kind: Literal["merge", "split"], pairs: Array, sizes: Array, probabilities: Array
    ) -> Iterator[_Candidate]:
        """Yield the rows of (n, 2) node `pairs`, whose two parts have `sizes` pixels, by value."""
        total_sizes = sizes.sum(axis=1).clip(1)
        entropies = scipy.special.entr(sizes / total_sizes[:, np.newaxis]).sum(axis=1) / np.log(2)
        values = probabilities * entropies * total_sizes / max(self._piece_sizes.sum(), 1)
        rows = np.flatnonzero(sizes.all(axis=1))
        for row in rows[np.argsort(-values[rows], kind="stable")]:
            yield _Candidate(
                float(values[row]), float(probabilities[row]), kind, *pairs[row].tolist()
            )


@kernel
def _sum_subtrees(parents: Array, root_count: int, sizes: Array) -> None:
    for node in range(len(sizes) - 1, root_count, -1):
        sizes[parents[node]] += sizes[node]


def _is_repeat(edit: SuggestedEdit, other: SuggestedEdit, labels: Array) -> bool:
    """Return whether `edit` asks the same question about `labels` as `other`."""
    if edit.kind != other.kind:
        return False
    if edit.kind == "merge" and not edit.is_local:
        return {labels[other.position], labels[other.opposite_position]} == set(edit.labels)
    if labels[other.opposite_position] != edit.labels[0]:
        return False
    box = intersect_boxes(edit.bounding_box, other.bounding_box)
    first, second = (
        each.mask[translate_box(box, -get_box_origin(each.bounding_box))] for each in (edit, other)
    )
    if not (intersection := np.count_nonzero(first & second)):
        return False
    union = np.count_nonzero(edit.mask) + np.count_nonzero(other.mask) - intersection
    return bool(intersection >= _MIN_REPEAT_OVERLAP * union)
