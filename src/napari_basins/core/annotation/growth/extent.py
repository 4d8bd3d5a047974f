"""How far an object grows where no background seed stops it: to its best sweep cut.

The constants were chosen with the simulated user of benchmarks/seeds.py.
"""

import numpy as np

from ...runtime.compilation import Array
from .geodesics import GeodesicGraph

_MAX_NODE_FRACTION = 0.6  # of the graph; a larger object needs another seed that limits it
_LAST_GAP = 4  # times the largest distance: where a next node would be, after the last one
_CUT_OFFSET = 3.8  # typical conductances; it keeps a tiny closed piece from scoring best
_VOLUME_EXPONENT = 0.78
_BACKGROUND_PENALTY = 0.22  # relative, for each background seed inside the set
_FREE_BARRIER = 1.3  # nats; noise and texture raise the score by less
_BARRIER_WEIGHT = 2.0
_MIN_OBJECT_FRACTION = 0.005  # of the image; a smaller basin may be a fragment of its neighbor
_SOFTMIN_GAIN = 5
_DISTANCE_EXPONENT = 0.35  # a prior that favors near cuts
_EXTENT_FACTOR = 0.8
_EPSILON = 1e-9


def estimate_extent(
    graph: GeodesicGraph,
    order: Array,
    distances: Array,
    background_distances: Array,
    is_alone: bool,
) -> float:
    """Return the geodesic radius at which an object's boundary is most closed for its volume.

    `order` holds the nodes that are nearest to the object's seeds, and `distances` their ascending
    distances. `background_distances` are those of the background seeds among them, ascending.
    `is_alone` says that no other object has seeds.
    """
    seed_count = int(np.searchsorted(distances, 0, "right"))
    max_count = int(_MAX_NODE_FRACTION * len(graph.sizes)) if is_alone else len(order)
    if len(background_distances):
        max_count = max(max_count, int(np.searchsorted(distances, background_distances[0])))
    order = order[: max(max_count, seed_count)]
    prefixes = slice(seed_count - 1, len(order))
    distances = np.append(distances, _LAST_GAP * distances[-1] + 1)

    volumes = np.cumsum(graph.sizes[order])[prefixes]
    balances = np.maximum(volumes * (1 - volumes / graph.sizes.sum()), _EPSILON)
    penalties = 1 + _BACKGROUND_PENALTY * np.searchsorted(background_distances, distances[prefixes])
    cuts = graph.measure_sweep_cuts(order)[prefixes] + _CUT_OFFSET
    scores = np.log(cuts * penalties) - _VOLUME_EXPONENT * np.log(balances)
    scores += _BARRIER_WEIGHT * _measure_barriers(scores, volumes / graph.sizes.sum())
    # The best cut alone would jump from click to click, so all good cuts are averaged.
    gaps = np.diff(distances)[prefixes] + _EPSILON
    midpoints = distances[prefixes] + gaps / 2
    weights = np.exp(_SOFTMIN_GAIN * (scores.min() - scores)) * gaps / midpoints**_DISTANCE_EXPONENT
    return _EXTENT_FACTOR * float(np.exp(np.average(np.log(midpoints), weights=weights)))


def _measure_barriers(scores: Array, volumes: Array) -> Array:
    """Return how clearly each prefix has passed a closed boundary, in nats.

    A lesion's organ is closed too, and larger, so it would score better. But on the way there the
    score rises or, if the organ is a single basin, the volume jumps. `volumes` are fractions of
    the image.
    """
    rises = scores - np.minimum.accumulate(scores)
    jumps = np.diff(np.log(volumes)) * (volumes[:-1] >= _MIN_OBJECT_FRACTION)
    barriers = np.maximum.accumulate(np.maximum(rises, np.r_[0, jumps]))
    return np.maximum(barriers - _FREE_BARRIER, 0)
