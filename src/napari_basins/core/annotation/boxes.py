"""Bounding boxes, and an index of the bounding box of each label."""

from collections.abc import Iterable

import numpy as np

from ..regions.geometry import RegionGeometry
from ..regions.labels import relabel_sequential
from ..runtime.compilation import Array

type Box = tuple[slice, ...]  # along Z, Y and X, each with an explicit start and stop
type Point = tuple[int, ...]  # (z, y, x)


def get_full_box(shape: Iterable[int]) -> Box:
    """Return the box of all pixels of an array."""
    return tuple(slice(0, length) for length in shape)


def get_box_origin(box: Box) -> Array:
    """Return the coordinates of the first pixel of `box`."""
    return np.array([axis.start for axis in box])


def intersect_boxes(first: Box, second: Box | None) -> Box:
    """Return the intersection, which may be empty. A `second` of None has no limit."""
    if second is None:
        return first
    starts = [max(a.start, b.start) for a, b in zip(first, second, strict=True)]
    stops = [min(a.stop, b.stop) for a, b in zip(first, second, strict=True)]
    return tuple(slice(start, max(start, stop)) for start, stop in zip(starts, stops, strict=True))


def merge_boxes(first: Box, second: Box) -> Box:
    """Return the smallest box that contains both."""
    return tuple(
        slice(min(a.start, b.start), max(a.stop, b.stop))
        for a, b in zip(first, second, strict=True)
    )


def translate_box(box: Box, offsets: Array) -> Box:
    """Return `box` moved by `offsets` pixels."""
    return tuple(
        slice(axis.start + offset, axis.stop + offset)
        for axis, offset in zip(box, offsets.tolist(), strict=True)
    )


def rasterize_line(start: Iterable[float], stop: Iterable[float]) -> Array:
    """Return the (N, 3) pixels of a line segment, oversampled so that none is skipped."""
    first = np.array(list(start), float)
    last = np.array(list(stop), float)
    sample_count = 2 * int(np.abs(last - first).sum()) + 2
    return np.linspace(first, last, sample_count).round().astype(int)


class BoundingBoxIndex:
    """A box that contains each label of a (Z, Y, X) image. Boxes expand but never shrink."""

    def __init__(self, labels: Array) -> None:
        sequential, self._label_values = relabel_sequential(labels)
        self._geometry = RegionGeometry.from_labels(sequential)
        self._expanded_boxes: dict[int, Box] = {}
        self.max_label = int(self._label_values[-1])

    def get_box(self, label: int) -> Box | None:
        """Return a box that contains `label`, or None if it has no pixels."""
        if label in self._expanded_boxes:
            return self._expanded_boxes[label]
        values = self._label_values
        row = int(np.searchsorted(values, values.dtype.type(min(label, int(values[-1])))))
        return self._geometry.get_bounding_box(row) if values[row] == label else None

    def expand_box(self, label: int, box: Box) -> None:
        """Record that `label` may now occur anywhere in `box`."""
        self._expanded_boxes[label] = merge_boxes(self.get_box(label) or box, box)
        self.max_label = max(self.max_label, label)
