"""Basins: the watershed of a relief, with its shallow and small basins merged."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..graph.sorting import argsort_stable
from ..graph.union_find import UnionFind, find_edge_roots, union_roots
from ..image.multichannel import MultichannelImage
from ..image.validation import Spacing
from ..regions.adjacency import measure_boundaries
from ..regions.aggregation import average_by_group
from ..regions.labels import apply_lut
from ..regions.statistics import RegionStatistics
from ..runtime.compilation import Array, kernel
from .dynamics import compute_merge_order
from .watershed import compute_watershed


class BasinHierarchy:
    """The watershed of a relief, whose basins can be merged at any level.

    Parameters
    ----------
    relief : MultichannelImage
        One float channel.
    threshold : float
        The relief is raised to at least this fraction of `relief_range`.
    relief_range : (low, high), optional
        The range of which `threshold` and a level are fractions; by default the full range.
    """

    def __init__(
        self,
        relief: MultichannelImage,
        threshold: float = 0,
        relief_range: tuple[float, float] | None = None,
    ) -> None:
        _validate_fraction("threshold", threshold)
        self._heights = relief.values[0]
        if relief.mask is not None:
            self._heights = np.where(relief.mask, self._heights, np.nan)
        self._relief_range = relief_range
        if threshold:
            low, high = self.relief_range
            self._heights = np.maximum(self._heights, low + threshold * (high - low))
        self._spacing = relief.spacing
        self._basins, self._minima = compute_watershed(self._heights, relief.spacing)

    @property
    def relief_range(self) -> tuple[float, float]:
        """The (low, high) range of the relief, before thresholding."""
        if self._relief_range is None:
            self._relief_range = float(np.nanmin(self._heights)), float(np.nanmax(self._heights))
        return self._relief_range

    @cached_property
    def merge_order(self) -> tuple[Array, Array]:
        """The (m, 2) int32 pairs of unmerged basins that flooding joins, and their depths."""
        return compute_merge_order(self._basins, self._heights, self._minima)

    def get_basins(
        self,
        level: float = 0,
        min_size: int = 1,
        max_basins: int | None = None,
        image: Array | None = None,
    ) -> Array:
        """Return the (Z, Y, X) int32 basins after merging; see `oversegment` for the parameters.

        With a (C, Z, Y, X) `image`, a small basin joins the neighbor with the nearest mean.
        """
        _validate_fraction("level", level)
        if min_size < 1 or (max_basins is not None and max_basins < 1):
            raise ValueError(
                f"min_size and max_basins must be at least 1, not {min_size} and {max_basins}."
            )
        count = len(self._minima) - 1
        if not level and min_size == 1 and (max_basins or count) >= count:
            return self._basins
        union_find = UnionFind(count + 1)
        if level:
            low, high = self.relief_range
            max_depth = level * (high - low)
            pairs, _ = compute_merge_order(self._basins, self._heights, self._minima, max_depth)
            union_find.union_edges(pairs)
        output = np.empty_like(self._basins)
        if min_size > 1:
            self._merge_small_basins(union_find, min_size, image, scratch=output)
        count -= int(np.count_nonzero(union_find.parent_offsets))
        if max_basins is not None and count > max_basins:
            union_find.union_edges(self.merge_order[0], max_unions=count - max_basins)
        return apply_lut(union_find.get_component_labels(), self._basins, out=output)

    def _merge_small_basins(
        self, union_find: UnionFind, min_size: int, image: Array | None, scratch: Array
    ) -> None:
        """Join each set with fewer than `min_size` pixels to its most similar neighbor."""
        values = self._heights[np.newaxis] if image is None else image
        statistics = RegionStatistics(values, self._basins)
        lut = union_find.get_component_labels()
        means, sizes = average_by_group(statistics.means, lut[1:], statistics.sizes, 1)
        del statistics

        # With the small sets numbered first, only their boundaries need to be measured.
        is_small = sizes < min_size
        is_small[0] = True  # label 0 stays first
        order = np.r_[np.flatnonzero(is_small), np.flatnonzero(~is_small)]
        ranks = np.empty(len(order), np.int32)
        ranks[order] = np.arange(len(order))
        adjacency = measure_boundaries(
            apply_lut(ranks[lut], self._basins, out=scratch),
            self._heights,
            self._spacing,
            max_first_label=int(is_small.sum()) - 1,
        )
        pairs = order.astype(np.int32).take(adjacency.pairs)
        costs = adjacency.pass_heights
        if image is not None:
            costs = np.zeros(len(pairs), np.float32)
            for channel in means.T:
                costs += (channel[pairs[:, 0]] - channel[pairs[:, 1]]) ** 2
        pairs = pairs.take(argsort_stable(costs), axis=0)
        is_union = np.zeros(len(pairs), bool)
        _union_small_sets(UnionFind(len(sizes)).parent_offsets, pairs, sizes, min_size, is_union)
        roots = np.flatnonzero(union_find.parent_offsets == 0).astype(np.int32)
        union_find.union_edges(roots.take(pairs.compress(is_union, axis=0)))


def oversegment(
    relief: ArrayLike,
    threshold: float = 0,
    level: float = 0,
    min_size: int = 1,
    max_basins: int | None = None,
    *,
    channel_axis: int | None = None,
    spacing: Spacing = None,
    mask: ArrayLike | None = None,
) -> Array:
    """Cut a relief into watershed basins: face-connected, one for each regional minimum.

    Parameters
    ----------
    relief : ([Z,] Y, X) array
    threshold : float
        Raise the relief to at least this fraction of its range.
    level : float
        Merge each basin that is no deeper than this fraction of the range.
    min_size : int
        Then join basins with fewer pixels to the neighbor behind their lowest pass.
    max_basins : int, optional
        Then merge the shallowest basins until so many remain. Separate pieces of the mask are
        never merged.
    channel_axis, spacing, mask
        As in `segment`. The channels of a relief are averaged.

    Returns
    -------
    ([Z,] Y, X) int32 array
        Basins 1..n, and 0 outside the mask.

    Examples
    --------
    >>> oversegment([[0, 1, 9, 2, 3, 1]])
    array([[1, 1, 1, 2, 3, 3]], dtype=int32)
    >>> oversegment([[0, 1, 9, 2, 3, 1]], level=0.2)
    array([[1, 1, 1, 2, 2, 2]], dtype=int32)
    """
    image = MultichannelImage.from_array(relief, channel_axis, spacing, mask).to_float()
    if image.channel_count > 1:
        image = image.with_values(image.fill_outside_mask().values.mean(axis=0, keepdims=True))
    basins = BasinHierarchy(image, threshold).get_basins(level, min_size, max_basins)
    return basins.reshape(image.shape)


def _validate_fraction(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} is a fraction of the relief's range, 0 to 1, not {value}.")


@kernel
def _union_small_sets(
    parent_offsets: Array, pairs: Array, sizes: Array, min_size: int, is_union: Array
) -> None:
    """Run Kruskal's algorithm on the edges that have a set smaller than `min_size` at one end."""
    for edge in range(len(pairs)):
        first, second = find_edge_roots(parent_offsets, pairs, edge)
        if first != second and min(sizes[first], sizes[second]) < min_size:
            sizes[union_roots(parent_offsets, first, second)] = sizes[first] + sizes[second]
            is_union[edge] = True
