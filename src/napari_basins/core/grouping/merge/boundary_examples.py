"""Training examples from the boundaries that an agglomeration meets.

A classifier that is trained only on the first graph never sees the large regions about which it
makes the costly decisions. So examples are gathered in every round, as in GALA (Nunez-Iglesias et
al., 2013), from runs that the previous classifier steers (DAgger; Ross et al., 2011).
"""

from collections.abc import Callable, Iterable
from itertools import takewhile
from typing import NamedTuple, Self

import numpy as np
import scipy

from ...regions.contingency import ContingencyTable
from ...runtime.compilation import Array
from .region_graph import RegionGraph
from .threshold_merging import merge_by_thresholds
from .wall_cost import generate_log_odds_thresholds

_LAST_THRESHOLD = 3  # log-odds; a run continues past the suggested cut, to meet the next mistakes
_MAX_EDGES_PER_ROUND = 30_000
# An edge's importance is this power of the root of the pair's reduced size in labelled pixels. A
# power of 2 would be proportional to the cost of a mistake, but leaves few effective examples.
_IMPORTANCE_EXPONENT = 1.3
_REDUCED_SIZE_RANGE = (30, 10_000)  # pixels; even a speck is a wrong object
_MIN_DIFFICULTY = 0.1  # added to the root of an edge's error, to oversample the hard ones


class BoundaryExamples(NamedTuple):
    """Rows of float32 `features`, whether each is a true boundary, and their weights."""

    features: Array
    is_boundary: Array
    weights: Array

    @classmethod
    def concatenate(cls, parts: Iterable[BoundaryExamples]) -> Self:
        """Return the rows of all `parts`, of which there must be at least one."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class LabeledGraph(NamedTuple):
    """A graph, and one row for each overlap of one of its regions with a labelled object."""

    graph: RegionGraph
    regions: Array
    objects: Array
    overlap_sizes: Array  # pixels

    @classmethod
    def from_labels(cls, graph: RegionGraph, lut: Array, basins: Array, labels: Array) -> Self:
        """`lut` maps the basins 1..n to the regions of `graph`. Label 0 is ignored."""
        table = ContingencyTable(basins, labels)
        is_used = table.is_foreground
        overlaps = table.rows[is_used] - 1, table.columns[is_used], table.intersections[is_used]
        return cls(graph, *overlaps).contract(lut, graph)

    def contract(self, lut: Array, graph: RegionGraph) -> Self:
        """Return the overlaps of `graph`, in which region i is part of region ``lut[i]``."""
        keys = lut[self.regions].astype(np.int64) << 32 | self.objects
        keys, rows = np.unique(keys, return_inverse=True)
        return type(self)(graph, *np.divmod(keys, 1 << 32), np.bincount(rows, self.overlap_sizes))

    def find_main_objects(self) -> tuple[Array, Array]:
        """Return the object that overlaps each region most, and the size of that overlap."""
        sizes = np.zeros(len(self.graph.node_sums))
        np.maximum.at(sizes, self.regions, self.overlap_sizes)
        is_main = self.overlap_sizes == sizes[self.regions]
        objects = np.zeros(len(sizes), np.intp)
        objects[self.regions[is_main]] = self.objects[is_main]
        return objects, sizes


def collect_examples(
    labeled_graph: LabeledGraph,
    compute_features: Callable[[RegionGraph], Array],
    predict_log_odds: Callable[[Array], Array],
    count: int,
    rng: np.random.Generator,
    *,
    avoids_mistakes: bool = False,
) -> list[BoundaryExamples]:
    """Agglomerate by `predict_log_odds`, and draw `count` edges by their importance.

    With `avoids_mistakes`, the labels decide which edges may merge, and the log-odds only their
    order. The list has one item, or none if no edge has labels on both sides.
    """
    candidates = []
    difficulties = []

    def compute_costs(graph: RegionGraph) -> Array:
        features = compute_features(graph)
        log_odds = predict_log_odds(features)
        objects, sizes = labeled_graph.find_main_objects()
        first, second = graph.pairs.T
        is_boundary = objects[first] != objects[second]
        is_labeled = (sizes[first] > 0) & (sizes[second] > 0)
        edges = np.flatnonzero(is_labeled)
        stride = len(edges) // _MAX_EDGES_PER_ROUND + 1
        edges = edges[::stride]
        reduced_sizes = 1 / (1 / sizes[first[edges]] + 1 / sizes[second[edges]])
        importances = reduced_sizes.clip(*_REDUCED_SIZE_RANGE) ** (_IMPORTANCE_EXPONENT / 2)
        candidates.append(
            BoundaryExamples(features[edges], is_boundary[edges], stride * importances)
        )
        errors = np.abs(is_boundary[edges] - scipy.special.expit(log_odds[edges]))
        difficulties.append(np.sqrt(errors) + _MIN_DIFFICULTY)
        if avoids_mistakes:
            log_odds[is_labeled] = np.where(is_boundary, np.inf, log_odds.clip(max=0))[is_labeled]
        return log_odds

    thresholds = takewhile(lambda value: value <= _LAST_THRESHOLD, generate_log_odds_thresholds())
    for merge_round in merge_by_thresholds(labeled_graph.graph, compute_costs, thresholds):
        labeled_graph = labeled_graph.contract(merge_round.lut, merge_round.graph)
    if not sum(map(len, difficulties)):
        return []
    features, is_boundary, importances = BoundaryExamples.concatenate(candidates)
    difficulty = np.concatenate(difficulties)
    probabilities = importances * difficulty
    rows = rng.choice(len(features), count, p=probabilities / probabilities.sum())
    weights = 1 / difficulty[rows]
    return [BoundaryExamples(features[rows], is_boundary[rows], weights / weights.mean())]
