"""The cost of merging cells that walls keep apart, in two stages.

First a cheap rule merges basins across flat boundaries into fragments. Then a small neural
network gives the log-odds that the boundary between two regions is a wall. The odds are
calibrated, so merging is suggested to stop where they are even.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import chain, count

import numpy as np

from ...basins.oversegmentation import Oversegmentation
from ...runtime.compilation import Array, kernel
from .boundary_features import (
    SMALLER_LOG_WIDTH,
    build_boundary_graph,
    compute_basin_sizes,
    map_boundary_features,
)
from .local_contrast import LocalContrast
from .region_graph import RegionGraph
from .threshold_merging import MergeHistory

MAX_LOG_ODDS = 24.0  # of either sign
NETWORK_FILE_NAME = "wall_network.json"  # written by benchmarks/fit_walls.py

# Between each two, one round merges the boundaries with lower log-odds. The steps are finest below
# 0, where the order of the merges decides the suggested cut.
_LOG_ODDS_THRESHOLDS = (
    -9, -6, -5, -4, -3.5, -3, -2.5, -2, -1.6, -1.3, -1, -0.8, -0.6, -0.4, -0.2, -0.1, 0,
    0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20,
)  # fmt: skip

# A mistake on a speck costs almost nothing, so the fit hardly constrains its log-odds. A prior
# lowers them for each factor of e by which a region is narrower than a cell can be.
_MIN_CELL_WIDTH = 5  # pixels
_SPECK_PENALTY = 10  # log-odds

# A boundary is flat if it rises less than these heights, in local contrasts, above the mean of the
# local level and its two regions. `fit_walls.py --only fragments` reports the error that this adds.
_FLAT_THRESHOLDS = (-1, 0.3, 0.4, 0.45, 0.48, 0.5)
# Nor may it rise more than this above the minima of the basins on both sides, in local noises.
_MAX_FLAT_SIGNAL_TO_NOISE = 5
_FLAT_SIZE_PENALTY = 0.02  # local contrasts for each pixel of the smaller region's width
_FLAT_HEIGHT_OFFSET = -10  # puts the merges of the first stage below those of the second


@dataclass(frozen=True, eq=False)
class WallNetwork:
    """A perceptron with one hidden layer of rectified units, in float32."""

    hidden_weights: Array  # (FEATURE_COUNT, units)
    hidden_biases: Array  # (units,)
    output_weights: Array  # (units,)
    output_bias: Array  # (1,)

    def predict_log_odds(self, features: Array) -> Array:
        """Return the log-odds of a wall for each row of the (E, FEATURE_COUNT) `features`."""
        activations = self.hidden_weights.T @ features.T
        activations += self.hidden_biases[:, np.newaxis]
        log_odds = self.output_weights @ np.maximum(activations, 0, out=activations)
        log_widths = features[:, SMALLER_LOG_WIDTH]
        log_odds -= _SPECK_PENALTY * np.maximum(math.log(_MIN_CELL_WIDTH) - log_widths, 0)
        return (log_odds + self.output_bias).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)


@cache
def load_wall_network() -> WallNetwork:
    """Return the network that the walls presets use."""
    table = json.loads(files(__package__).joinpath(NETWORK_FILE_NAME).read_text("utf-8"))
    return WallNetwork(
        **{name: np.array(values, np.float32, ndmin=1) for name, values in table.items()}
    )


def generate_log_odds_thresholds() -> Iterator[float]:
    """Return the endless thresholds of the second stage."""
    return chain(_LOG_ODDS_THRESHOLDS, count(MAX_LOG_ODDS))


def compute_log_odds(graph: RegionGraph, ndim: int) -> Array:
    """Return the (E,) log-odds that each edge of a boundary graph is a wall."""
    return map_boundary_features(graph, ndim, load_wall_network().predict_log_odds)


def build_fragment_graph(
    oversegmentation: Oversegmentation,
    contrast: LocalContrast,
    history: MergeHistory,
    basin_groups: Array | None = None,
) -> RegionGraph:
    """Merge across flat boundaries, record that in the new `history`, and describe the rest.

    `basin_groups` is that of `MergeHistory.merge_regions`.
    """
    statistics = oversegmentation.relief_statistics
    adjacency = oversegmentation.adjacency
    ndim = len(oversegmentation.image.active_axes)
    floors = (statistics.means[:, 0] + contrast.levels) / 2
    sizes = compute_basin_sizes(oversegmentation)
    noise_units = _MAX_FLAT_SIGNAL_TO_NOISE / _FLAT_THRESHOLDS[-1] * contrast.noises
    node_means = [1, floors, contrast.contrasts, statistics.minima[:, 0], noise_units]
    node_sums = np.column_stack([(sizes * means).astype(np.float32) for means in node_means])

    def compute_costs(graph: RegionGraph) -> Array:
        nodes = graph.node_sums / graph.node_sums[:, :1]
        nodes[:, 0] = graph.node_sums[:, 0] ** (1 / ndim) * oversegmentation.relief_scale
        costs = np.empty(len(graph.pairs), np.float32)
        _compute_flat_costs(graph.pairs, graph.edge_sums, nodes, costs)
        return costs

    graph = history.merge_regions(
        RegionGraph(adjacency.pairs - 1, adjacency.sums, node_sums),
        compute_costs,
        [threshold + _FLAT_HEIGHT_OFFSET for threshold in _FLAT_THRESHOLDS],
        basin_groups,
    )
    return build_boundary_graph(
        oversegmentation, contrast, history.lut, graph.pairs, graph.edge_sums[:, 0]
    )


@kernel
def _compute_flat_costs(pairs: Array, edge_sums: Array, nodes: Array, costs: Array) -> None:
    """`nodes` holds each region's width, floor, contrast, minimum and unit of noise."""
    for edge in range(len(pairs)):
        first = nodes[np.uint32(pairs[edge, 0])]
        second = nodes[np.uint32(pairs[edge, 1])]
        height = edge_sums[edge, 1] / edge_sums[edge, 0]
        cost = (2 * height - first[1] - second[1]) / (first[2] + second[2])
        cost += _FLAT_SIZE_PENALTY * min(first[0], second[0])
        noise_cost = 2 * (height - max(first[3], second[3])) / (first[4] + second[4])
        costs[edge] = max(cost, noise_cost) + _FLAT_HEIGHT_OFFSET
