"""Edits, and their application to one frame of an annotation."""

from collections.abc import Callable, Collection
from typing import NamedTuple, Self

import numpy as np

from ..runtime.compilation import Array
from .boxes import BoundingBoxIndex, Box


class Edit(NamedTuple):
    """An assignment of labels to pixels.

    Attributes
    ----------
    indices : three (N,) arrays
        The Z, Y and X coordinates of the pixels.
    labels : (N,) array or int
    """

    indices: tuple[Array, ...]
    labels: Array | int

    @classmethod
    def from_mask(cls, box: Box, mask: Array, labels: Array | int) -> Self:
        """Build from a mask of `box`, and one label or an array shaped like the mask."""
        # The indices stay in the undo history, so they take the narrowest dtype.
        dtype = np.min_scalar_type(max(axis.stop for axis in box))
        axes = (np.arange(axis.start, axis.stop, dtype=dtype) for axis in box)
        indices = tuple(grid[mask] for grid in np.meshgrid(*axes, indexing="ij", copy=False))
        return cls(indices, labels if isinstance(labels, int) else labels[mask])

    @property
    def pixel_count(self) -> int:
        """The number of pixels that are assigned."""
        return len(self.indices[0])

    def select_pixels(self, mask: Array) -> Self:
        """Return the edit of those pixels for which the (N,) `mask` is true."""
        labels = self.labels if isinstance(self.labels, int) else self.labels[mask]
        return type(self)(tuple(axis[mask] for axis in self.indices), labels)


class Editor:
    """One (Z, Y, X) frame of an annotation.

    Parameters
    ----------
    read_labels : callable
        Returns the current labels.
    write_edit : callable
        Performs an edit, widening the labels' dtype if necessary.
    locked : collection of int
        Labels that neither lose nor gain pixels.
    reserved : collection of int
        Labels that are never allocated as new ones, such as those with names.

    Attributes
    ----------
    cached_index : BoundingBoxIndex or None
        Set it to None when the labels change other than through `apply_edit`.
    """

    def __init__(
        self,
        read_labels: Callable[[], Array],
        write_edit: Callable[[Edit], object],
        locked: Collection[int] = (),
        reserved: Collection[int] = (),
    ) -> None:
        self._read_labels = read_labels
        self._write_edit = write_edit
        self.locked = locked
        self.reserved = reserved
        self.cached_index: BoundingBoxIndex | None = None

    @property
    def labels(self) -> Array:
        """The current labels, which must not be written to."""
        return self._read_labels()

    def get_unused_label(self) -> int:
        """Return a label above all that are present, locked or reserved."""
        return max([self._get_index().max_label, *self.locked, *self.reserved]) + 1

    def get_label_mask(self, label: int) -> tuple[Box, Array]:
        """Return a box that contains `label`, and the label's mask in that box."""
        box = self._get_index().get_box(label) or (slice(0, 0),) * 3
        return box, self.labels[box] == label

    def check_unlocked(self, *labels: int) -> None:
        """Raise ValueError if one of `labels` is locked."""
        for label in labels:
            if label in self.locked:
                raise ValueError(f"Label {label} is locked.")

    def apply_edit(self, edit: Edit) -> int:
        """Write the pixels that change and are not locked, and return their number."""
        old_labels = self.labels[edit.indices]
        is_written = old_labels != edit.labels
        if self.locked:
            locked = list(self.locked)
            is_written &= ~(np.isin(old_labels, locked) | np.isin(edit.labels, locked))
        if not is_written.all():
            edit = edit.select_pixels(is_written)
        if edit.pixel_count:
            self._write_edit(edit)
            self._update_index(edit)
        return edit.pixel_count

    def _get_index(self) -> BoundingBoxIndex:
        self.cached_index = self.cached_index or BoundingBoxIndex(self.labels)
        return self.cached_index

    def _update_index(self, edit: Edit) -> None:
        if self.cached_index and isinstance(edit.labels, int):
            box = tuple(slice(int(axis.min()), int(axis.max()) + 1) for axis in edit.indices)
            self.cached_index.expand_box(edit.labels, box)
        else:
            self.cached_index = None
