"""Normalized cuts on basins (Monteiro and Campilho, 2008)."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ...basins.oversegmentation import Oversegmentation
from ...features.appearance import BasinAppearance
from ...image.multichannel import MultichannelImage
from ...image.validation import Spacing
from ...runtime.blas import limit_blas_threads
from ...runtime.compilation import Array
from ...runtime.progress import check_cancelled
from ..base import Grouping
from ..merge import appearance_cost
from ..merge.region_graph import RegionGraph, merge_regions
from ..spec import MethodSpec
from .similarity import compute_similarities
from .spectral import (
    compute_cut_value,
    compute_leading_eigenpairs,
    discretize_eigenvectors,
    match_by_overlap,
)

MAX_NCUT_COUNT = 200

_MAX_NODE_COUNT = 6000
_MIN_GROUP_COUNT = 96
_GROUPS_PER_CLASS = 3

# These are dimensionless, and were chosen on BSDS500's training images; see
# benchmarks/quality_ncut.py.
_MIN_SIMILARITY = 1e-4  # keeps the graph connected wherever the mask is
_MAX_CUT_PER_CLASS = 1e-4  # the suggested cut is the finest with at most this value per class
_STRENGTH_EXPONENT = 1.5  # gives the length of a step across a boundary
_PATH_OFFSET = 0.3  # in median lengths of a step
_PATH_EXPONENT = -4.5


class NormalizedCuts(Grouping):
    """Cuts that need not nest, from one eigendecomposition of the graph of groups of basins.

    Attributes
    ----------
    weights : (groups, groups) array
        The graph that was cut.
    eigenvalues : array
        Its largest normalized eigenvalues, descending.
    """

    def __init__(
        self, basins: Array, groups: Array, weights: Array, sizes: Array, max_count: int
    ) -> None:
        self.weights = weights
        counts = range(1, min(max_count, len(weights)) + 1)
        self.eigenvalues, vectors = compute_leading_eigenpairs(weights, len(counts))
        self._groups = groups
        self._classes = [np.zeros(len(weights), np.int64)]
        for count in counts[1:]:
            check_cancelled()
            classes = discretize_eigenvectors(vectors[:, :count], sizes / sizes.mean())
            self._classes.append(match_by_overlap(classes, self._classes[-1], sizes))
        values = np.array([compute_cut_value(weights, classes) for classes in self._classes])
        finest_count = counts[np.flatnonzero(values <= _MAX_CUT_PER_CLASS * np.array(counts))[-1]]
        super().__init__(basins, counts, min(max(finest_count, 2), len(counts)), {"cut": values})

    def _compute_lut(self, count: int) -> Array:
        return np.r_[0, self._classes[count - 1][self._groups] + 1].astype(np.int32)


def ncut(
    image: ArrayLike,
    basins: ArrayLike,
    *,
    contour_sigma: float = 0.45,
    mean_sigma: float = 0.7,
    link_radius: float | None = None,
    max_count: int = 32,
    channel_axis: int | None = None,
    spacing: Spacing = None,
    mask: ArrayLike | None = None,
    rgb: bool | None = None,
) -> NormalizedCuts:
    """Group basins by multiclass normalized cuts.

    Parameters
    ----------
    image : ([Z,] Y, X) array, with channels on any one further axis
    basins : ([Z,] Y, X) integer array
        Any numbering; 0 is left out.
    contour_sigma : float
        The contour strength that breaks a link, as a fraction of the image's strong contours.
    mean_sigma : float
        The difference of means that breaks a link, in standard deviations of the means.
    link_radius : float, optional
        The maximum length of a link, in pixels of the finest axis; by default a few basins.
    max_count : int
        At most 200.
    channel_axis, spacing, mask, rgb
        As in `segment`.

    Returns
    -------
    Grouping
        Cuts for the counts 1..max_count, or up to the number of basins. They do not nest.

    Examples
    --------
    >>> ncut([[1, 1, 1, 1, 1, 9, 9, 9]], [[1, 1, 2, 2, 2, 3, 3, 4]]).labels(2)
    array([[1, 1, 1, 1, 1, 2, 2, 2]], dtype=int32)
    """
    if not (contour_sigma > 0 and mean_sigma > 0 and (link_radius is None or link_radius >= 0)):
        raise ValueError(
            "contour_sigma, mean_sigma and link_radius must be positive, "
            f"not {contour_sigma}, {mean_sigma} and {link_radius}."
        )
    if not 1 <= max_count <= MAX_NCUT_COUNT:
        raise ValueError(f"max_count must be from 1 to {MAX_NCUT_COUNT}, not {max_count}.")
    oversegmentation = Oversegmentation.from_raw_image(
        MultichannelImage.from_array(image, channel_axis, spacing, mask, rgb), basins
    )
    return cut_basins(oversegmentation, contour_sigma, mean_sigma, link_radius, max_count)


def cut_basins(
    oversegmentation: Oversegmentation,
    contour_sigma: float,
    mean_sigma: float,
    link_radius: float | None,
    largest_count: int,
) -> NormalizedCuts:
    """Run `ncut` on an oversegmentation.

    Agglomeration bounds the work twice. It gives the nodes of the similarity graph, and a few
    groups of nodes that no cut divides, whose summed similarities form a small dense matrix.
    """
    appearance = BasinAppearance.from_oversegmentation(oversegmentation)
    group_count = max(_MIN_GROUP_COUNT, _GROUPS_PER_CLASS * largest_count)
    nodes, groups, group_graph = _group_basins(oversegmentation, appearance, group_count)
    pairs, weights = compute_similarities(
        oversegmentation, appearance, nodes, contour_sigma, mean_sigma, link_radius
    )
    basin_sizes = oversegmentation.statistics.sizes
    weights += _MIN_SIMILARITY * np.sqrt(np.bincount(nodes, basin_sizes)[pairs].prod(axis=1))
    node_groups = np.empty(nodes.max() + 1, int)
    node_groups[nodes] = groups
    sizes = np.bincount(groups, basin_sizes)
    shape = (len(sizes), len(sizes))
    matrix = scipy.sparse.coo_array((weights, tuple(node_groups[pairs.T])), shape).toarray()
    matrix = (matrix + matrix.T) * _compute_path_affinities(group_graph)
    # Each pixel is similar to itself, so that no group has the degree 0.
    mean_degree = matrix.sum() / sizes.sum() or 1
    matrix[np.diag_indices_from(matrix)] += _MIN_SIMILARITY * sizes * mean_degree
    with limit_blas_threads():
        return NormalizedCuts(oversegmentation.shaped_basins, groups, matrix, sizes, largest_count)


def _group_basins(
    oversegmentation: Oversegmentation, appearance: BasinAppearance, group_count: int
) -> tuple[Array, Array, RegionGraph]:
    """Return the node and the group of each basin, and the graph of the groups."""
    _, _, groups, graph = appearance_cost.coarsen_basins(oversegmentation, appearance)
    nodes = groups
    for merge_round in merge_regions(graph, appearance_cost.compute_log_costs, group_count):
        groups = merge_round.lut[groups]
        nodes = groups if len(merge_round.lut) > _MAX_NODE_COUNT else nodes
        graph = merge_round.graph
    if len(graph.node_sums) > group_count:  # the mask has more pieces; the smallest share a group
        ranks = np.argsort(np.argsort(-graph.node_sums[:, 0], kind="stable"))
        lut = ranks.clip(max=group_count - 1).astype(np.int32)
        groups = lut[groups]
        nodes = groups if nodes.max() > _MAX_NODE_COUNT else nodes
        graph = graph.contract(lut)
    return nodes, groups, graph


def _compute_path_affinities(graph: RegionGraph) -> Array:
    """Return (N, N) factors that fall with the summed boundary strengths along the shortest path.

    The strength of a boundary is the cost at which agglomeration removes it, as in an ultrametric
    contour map (Arbeláez, 2006). It reflects larger regions than the two groups beside it.
    """
    log_strengths = np.empty(len(graph.pairs))
    log_cost = -np.inf
    ends = graph.pairs
    for merge_round in merge_regions(graph, appearance_cost.compute_log_costs):
        log_cost = max(log_cost, merge_round.costs.mean())
        log_strengths[ends[:, 0] != ends[:, 1]] = log_cost
        ends = merge_round.lut[ends]
    if len(log_strengths):
        log_strengths -= np.median(log_strengths)
    lengths = np.exp(_STRENGTH_EXPONENT * log_strengths)
    shape = (len(graph.node_sums),) * 2
    edges = scipy.sparse.coo_array((lengths, tuple(graph.pairs.T)), shape).tocsr()
    distances = scipy.sparse.csgraph.shortest_path(edges, directed=False)
    return (distances + _PATH_OFFSET) ** _PATH_EXPONENT


NCUT = MethodSpec[None](
    group=lambda oversegmentation, fitted, **settings: (
        cut_basins(oversegmentation, **settings),
        None,
    ),
    parameter_names=("contour_sigma", "mean_sigma", "link_radius", "largest_count"),
)
