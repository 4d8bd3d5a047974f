"""One suggested edit."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ...regions.labels import validate_labels
from ...runtime.compilation import Array

type Position = tuple[int, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class SuggestedEdit:
    """A merge or a split that probably corrects a label image. Coordinates index that image.

    Attributes
    ----------
    kind : {"merge", "split"}
    position : tuple of int
        A changed pixel in the middle of the boundary in question.
    opposite_position : tuple of int
        An unchanged pixel on the other side of that boundary.
    labels : tuple of int
        When it was suggested: the kept and the replaced label of a merge, or the label to split.
    bounding_box : tuple of slice
        Around the changed pixels.
    mask : bool array
        The changed pixels in `bounding_box`.
    probability : float
        The estimate that the edit is right.
    value : float
        `probability` times the variation of information, in bits, that a right edit removes.
    shape : tuple of int
        Of the label image.
    is_local : bool
        Whether a merge changes only `mask`, as for classes, and not the whole replaced label.
    """

    kind: Literal["merge", "split"]
    position: Position
    opposite_position: Position
    labels: tuple[int, ...]
    bounding_box: tuple[slice, ...]
    mask: Array = field(repr=False)
    probability: float
    value: float
    shape: tuple[int, ...]
    is_local: bool = False

    def apply(self, labels: ArrayLike) -> Array:
        """Return a new array with this edit made. Other edits may have been made since.

        A merge joins the labels that are now on the two sides of the boundary. A split gives the
        next unused label to the part in `mask`; the dtype is widened if that needs it.
        """
        array = validate_labels(labels, self.shape, "labels")
        return self._split_labels(array) if self.kind == "split" else self._merge_labels(array)

    def is_applied(self, labels: Array) -> bool:
        """Return whether `labels` already has this merge or split, which makes it obsolete."""
        is_joined = labels[self.position] == labels[self.opposite_position]
        return bool(is_joined) == (self.kind == "merge")

    def _merge_labels(self, labels: Array) -> Array:
        edited = labels.copy()
        replaced_label = labels[self.position]
        kept_label = labels[self.opposite_position]
        if replaced_label and kept_label:
            region = edited[self.bounding_box] if self.is_local else edited
            region[(region == replaced_label) & (self.mask if self.is_local else True)] = kept_label
        return edited

    def _split_labels(self, labels: Array) -> Array:
        region = labels[self.bounding_box]
        inner_labels, inner_sizes = np.unique(region[self.mask], return_counts=True)
        divided_labels = [
            label
            for label, size in zip(inner_labels, inner_sizes, strict=True)
            if label and np.count_nonzero(labels == label) > size
        ]
        first_label = int(labels.max()) + 1
        last_label = first_label + len(divided_labels) - 1
        is_too_narrow = last_label > np.iinfo(labels.dtype).max
        edited = labels.astype(np.min_scalar_type(last_label) if is_too_narrow else labels.dtype)
        for new_label, label in enumerate(divided_labels, first_label):
            edited[self.bounding_box][self.mask & (region == label)] = new_label
        return edited


def select_reviewed_objects(labels: ArrayLike, answered: Iterable[SuggestedEdit]) -> Array:
    """Return training labels for `fit_model` that hold only the objects that the user has judged.

    Parameters
    ----------
    labels : integer array
        With the accepted edits applied.
    answered : iterable of SuggestedEdit
        The accepted and the rejected ones: a rejection confirms the objects as they are.

    Returns
    -------
    integer array
        A copy of `labels` in which every other object is 0.
    """
    array = validate_labels(labels, None, "labels")
    reviewed_labels = [
        array[position] for edit in answered for position in (edit.position, edit.opposite_position)
    ]
    return np.where(np.isin(array, reviewed_labels), array, 0)
