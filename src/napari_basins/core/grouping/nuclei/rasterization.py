"""From outlines to pixels, and to the overlaps between outlines."""

import math

import numpy as np
import scipy

from ...runtime.compilation import Array, inline_kernel, kernel
from ...runtime.parallel import map_rows
from .outlines import Outlines
from .rays import RaySet

_MAX_BULGE = 1.05  # how far an outline extends between its rays, relative to those
_EPSILON = 1e-6  # pixels; it gives a direction to a vector of length 0

# The centers, inverse frames and extents of outlines, and the interpolation table of their rays.
type Shapes = tuple[Array, Array, Array, Array, Array]


def pack_shapes(outlines: Outlines, rays: RaySet) -> Shapes:
    """Return the arrays that `compute_gauge` reads."""
    inverses = np.linalg.inv(outlines.frames.astype(np.float64))
    return outlines.centers, inverses, outlines.extents, *rays.table


def compute_boxes(
    outlines: Outlines, rays: RaySet, spacing: Array, shape: tuple[int, ...]
) -> Array:
    """Return the (n, 2, 3) start and stop, in pixels, of a box around each outline."""
    vectors = _MAX_BULGE * outlines.compute_vectors(rays)
    starts = np.ceil((outlines.centers + vectors.min(axis=2)) / spacing)
    stops = np.floor((outlines.centers + vectors.max(axis=2)) / spacing) + 1
    return np.stack([starts, stops], axis=1).clip(0, shape).astype(np.int64)


def rasterize_outlines(
    outlines: Outlines, ranks: Array, rays: RaySet, spacing: Array, shape: tuple[int, ...]
) -> Array:
    """Return (Z, Y, X) int32 labels 1..n.

    A shared pixel goes to the outline of the lowest rank, and among those to the one that it lies
    deepest in. `ranks` must not decrease.
    """
    labels = np.zeros(shape, np.int32)
    shapes = pack_shapes(outlines, rays)
    boxes = compute_boxes(outlines, rays, spacing, shape)
    map_rows(
        lambda start, stop: _paint_rows(shapes, ranks, boxes, spacing, start, stop, labels), shape
    )
    return labels


def find_overlaps(outlines: Outlines, rays: RaySet) -> tuple[Array, Array, Array]:
    """Return the (m, 2) pairs of outlines that overlap on the line between their centers.

    Also returns the (m,) distances of the centers, and the (m, 2) radii along that line.
    """
    reaches = np.linalg.norm(outlines.compute_vectors(rays), axis=1).max(axis=1, initial=0)
    # Outlines of a similar size are searched together, so that one large outline costs little.
    size_classes = np.ceil(np.log2(reaches))
    groups = [np.flatnonzero(size_classes == value) for value in np.unique(size_classes)]
    trees = [scipy.spatial.KDTree(outlines.centers[group]) for group in groups]
    pair_lists = [np.empty((0, 2), np.int64)]
    for first, (group, tree) in enumerate(zip(groups, trees, strict=True)):
        reach = reaches[group].max()
        pair_lists.append(group[tree.query_pairs(2 * reach, output_type="ndarray")])
        for other_group, other_tree in zip(groups[:first], trees, strict=False):
            limit = reach + reaches[other_group].max()
            near = tree.sparse_distance_matrix(other_tree, limit, output_type="ndarray")
            pair_lists.append(np.column_stack([group[near["i"]], other_group[near["j"]]]))
    pairs = np.concatenate(pair_lists)
    distances, radii = np.empty(len(pairs)), np.empty(pairs.shape)
    _measure_pairs(pack_shapes(outlines, rays), pairs, distances, radii)
    is_overlap = radii.sum(axis=1) > distances
    return pairs[is_overlap], distances[is_overlap], radii[is_overlap]


@inline_kernel
def compute_gauge(shapes: Shapes, index: int, point: tuple[float, float, float]) -> float:
    """Return a point's distance from an outline's center, over the radius in that direction."""
    centers, inverses, extents, table_rays, table_weights = shapes
    z = point[0] - centers[index, 0]
    y = point[1] - centers[index, 1]
    x = point[2] - centers[index, 2]
    w = inverses[index, 0, 0] * z + inverses[index, 0, 1] * y + inverses[index, 0, 2] * x
    v = inverses[index, 1, 0] * z + inverses[index, 1, 1] * y + inverses[index, 1, 2] * x
    u = inverses[index, 2, 0] * z + inverses[index, 2, 1] * y + inverses[index, 2, 2] * x
    length = math.sqrt(w * w + v * v + u * u)
    scale = 0.5 / (length + _EPSILON)
    plane = np.uint32((w * scale + 0.5) * (table_rays.shape[0] - 1) + 0.5)
    row = np.uint32((v * scale + 0.5) * (table_rays.shape[1] - 1) + 0.5)
    column = np.uint32((u * scale + 0.5) * (table_rays.shape[2] - 1) + 0.5)
    extent = 0.0
    for tap in range(3):
        ray = table_rays[plane, row, column, tap]
        extent += table_weights[plane, row, column, tap] * extents[index, ray]
    return length / extent


@kernel
def _paint_rows(
    shapes: Shapes, ranks: Array, boxes: Array, spacing: Array, start: int, stop: int, labels: Array
) -> None:
    """Scan each outline's box. Only pixels near the outline or in another need their gauge."""
    centers, inverses, extents, _, _ = shapes
    height = labels.shape[1]
    for index in range(len(boxes)):
        box, inverse = boxes[index], inverses[index]
        if box[0, 0] * height + box[0, 1] >= stop or (box[1, 0] - 1) * height + box[1, 1] <= start:
            continue
        inner = outer = extents[index, 0]
        for extent in extents[index]:
            inner = min(inner, extent)
            outer = max(outer, extent)
        for z in range(max(box[0, 0], start // height), min(box[1, 0], stop // height + 1)):
            for y in range(max(box[0, 1], start - z * height), min(box[1, 1], stop - z * height)):
                # In the ellipsoid's frame, a row's squared length is a quadratic in x.
                constant = linear = quadratic = 0.0
                for axis in range(3):
                    value = inverse[axis, 0] * (z * spacing[0] - centers[index, 0])
                    value += inverse[axis, 1] * (y * spacing[1] - centers[index, 1])
                    value -= inverse[axis, 2] * centers[index, 2]
                    slope = inverse[axis, 2] * spacing[2]
                    constant += value * value
                    linear += 2 * value * slope
                    quadratic += slope * slope
                for x in range(box[0, 2], box[1, 2]):
                    square = constant + x * (linear + x * quadratic)
                    if square >= outer * outer:
                        continue
                    owner = labels[z, y, x] - 1
                    if owner < 0 and square < inner * inner:
                        labels[z, y, x] = index + 1
                    elif owner < 0 or ranks[owner] == ranks[index]:
                        point = z * spacing[0], y * spacing[1], x * spacing[2]
                        gauge = compute_gauge(shapes, index, point)
                        if gauge < 1 and (owner < 0 or gauge < compute_gauge(shapes, owner, point)):
                            labels[z, y, x] = index + 1


@kernel
def _measure_pairs(shapes: Shapes, pairs: Array, distances: Array, radii: Array) -> None:
    centers = shapes[0]
    for pair in range(len(pairs)):
        first, second = pairs[pair, 0], pairs[pair, 1]
        z = centers[second, 0] - centers[first, 0]
        y = centers[second, 1] - centers[first, 1]
        x = centers[second, 2] - centers[first, 2] + _EPSILON
        distances[pair] = math.sqrt(z * z + y * y + x * x)
        for side in range(2):
            index, sign = pairs[pair, side], 1 - 2 * side
            center = centers[index]
            point = center[0] + sign * z, center[1] + sign * y, center[2] + sign * x
            radii[pair, side] = distances[pair] / compute_gauge(shapes, index, point)
