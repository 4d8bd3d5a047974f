"""The outlines of labels, along the edges of their pixels."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy
import skimage

from ...core.image.axes import rearrange_axes
from ...core.regions.labels import relabel_sequential
from ...core.runtime.compilation import Array


class Outline(NamedTuple):
    """The pixels of one label in one plane.

    Attributes
    ----------
    label, frame_index, slice_index : int
    polygons : list of lists of (n, 2) int arrays
        For each 4-connected component, its exterior ring and then its holes. A ring is closed, and
        holds (x, y) with the image's top left corner at (0, 0).
    """

    label: int
    frame_index: int
    slice_index: int
    polygons: list[list[Array]]


def trace_outlines(labels: Array, axes: str) -> Iterator[Outline]:
    """Yield the outline of each nonzero label in each YX plane."""
    planes = rearrange_axes(labels, axes, "T" * axes.count("T") + "ZYX")
    for frame_index, time_index in enumerate(np.ndindex(planes.shape[:-3])):
        for slice_index, plane in enumerate(planes[time_index]):
            sequential, original_labels = relabel_sequential(np.ascontiguousarray(plane))
            for label, box in enumerate(scipy.ndimage.find_objects(sequential), 1):
                polygons = _trace_mask(sequential[box] == label, box[0].start, box[1].start)
                yield Outline(int(original_labels[label]), frame_index, slice_index, polygons)


def _trace_mask(mask: Array, top: int, left: int) -> list[list[Array]]:
    components, _ = scipy.ndimage.label(mask)
    polygons = []
    for label, (rows, columns) in enumerate(scipy.ndimage.find_objects(components), 1):
        # With diagonal pixels connected, a hole touches the exterior ring, which is valid.
        # Otherwise that ring would touch itself, which is not.
        contours = skimage.measure.find_contours(
            np.pad(components[rows, columns] == label, 1), 0.5, fully_connected="high"
        )
        offset = (top + rows.start, left + columns.start)
        polygons.append([(_find_corners(contour) + offset)[:, ::-1] for contour in contours])
    return polygons


def _find_corners(contour: Array) -> Array:
    """Convert a contour through the midpoints of pixel edges to the ring of its corners."""
    vertices = ((contour[1:] + contour[:-1]) // 2).astype(int)
    corners = vertices[(np.roll(vertices, 1, 0) != np.roll(vertices, -1, 0)).all(axis=1)]
    return np.vstack([corners, corners[:1]])
