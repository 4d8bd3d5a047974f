"""Groupings: for each count, a LUT from basin to label. Every method returns one."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Self

import numpy as np

from ..graph.union_find import UnionFind, find_edge_roots, union_roots
from ..regions.labels import apply_lut
from ..runtime.compilation import Array, kernel

# A method that suggests a count scales its heights so that the suggested cut lies here.
SUGGESTED_HEIGHT = 1.0

_MAX_PRECOMPUTED_BYTES = 1 << 26


class Grouping(ABC):
    """Cuts of some basins into a range of counts.

    Attributes
    ----------
    basins : ([Z,] Y, X) int32 array
        Numbered 1..n, and 0 outside the mask. LUTs are indexed by these numbers.
    counts : range
        The valid counts.
    suggested : int or None
        The count that the method itself selects, if any.
    measures : mapping
        The method's own assessments by name, with a value for each of `counts`; lower is better.
    nuclear_counts : (n + 1,) int32 array or None
        For cells, the count from which each basin is part of a nucleus; for most, above all counts.
    """

    def __init__(
        self,
        basins: Array,
        counts: range,
        suggested: int | None = None,
        measures: Mapping[str, Array] | None = None,
    ) -> None:
        self.basins = basins
        self.counts = counts
        self.suggested = suggested
        self.measures = dict(measures or {})
        self.nuclear_counts: Array | None = None
        self._luts: dict[int, Array] = {}

    def lut(self, count: int) -> Array:
        """Return the int32 label, 0..count, of each of the basins 0..n."""
        if operator.index(count) not in self.counts:
            raise ValueError(
                f"Cannot cut into {count}: the counts are {self.counts[0]}..{self.counts[-1]}."
            )
        return self._luts[count].copy() if count in self._luts else self._compute_lut(int(count))

    def labels(self, count: int) -> Array:
        """Return a new int32 image with exactly the labels 1..count, and 0 for background."""
        return apply_lut(self.lut(count), self.basins)

    def clamp(self, count: int) -> int:
        """Return the valid count that is nearest to `count`."""
        return min(max(int(count), self.counts[0]), self.counts[-1])

    @property
    def hierarchy(self) -> Hierarchy | None:
        """The tree of the cuts, if they are nested."""
        return None

    def get_cut_height(self, count: int) -> float | None:
        """Return the height that carries the cut at `count` to other images, if cuts have one."""
        return None

    def get_count_at_height(self, height: float | None, count: int) -> int:
        """Return the count at `height`; without one, or among ties, nearest `count`."""
        return self.clamp(count)

    def precompute(self, counts: Iterable[int]) -> None:
        """Cache the LUTs of `counts`, as many as fit in 64 MB."""
        luts = {}
        for count in counts:
            luts[count] = self.lut(count)
            if len(luts) * luts[count].nbytes > _MAX_PRECOMPUTED_BYTES:
                break
        self._luts = luts

    @abstractmethod
    def _compute_lut(self, count: int) -> Array:
        """Return a new LUT for a valid `count`."""


class ListedCuts(Grouping):
    """Cuts that are stored as (counts, n + 1) `luts`, whose first row has `min_count`."""

    def __init__(
        self,
        basins: Array,
        luts: Array,
        min_count: int,
        suggested: int | None,
        measures: Mapping[str, Array],
    ) -> None:
        super().__init__(basins, range(min_count, min_count + len(luts)), suggested, measures)
        self._stored_luts = luts

    def _compute_lut(self, count: int) -> Array:
        return self._stored_luts[count - self.counts[0]].copy()


class Hierarchy(Grouping):
    """Nested cuts, as flat arrays: at count k, label k splits off from label ``parents[k]``.

    Attributes
    ----------
    finest_lut : (n + 1,) int32 array
        The LUT of the largest count.
    parents : int32 array
        Each is smaller than its index. Parent 0 means that a label emerges from the background.
    heights : array
        The cost of merging each label back into its parent.
    """

    def __init__(
        self,
        basins: Array,
        finest_lut: Array,
        parents: Array,
        heights: Array,
        min_count: int = 1,
        suggested: int | None = None,
    ) -> None:
        super().__init__(basins, range(min_count, len(parents)), suggested)
        self.finest_lut = finest_lut
        self.parents = parents
        self.heights = heights

    @classmethod
    def from_merges(cls, basins: Array, sizes: Array, pairs: Array, heights: Array) -> Self:
        """Build the hierarchy from ordered merges: (m, 2) int32 `pairs` of basin indices from 0.

        At each split, the part with more pixels keeps the label; on a tie, the earlier one does.
        """
        min_count = len(sizes) - len(pairs)
        parent_offsets = UnionFind(len(sizes)).parent_offsets
        sizes = sizes.astype(np.float64)
        representatives = np.arange(len(sizes))
        survivors = np.empty(len(pairs), np.int64)
        finest_lut = np.zeros(len(sizes) + 1, np.int32)
        labels = finest_lut[1:]
        _assign_labels(pairs, parent_offsets, sizes, representatives, survivors, labels)
        roots = np.flatnonzero(parent_offsets == 0)
        roots = roots[np.argsort(-sizes[roots], kind="stable")]
        labels[representatives[roots]] = np.arange(1, min_count + 1)
        parents = np.concatenate([np.zeros(min_count + 1, np.int32), labels[survivors[::-1]]])
        heights = np.concatenate([np.full(min_count + 1, np.inf), heights[::-1]])
        return cls(basins, finest_lut, parents, heights, min_count)

    @property
    def hierarchy(self) -> Self:
        return self

    def get_cut_height(self, count: int) -> float:
        if count == self.suggested:
            return SUGGESTED_HEIGHT
        above, below = np.append(self.heights, 0)[count : count + 2]
        return float(min((above + below) / 2, 2 * below + 1))  # above the root is infinity

    def get_count_at_height(self, height: float | None, count: int) -> int:
        if height is not None:
            heights = self.heights[1:]
            count = np.clip(count, (heights > height).sum(), (heights >= height).sum())
        return self.clamp(count)

    def get_height_gaps(self, counts: Array) -> Array:
        """Return, for each count, the height of the next merge minus that of the previous."""
        heights = np.append(self.heights, 0)
        return np.nan_to_num(heights[counts] - heights[counts + 1], posinf=0)

    def find_ancestors(self, count: int, label_count: int) -> Array:
        """Return the label at `count` of each of the labels ``0..label_count-1`` of a finer cut."""
        ancestors = np.empty(label_count, np.int32)
        _find_ancestors(self.parents[:label_count], count, ancestors)
        return ancestors

    def _compute_lut(self, count: int) -> Array:
        return self.find_ancestors(count, len(self.parents)).take(self.finest_lut)


def restrict_merges(members: Array, pairs: Array, heights: Array) -> tuple[Array, Array]:
    """Return the merges of a full tree that join `members`, as indices into `members`."""
    representatives = np.full(len(pairs) + 1, -1, np.int32)
    representatives[members] = np.arange(len(members))
    member_pairs = np.empty_like(pairs)
    parent_offsets = UnionFind(len(representatives)).parent_offsets
    _pair_representatives(pairs, parent_offsets, representatives, member_pairs)
    is_kept = member_pairs.min(axis=1) >= 0
    return member_pairs[is_kept], heights[is_kept]


@kernel
def _pair_representatives(
    pairs: Array, parent_offsets: Array, representatives: Array, output: Array
) -> None:
    for merge in range(len(pairs)):
        first, second = find_edge_roots(parent_offsets, pairs, merge)
        a = output[merge, 0] = representatives[first]
        b = output[merge, 1] = representatives[second]
        representatives[union_roots(parent_offsets, first, second)] = max(a, b)


@kernel
def _assign_labels(
    pairs: Array,
    parent_offsets: Array,
    sizes: Array,
    representatives: Array,
    survivors: Array,
    labels: Array,
) -> None:
    """Label the representative basin of the smaller part of each merge with the count before it."""
    for merge in range(len(pairs)):
        larger, smaller = find_edge_roots(parent_offsets, pairs, merge)
        if (sizes[larger], smaller) < (sizes[smaller], larger):
            larger, smaller = smaller, larger
        labels[representatives[smaller]] = len(labels) - merge
        survivors[merge] = representatives[larger]
        root = union_roots(parent_offsets, larger, smaller)
        sizes[root] = sizes[larger] + sizes[smaller]
        representatives[root] = representatives[larger]


@kernel
def _find_ancestors(parents: Array, count: int, ancestors: Array) -> None:
    for label in range(len(parents)):
        ancestors[label] = label if label <= count else ancestors[parents[label]]
