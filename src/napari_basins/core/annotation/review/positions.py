"""The two pixels that stand for a boundary in question."""

import numpy as np

from ...basins.oversegmentation import Oversegmentation
from ...regions.labels import apply_lut
from ...runtime.compilation import Array
from ..boxes import Box, Point, get_box_origin
from .rating import get_gap_radii

CHANGED, UNCHANGED = 1, 2


def locate_boundary(pieces: Oversegmentation, sides: Array, labels: Array) -> tuple[Point, Point]:
    """Return a labelled pixel of each side, near the middle of their common boundary.

    Of sides that do not touch, even across a gap, return the pixel nearest to each one's centroid.

    Parameters
    ----------
    sides : (n + 1,) uint8 array
        `CHANGED`, `UNCHANGED` or 0 for each of the pieces 0..n.
    labels : (Z, Y, X) int32 array
        Each side has a pixel that is not 0.
    """
    max_distance = 2 * int(get_gap_radii(pieces).max()) + 1
    box = _get_side_box(pieces, sides == CHANGED, max_distance)
    pixel_sides = apply_lut(sides, pieces.basins[box].copy()) * (labels[box] > 0)
    for distance in range(1, max_distance + 1):
        if len(contacts := _find_contacts(pixel_sides, distance)):
            points = _find_central_row(contacts).reshape(2, 3) + get_box_origin(box)
            return tuple(points[0].tolist()), tuple(points[1].tolist())
    return (
        _find_central_pixel(pieces, sides == CHANGED, labels),
        _find_central_pixel(pieces, sides == UNCHANGED, labels),
    )


def _get_side_box(pieces: Oversegmentation, is_selected: Array, margin: int) -> Box:
    box = pieces.geometry.get_bounding_box(np.flatnonzero(is_selected))
    return tuple(slice(max(axis.start - margin, 0), axis.stop + margin) for axis in box)


def _find_contacts(pixel_sides: Array, distance: int) -> Array:
    """Return (m, 6) coordinates: a changed pixel, and an unchanged one `distance` along an axis."""
    contacts = []
    for axis, step in enumerate(distance * np.eye(3, dtype=np.intp)):
        lower = pixel_sides[*[slice(None)] * axis, :-distance]
        upper = pixel_sides[*[slice(None)] * axis, distance:]
        indices = np.flatnonzero(lower * upper == CHANGED * UNCHANGED)
        points = np.column_stack(np.unravel_index(indices, lower.shape))
        is_lower_changed = lower[*points.T, np.newaxis] == CHANGED
        contacts.append(
            np.hstack([points + step * ~is_lower_changed, points + step * is_lower_changed])
        )
    return np.concatenate(contacts)


def _find_central_pixel(pieces: Oversegmentation, is_selected: Array, labels: Array) -> Point:
    box = _get_side_box(pieces, is_selected, 0)
    points = np.argwhere(is_selected[pieces.basins[box]] & (labels[box] > 0))
    return tuple((_find_central_row(points) + get_box_origin(box)).tolist())


def _find_central_row(points: Array) -> Array:
    return points[((points - points.mean(axis=0)) ** 2).sum(axis=1).argmin()]
