"""The cost of merging regions, learned from the user's corrected objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy

from ...basins.oversegmentation import Oversegmentation
from ...learning.tree_ensemble import TreeEnsemble
from ...regions.aggregation import add_rows
from ...runtime.compilation import Array
from ...runtime.progress import report_progress
from . import boundary_features
from .boundary_examples import BoundaryExamples, LabeledGraph, collect_examples
from .boundary_features import compute_deviation, map_boundary_features, order_by_size
from .face_profiles import EDGE_COLUMN_COUNT
from .region_graph import RegionGraph
from .wall_cost import WallNetwork, load_wall_network

_NETWORK_COLUMN = boundary_features.FEATURE_COUNT  # the log-odds of the built-in wall network
_FEATURES_PER_CHANNEL = 7
_MIN_DEVIATION = 1.0  # normalized grey levels

# `benchmarks/quality_walls.py --only learning` scores these settings.
_TREE_COUNTS = (15, 15, 60)  # of each run; all but the last only steer the next one
_TOTAL_LEARNING_RATE = 8  # over all trees
_MAX_LEARNING_RATE = 0.4
_EXAMPLES_PER_RUN = 12_000
_BOOSTING_SETTINGS = {
    "max_leaf_nodes": 15,
    "max_features": 0.3,
    "max_bins": 63,
    "min_samples_leaf": 40,
    "l2_regularization": 10,
    "early_stopping": False,
    "random_state": 0,
}
# The trees see few images, so their log-odds are averaged with the network's. This is the weight
# of a network that predicts the user's labels perfectly; one that has no skill gets 0.
_MAX_NETWORK_WEIGHT = 0.7
_MAX_LOG_ODDS = 10  # of either sign, for both terms of that average


@dataclass(frozen=True, eq=False)
class LearnedBoundaries:
    """A classifier of boundaries.

    Attributes
    ----------
    trees : TreeEnsemble
        Its output is the probability of a boundary.
    network : WallNetwork
        The built-in one when the trees were fitted. Its log-odds are one of their features.
    network_weight : float
        The network's weight, from 0 to 1, in the average of both log-odds.
    ndim : int
        The number of spatial axes of the images that it was fitted on.
    """

    trees: TreeEnsemble
    network: WallNetwork
    network_weight: float
    ndim: int

    def predict_log_odds(self, features: Array) -> Array:
        """Return the float32 log-odds of a boundary for each row of `compute_features`."""
        probabilities = self.trees.predict_probabilities(features)[:, 0]
        tree_log_odds = scipy.special.logit(probabilities).clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
        differences = _get_network_log_odds(features) - tree_log_odds
        return tree_log_odds + self.network_weight * differences

    def compute_log_odds(self, graph: RegionGraph) -> Array:
        """Return the log-odds of each edge of a graph from `add_channel_sums`."""
        return self.predict_log_odds(compute_features(graph, self.ndim, self.network))


def count_features(channel_count: int) -> int:
    """Return the number of columns that `compute_features` gives."""
    return _NETWORK_COLUMN + 1 + _FEATURES_PER_CHANNEL * channel_count


def add_channel_sums(
    graph: RegionGraph, oversegmentation: Oversegmentation, lut: Array
) -> RegionGraph:
    """Append each channel's moments and boundary contrast to the sums of a boundary graph.

    `lut` maps the basins 1..n to the regions of `graph`.
    """
    statistics = oversegmentation.statistics
    moments = np.hstack([statistics.means, statistics.means**2 + statistics.variances])
    sizes = boundary_features.compute_basin_sizes(oversegmentation)
    basin_sums = np.multiply(moments, sizes[:, np.newaxis], dtype=np.float32, order="C")
    node_sums = add_rows(basin_sums, lut, len(graph.node_sums))
    means = node_sums[:, : statistics.means.shape[1]] / graph.node_sums[:, :1]
    contrasts = np.abs(means[graph.pairs[:, 0]] - means[graph.pairs[:, 1]])
    return RegionGraph(
        graph.pairs,
        np.hstack([graph.edge_sums, contrasts * graph.edge_sums[:, :1]]),
        np.hstack([graph.node_sums, node_sums]),
    )


def compute_features(graph: RegionGraph, ndim: int, network: WallNetwork) -> Array:
    """Return (E, `count_features`) float32 features of a graph from `add_channel_sums`."""
    wall_features = map_boundary_features(
        graph,
        ndim,
        lambda features: np.column_stack([features, network.predict_log_odds(features)]),
    )
    moments = graph.node_sums[:, boundary_features.NODE_COLUMN_COUNT :] / graph.node_sums[:, :1]
    means, mean_squares = np.hsplit(moments, 2)
    deviations = compute_deviation(means, mean_squares) + _MIN_DEVIATION
    smaller, larger = order_by_size(graph, graph.pairs)
    differences = means[smaller] - means[larger]
    return np.hstack(
        [
            wall_features,
            graph.edge_sums[:, EDGE_COLUMN_COUNT:] / graph.edge_sums[:, :1],
            means[smaller],
            means[larger],
            np.abs(differences),
            np.abs(differences) / np.minimum(deviations[smaller], deviations[larger]),
            deviations[larger],
            np.abs(np.log(deviations[smaller] / deviations[larger])),
        ]
    )


def fit_boundaries(labeled_graphs: Sequence[LabeledGraph], ndim: int) -> LearnedBoundaries:
    """Fit gradient-boosted trees to graphs from `add_channel_sums`."""
    from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import
    from threadpoolctl import threadpool_limits

    rng = np.random.default_rng(0)
    network = load_wall_network()
    edge_counts = np.array([len(labeled.graph.pairs) for labeled in labeled_graphs])
    example_counts = _EXAMPLES_PER_RUN * edge_counts // max(edge_counts.sum(), 1) + 1
    parts = []
    learned = None
    for run, tree_count in enumerate(_TREE_COUNTS):
        report_progress("Learning boundaries", run / len(_TREE_COUNTS))
        for labeled_graph, example_count in zip(labeled_graphs, example_counts, strict=True):
            parts += collect_examples(
                labeled_graph,
                partial(compute_features, ndim=ndim, network=network),
                learned.predict_log_odds if learned else _get_network_log_odds,
                example_count,
                rng,
                avoids_mistakes=learned is None,
            )
        _check_both_outcomes(parts)
        examples = BoundaryExamples.concatenate(parts)
        learning_rate = min(_TOTAL_LEARNING_RATE / tree_count, _MAX_LEARNING_RATE)
        boosting = HistGradientBoostingClassifier(
            max_iter=tree_count, learning_rate=learning_rate, **_BOOSTING_SETTINGS
        )
        with threadpool_limits(1):  # so that the trees do not depend on the number of threads
            boosting.fit(*examples)
        network_weight = _MAX_NETWORK_WEIGHT * _compute_network_skill(examples)
        learned = LearnedBoundaries(
            TreeEnsemble.from_boosting(boosting), network, network_weight, ndim
        )
    assert learned is not None
    return learned


def _get_network_log_odds(features: Array) -> Array:
    return features[:, _NETWORK_COLUMN].clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)


def _compute_network_skill(examples: BoundaryExamples) -> float:
    """Return the fraction of the labels' entropy that the network's log-odds explain, or 0."""
    signed_log_odds = np.where(examples.is_boundary, -1, 1) * _get_network_log_odds(
        examples.features
    )
    cross_entropy = np.average(np.logaddexp(0, signed_log_odds), weights=examples.weights)
    prevalence = np.average(examples.is_boundary, weights=examples.weights)
    return max(
        float(1 - cross_entropy / scipy.special.entr([prevalence, 1 - prevalence]).sum()), 0.0
    )


def _check_both_outcomes(parts: Sequence[BoundaryExamples]) -> None:
    if not any(part.is_boundary.any() for part in parts):
        raise ValueError(
            "labels shows no boundary between two objects, so there is none to learn. Label "
            "objects that touch, each with its own value. 0 is ignored, so give the background "
            "a value too."
        )
    if all(part.is_boundary.all() for part in parts):
        raise ValueError(
            "No object in labels covers two regions of the over-segmentation, so there is no "
            "merge to learn. Label whole objects, or lower `level`."
        )
