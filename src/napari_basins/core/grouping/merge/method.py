"""Agglomeration of adjacent basins: a nested hierarchy of connected regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from ...basins.oversegmentation import Oversegmentation
from ...image.multichannel import MultichannelImage
from ...image.validation import Spacing
from ...learning.examples import TrainingExample
from ...runtime.blas import limit_blas_threads
from ...runtime.compilation import Array
from ..base import SUGGESTED_HEIGHT, Hierarchy
from ..spec import MethodSpec, RatedBoundaries, Settings
from . import appearance_cost, wall_cost
from .boundary_examples import LabeledGraph
from .boundary_features import build_boundary_graph
from .learned_cost import LearnedBoundaries, add_channel_sums, fit_boundaries
from .local_contrast import LocalContrast, estimate_local_contrast
from .region_graph import RegionGraph
from .threshold_merging import CostFunction, MergeHistory
from .training_tiles import select_tiles

CUES = ("appearance", "walls")

_CHUNK_MARGIN = 128  # pixels in 2D, and half as many in 3D: the widest cell that chunks keep whole
_LOG_ODDS_PER_LOG_HEIGHT = 10  # so that a height of 1.1 means about the same under both cues


@dataclass(frozen=True)
class MergeParameters:
    """The whole-image statistics of agglomeration. The one that a cost does not use is None.

    Attributes
    ----------
    stop_cost : float or None
        The appearance cost at which merging is suggested to stop.
    reference_contrast : float or None
        Of the relief, for walls and learned boundaries; see `LocalContrast`.
    """

    stop_cost: float | None = None
    reference_contrast: float | None = None


def merge(
    image: ArrayLike,
    basins: ArrayLike,
    *,
    channel_axis: int | None = None,
    spacing: Spacing = None,
    mask: ArrayLike | None = None,
    rgb: bool | None = None,
) -> Hierarchy:
    """Group basins into objects by merging neighbors, across the weakest boundary first.

    A boundary is strong where the gradient is high, and color and texture differ across it.

    Parameters
    ----------
    image : ([Z,] Y, X) array, with channels on any one further axis
    basins : ([Z,] Y, X) integer array
        Any numbering; 0 is left out.
    channel_axis, spacing, mask, rgb
        As in `segment`.

    Returns
    -------
    Grouping
        Nested cuts, from one region for each piece of the mask up to one for each basin.

    Examples
    --------
    >>> image, basins = np.repeat([[1, 1, 1, 9, 9, 1]], 8, 1), np.repeat([[1, 2, 3, 4, 5, 6]], 8, 1)
    >>> merge(image, basins).labels(3)[0, ::8]
    array([1, 1, 1, 2, 2, 3], dtype=int32)
    """
    multichannel = MultichannelImage.from_array(image, channel_axis, spacing, mask, rgb)
    return merge_basins(Oversegmentation.from_raw_image(multichannel, basins))[0]


def merge_basins(
    oversegmentation: Oversegmentation,
    fitted: MergeParameters | None = None,
    cue: str = "appearance",
    learned: LearnedBoundaries | None = None,
) -> tuple[Hierarchy, MergeParameters]:
    """Build the hierarchy of `merge`, with the suggested cut at `SUGGESTED_HEIGHT`."""
    fitted = fitted or MergeParameters()
    if _has_log_odds(cue, learned):
        contrast = estimate_local_contrast(oversegmentation, fitted.reference_contrast)
        history, _, _ = _merge_by_log_odds(oversegmentation, contrast, cue, learned)
        pairs = history.pairs
        heights = np.exp(history.heights / _LOG_ODDS_PER_LOG_HEIGHT)
        fitted = MergeParameters(reference_contrast=contrast.reference)
    else:
        pairs, costs = appearance_cost.merge_by_appearance(oversegmentation)
        stop_cost = fitted.stop_cost or appearance_cost.fit_stop_cost(oversegmentation)
        heights = costs / stop_cost
        fitted = MergeParameters(stop_cost=stop_cost)
    sizes = oversegmentation.relief_statistics.sizes
    hierarchy = Hierarchy.from_merges(oversegmentation.shaped_basins, sizes, pairs, heights)
    hierarchy.suggested = int(np.count_nonzero(hierarchy.heights[1:] > SUGGESTED_HEIGHT))
    return hierarchy, fitted


def split_in_two(oversegmentation: Oversegmentation, cue: str) -> Array:
    """Return the side, 0 or 1, of each of the connected basins 1..n at their strongest boundary."""
    return merge_basins(oversegmentation, cue=cue)[0].lut(2)[1:] - 1


def learn_boundaries(examples: Sequence[TrainingExample], settings: Settings) -> LearnedBoundaries:
    """Learn which boundaries separate the user's objects."""
    labeled_graphs = []
    for oversegmentation, labels in chain.from_iterable(map(select_tiles, examples)):
        contrast = estimate_local_contrast(oversegmentation)
        history, graph = _build_graph(oversegmentation, contrast, settings["cue"])
        graph = add_channel_sums(graph, oversegmentation, history.lut)
        labeled_graphs.append(
            LabeledGraph.from_labels(graph, history.lut, oversegmentation.basins, labels)
        )
    with limit_blas_threads():
        return fit_boundaries(labeled_graphs, len(examples[0].oversegmentation.image.active_axes))


def rate_boundaries(
    oversegmentation: Oversegmentation,
    basin_groups: Array,
    fitted: MergeParameters | None,
    cue: str,
    learned: LearnedBoundaries | None = None,
) -> RatedBoundaries | None:
    """Merge the basins within each group; see `MethodSpec`. The appearance cost has no odds."""
    if not _has_log_odds(cue, learned):
        return None
    reference = fitted.reference_contrast if fitted else None
    contrast = estimate_local_contrast(oversegmentation, reference)
    history, graph, compute_log_odds = _merge_by_log_odds(
        oversegmentation, contrast, cue, learned, basin_groups
    )
    return history.summarize(graph, compute_log_odds)


def _has_log_odds(cue: str, learned: LearnedBoundaries | None) -> bool:
    return cue == "walls" or learned is not None


def _build_graph(
    oversegmentation: Oversegmentation,
    contrast: LocalContrast,
    cue: str,
    basin_groups: Array | None = None,
) -> tuple[MergeHistory, RegionGraph]:
    """Return the boundary graph on which a classifier starts, and the merges that led to it."""
    history = MergeHistory(len(contrast.levels))
    if cue == "walls":
        graph = wall_cost.build_fragment_graph(oversegmentation, contrast, history, basin_groups)
    else:  # regions may differ in texture alone, so even a flat boundary can be a true one
        adjacency = oversegmentation.adjacency
        graph = build_boundary_graph(
            oversegmentation, contrast, history.lut, adjacency.pairs - 1, adjacency.areas
        )
    return history, graph


def _merge_by_log_odds(
    oversegmentation: Oversegmentation,
    contrast: LocalContrast,
    cue: str,
    learned: LearnedBoundaries | None,
    basin_groups: Array | None = None,
) -> tuple[MergeHistory, RegionGraph, CostFunction]:
    """Merge all that may merge. Return the merges, the last graph, and the cost that was used."""
    ndim = len(oversegmentation.image.active_axes)
    if learned is not None and (learned.ndim == 3) != (ndim == 3):
        raise ValueError(
            f"image has {ndim} spatial axes, but the model learned boundaries in {learned.ndim}."
        )
    history, graph = _build_graph(oversegmentation, contrast, cue, basin_groups)
    compute_log_odds: CostFunction = partial(wall_cost.compute_log_odds, ndim=ndim)
    if learned is not None:
        graph = add_channel_sums(graph, oversegmentation, history.lut)
        compute_log_odds = learned.compute_log_odds
    thresholds = wall_cost.generate_log_odds_thresholds()
    with limit_blas_threads():
        graph = history.merge_regions(graph, compute_log_odds, thresholds, basin_groups)
    return history, graph, compute_log_odds


MERGE = MethodSpec[MergeParameters](
    group=merge_basins,
    parameter_names=("cue",),
    learn_grouping=learn_boundaries,
    rate_boundaries=rate_boundaries,
    supports_chunks=lambda settings: settings["cue"] == "walls",
    get_chunk_margin=lambda fitted, ndim: _CHUNK_MARGIN / (ndim - 1),
)
