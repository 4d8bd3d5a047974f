"""Maximum bipartite matching of two sets of pixels within a distance.

SciPy needs a list of all edges, of which a large image has hundreds per pixel. This is push-relabel
with global relabeling (Cherkassky et al., 1998), on edges that are looked up row by row.
"""

from typing import NamedTuple, Self

import numpy as np

from ..graph.union_find import find_root
from ..runtime.compilation import Array, inline_kernel, kernel
from ..runtime.progress import check_cancelled

_UNREACHABLE = 1 << 30
_GREEDY_RADIUS_FRACTIONS = (0, 1 / 4, 1)  # near pairs are found quickly, and few are undone
_TARGETS_PER_PUSH = 4  # a global relabeling follows one extra push for so many targets


class _PointSet(NamedTuple):
    points: Array  # (n, 3), in raster order
    prefix_counts: Array  # (Z, Y, X + 1): the points before each pixel and each row's end
    partners: Array  # (n,): the matched point of the other set, or -1

    @classmethod
    def from_points(cls, points: Array, shape: Array) -> Self:
        prefix_counts = np.zeros((*shape[:2], shape[2] + 1), np.int32)
        prefix_counts[points[:, 0], points[:, 1], points[:, 2] + 1] = 1
        np.cumsum(prefix_counts, out=prefix_counts.ravel())
        return cls(points, prefix_counts, np.full(len(points), -1, np.int32))


def match_points(points: Array, others: Array, max_distance: float) -> Array:
    """Return the mask of the matched `points`. Both sets are (n, ndim) integers in raster order."""
    if not (len(points) and len(others)):
        return np.zeros(len(points), bool)
    padded = [np.pad(array, [(0, 0), (3 - array.shape[1], 0)]) for array in (points, others)]
    shape = np.max([array.max(axis=0) for array in padded], axis=0) + 1
    point_sets = [_PointSet.from_points(array, shape) for array in padded]
    sources, targets = sorted(point_sets, key=lambda point_set: len(point_set.points))
    _maximize_matching(sources, targets, max_distance)
    return point_sets[0].partners >= 0


def _maximize_matching(sources: _PointSet, targets: _PointSet, max_distance: float) -> None:
    def find_unmatched() -> Array:
        return np.flatnonzero(sources.partners < 0)

    for fraction in _GREEDY_RADIUS_FRACTIONS:
        ball_rows = _get_ball_rows(fraction * max_distance, len(targets.prefix_counts))
        distances = np.where(targets.partners < 0, 0, _UNREACHABLE).astype(np.int32)
        _push_sources(sources, targets, ball_rows, find_unmatched(), distances, False)
    queue = np.empty(len(distances), np.int32)
    while len(unmatched := find_unmatched()):
        check_cancelled()
        skip_offsets = np.zeros(len(sources.points) + 1, np.int32)
        _relabel_globally(sources, targets, ball_rows, skip_offsets, queue, distances)
        if not _push_sources(sources, targets, ball_rows, unmatched, distances, True):
            break


def _get_ball_rows(radius: float, depth: int) -> Array:
    """Return the (dz, dy, half width) of each row of a ball, from the center outward."""
    z_radius = min(int(radius), depth - 1)
    y_radius = int(radius)
    dz, dy = np.mgrid[-z_radius : z_radius + 1, -y_radius : y_radius + 1].reshape(2, -1)
    squared_widths = radius**2 - dz**2 - dy**2
    order = np.argsort(-squared_widths, kind="stable")[: np.count_nonzero(squared_widths >= 0)]
    return np.c_[dz[order], dy[order], np.sqrt(squared_widths[order]).astype(int)]


@inline_kernel
def _find_row_range(prefix_counts: Array, point: Array, ball_row: Array) -> tuple[int, int]:
    """Return the index range of a set's points in one row of the ball around `point`."""
    z = point[0] + ball_row[0]
    y = point[1] + ball_row[1]
    if not (0 <= z < prefix_counts.shape[0] and 0 <= y < prefix_counts.shape[1]):
        return 0, 0
    start = max(point[2] - ball_row[2], 0)
    stop = min(point[2] + ball_row[2] + 1, prefix_counts.shape[2] - 1)
    return prefix_counts[z, y, start], prefix_counts[z, y, stop]


@kernel
def _relabel_globally(
    sources: _PointSet,
    targets: _PointSet,
    ball_rows: Array,
    skip_offsets: Array,
    queue: Array,
    distances: Array,
) -> None:
    """Compute each target's alternating distance to an unmatched one, by breadth-first search.

    `skip_offsets` is a union-find in which `find_root` gives the next unvisited source.
    """
    head = tail = 0
    for target in range(len(distances)):
        distances[target] = _UNREACHABLE
        if targets.partners[target] < 0:
            distances[target] = 0
            queue[tail] = target
            tail += 1
    while head < tail:
        target = queue[head]
        head += 1
        point = targets.points[target]
        for row in range(len(ball_rows)):
            start, stop = _find_row_range(sources.prefix_counts, point, ball_rows[row])
            source = find_root(skip_offsets, np.int64(start))
            while source < stop:
                skip_offsets[source] = 1
                partner = sources.partners[source]
                if partner >= 0:
                    distances[partner] = distances[target] + 1
                    queue[tail] = partner
                    tail += 1
                source = find_root(skip_offsets, source)


@kernel
def _push_sources(
    sources: _PointSet,
    targets: _PointSet,
    ball_rows: Array,
    queue: Array,
    distances: Array,
    can_displace: bool,
) -> bool:
    """Match each source of a circular `queue` to its nearest target, and enqueue the displaced one.

    Returns whether sources remain in the queue when a global relabeling is due.
    """
    head = 0
    tail = len(queue)
    while head < min(tail, len(queue) + len(distances) // _TARGETS_PER_PUSH):
        source = queue[head % len(queue)]
        head += 1
        target, second_distance = _find_nearest_target(
            targets.prefix_counts, sources.points[source], ball_rows, distances
        )
        if target >= 0:
            displaced = targets.partners[target]
            targets.partners[target] = source
            sources.partners[source] = target
            distances[target] = second_distance + 1 if can_displace else _UNREACHABLE
            if displaced >= 0:
                sources.partners[displaced] = -1
                queue[tail % len(queue)] = displaced
                tail += 1
    return head < tail


@inline_kernel
def _find_nearest_target(
    prefix_counts: Array, point: Array, ball_rows: Array, distances: Array
) -> tuple[int, int]:
    """Return the target in the ball with the lowest distance, and a lower bound of the second."""
    best_target = -1
    best_distance = second_distance = _UNREACHABLE
    for row in range(len(ball_rows)):
        start, stop = _find_row_range(prefix_counts, point, ball_rows[row])
        for target in range(start, stop):
            distance = distances[target]
            if distance == 0:
                return target, 0
            second_distance = min(second_distance, max(distance, best_distance))
            if distance < best_distance:
                best_target = target
                best_distance = distance
    return best_target, second_distance
