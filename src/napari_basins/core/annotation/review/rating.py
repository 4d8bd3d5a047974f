"""The log-odds of the boundaries inside and between the objects of a label image."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from ...basins.growth import read_component_labels
from ...basins.oversegmentation import Oversegmentation
from ...filters.separable import dilate, erode
from ...grouping.merge.region_graph import RegionGraph
from ...grouping.merge.threshold_merging import MergeHistory
from ...grouping.merge.wall_cost import generate_log_odds_thresholds
from ...grouping.spec import RatedBoundaries
from ...pipeline.result import Result
from ...regions.connectivity import label_components
from ...runtime.compilation import Array

# Multiples of the suggested count, at which the cuts vote on whether a boundary is a true one.
_VOTING_COUNT_FACTORS = np.geomspace(0.5, 2, 9)
_MAX_GAP_WIDTH = 2  # in the unit of `pixel_lengths`
_MIN_VOTE_FRACTION = 0.002  # bounds the log-odds of a unanimous vote


class RatedPieces(NamedTuple):
    """The basins cut along the outlines of the labels, and the boundaries between those pieces."""

    pieces: Oversegmentation
    piece_labels: Array  # (n,) int32: the label of each of the pieces 1..n
    boundaries: RatedBoundaries


def get_gap_radii(oversegmentation: Oversegmentation) -> Array:
    """Return half the width, in pixels along Z, Y and X, of the widest gap that is bridged."""
    radii = np.round(_MAX_GAP_WIDTH / 2 / oversegmentation.pixel_lengths).clip(1)
    return radii * (np.array(oversegmentation.basins.shape) > 1)


def bridge_gaps(labels: Array, oversegmentation: Oversegmentation) -> Array:
    """Return (Z, Y, X) int32 `labels` in which narrow gaps of 0 have the label of a side.

    Many tools separate objects by such lines. Without them the objects are adjacent.
    """
    if labels.all():
        return labels
    values = labels[np.newaxis].astype(np.float32)
    radii = get_gap_radii(oversegmentation)
    dilated = dilate(values, radii)
    is_gap = (labels == 0) & (erode(dilated, radii)[0] > 0)
    return np.where(is_gap, dilated[0].astype(np.int32), labels)


def rate_pieces(result: Result, labels: Array) -> RatedPieces:
    """Rate the boundaries of (Z, Y, X) int32 `labels` by the method that gave `result`."""
    basins = result.oversegmentation.basins
    pieces = replace(result.oversegmentation, basins=label_components(basins, labels))
    piece_labels = read_component_labels(pieces.basins, labels)[1:]
    boundaries = None
    if rate_boundaries := result.recipe.method_spec.rate_boundaries:
        settings = result.recipe.get_settings("group")
        del settings["method"]
        if result.fitted.learned is not None:
            settings["learned"] = result.fitted.learned
        boundaries = rate_boundaries(pieces, piece_labels, result.fitted.grouping, **settings)
    if boundaries is None:
        boundaries = _rate_by_votes(result, pieces, piece_labels)
    return RatedPieces(pieces, piece_labels, boundaries)


def _rate_by_votes(
    result: Result, pieces: Oversegmentation, piece_labels: Array
) -> RatedBoundaries:
    """Take the fraction of the nearby cuts that contain a boundary as its probability."""
    adjacency = pieces.adjacency
    pairs = adjacency.pairs - 1
    piece_basins = read_component_labels(pieces.basins, result.oversegmentation.basins)
    basin_pairs = piece_basins[adjacency.pairs]
    votes = np.zeros(len(pairs), np.float32)
    for factor in _VOTING_COUNT_FACTORS:
        lut = result.grouping.lut(result.grouping.clamp(round(factor * result.suggested)))
        votes += lut[basin_pairs[:, 0]] != lut[basin_pairs[:, 1]]
    areas = adjacency.areas
    edge_sums = np.column_stack([areas, areas * votes / len(_VOTING_COUNT_FACTORS)])
    node_sums = pieces.geometry.sizes[1:, np.newaxis].astype(np.float32)

    def compute_log_odds(graph: RegionGraph) -> Array:
        fractions = graph.edge_sums[:, 1] / graph.edge_sums[:, 0]
        return scipy.special.logit(fractions.clip(_MIN_VOTE_FRACTION, 1 - _MIN_VOTE_FRACTION))

    history = MergeHistory(len(piece_labels))
    graph = history.merge_regions(
        RegionGraph(pairs, edge_sums, node_sums),
        compute_log_odds,
        generate_log_odds_thresholds(),
        piece_labels,
    )
    return history.summarize(graph, compute_log_odds)
