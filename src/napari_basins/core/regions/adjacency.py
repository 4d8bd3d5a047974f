"""The pairs of adjacent regions, with sums over the boundary between them.

A boundary consists of faces between two pixels. The height of a face is that of the higher pixel.
"""

from itertools import product
from typing import NamedTuple, Self

import numpy as np

from ..graph.contraction import contract_edges
from ..runtime.compilation import Array, kernel
from ..runtime.parallel import SLAB_PIXELS, map_parallel
from .aggregation import add_rows

_BLOCK_DEPTH = 32  # planes; a block is deep, so that few boundaries of a volume span two blocks
_MIN_BLOCK_ROWS = 16
_HASH_BITS = 14
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio (Knuth)
_MAX_LABEL = np.iinfo(np.int32).max


class RegionAdjacency(NamedTuple):
    """One row for each pair of adjacent regions, in an order that depends on the labels alone."""

    pairs: Array  # (E, 2) int32: the smaller label is first, and the rows are sorted by it
    pass_heights: Array  # (E,): the height of the lowest face in the first height image
    sums: Array  # (E, 1 + K) float32: the area, then area times height for each height image

    @classmethod
    def from_basins(cls, basins: Array, heights: Array, spacing: Array) -> RegionAdjacency:
        """Measure the boundaries of a label image in one pass.

        Parameters
        ----------
        basins : (Z, Y, X) int32 array
            Label 0 is adjacent to nothing.
        heights : (Z, Y, X) or (K, Z, Y, X) float array
        spacing : (3,) array
        """
        duplicated = measure_boundaries(basins, heights, spacing)
        return duplicated._contract(np.arange(duplicated.pairs.max(initial=0) + 1, dtype=np.int32))

    @property
    def areas(self) -> Array:
        """The (E,) area of each boundary, in the units of the spacing."""
        return self.sums[:, 0]

    @property
    def height_sums(self) -> Array:
        """The (E,) integral of the first height image over each boundary."""
        return self.sums[:, 1]

    def relabel(self, lut: Array) -> Self:
        """Return the adjacency of the regions that `lut` merges; its label 0 is dropped."""
        return self._contract(np.where(lut > 0, lut, -1).astype(np.int32))

    def _contract(self, lut: Array) -> Self:
        pairs, edge_lut = contract_edges(self.pairs, lut)
        pass_heights = np.full(len(pairs) + 1, np.inf, self.pass_heights.dtype)
        np.minimum.at(pass_heights, edge_lut, self.pass_heights)
        pairs = pairs.copy()  # releases the rows of the duplicates
        return type(self)(pairs, pass_heights[:-1], add_rows(self.sums, edge_lut, len(pairs)))


def measure_boundaries(
    basins: Array, heights: Array, spacing: Array, max_first_label: int = _MAX_LABEL
) -> RegionAdjacency:
    """Return `RegionAdjacency.from_basins` unsorted, and with some pairs split over several rows.

    Pairs whose labels both exceed `max_first_label` are omitted.
    """
    depth, height, width = basins.shape
    block_rows = max(SLAB_PIXELS // (min(depth, _BLOCK_DEPTH) * width), _MIN_BLOCK_ROWS)
    row_indices = np.arange(depth * height).reshape(depth, height)
    blocks = [
        row_indices[z : z + _BLOCK_DEPTH, y : y + block_rows].flatten()
        for z, y in product(range(0, depth, _BLOCK_DEPTH), range(0, height, block_rows))
    ]
    basins = np.ascontiguousarray(basins)
    images = np.ascontiguousarray(heights).reshape(-1, basins.size)
    parts = map_parallel(
        lambda rows: _measure_block(basins, images, spacing, max_first_label, rows), blocks
    )
    columns = list(zip(*parts, strict=True))
    del parts
    # Each column's parts are freed as soon as they are concatenated.
    return RegionAdjacency(*(np.concatenate(columns.pop(0)) for _ in RegionAdjacency._fields))


def _measure_block(
    basins: Array, images: Array, spacing: Array, max_first_label: int, rows: Array
) -> list[Array]:
    """Return the columns of the adjacency of some rows, in which a pair may occur repeatedly."""
    depth, _, width = basins.shape
    capacity = len(rows) * width * (3 if depth > 1 else 2) + 1
    pairs = np.empty((capacity, 2), np.int32)
    pass_heights = np.empty(capacity, images.dtype)
    sums = np.empty((capacity, 1 + len(images)), np.float32)
    count = _accumulate_faces(
        basins.ravel(),
        images,
        basins.shape,
        (spacing.prod() / spacing).astype(np.float32),
        max_first_label,
        rows,
        np.zeros((1 << _HASH_BITS, 2), np.uint64),
        np.empty((2, width), np.uint32),
        pairs,
        pass_heights,
        sums,
    )
    return [column[:count].copy() for column in (pairs, pass_heights, sums)]


@kernel
def _accumulate_faces(
    basins: Array,
    images: Array,
    shape: tuple[int, ...],
    face_areas: Array,
    max_first_label: int,
    rows: Array,
    cache: Array,
    scratch: Array,
    pairs: Array,
    pass_heights: Array,
    sums: Array,
) -> int:
    """Add each face to the output row of its pair, and return the number of output rows.

    `cache` is a direct-mapped hash table of (pair, output row); an evicted pair gets a second row.
    The loops over faces have no branches, which boundaries would make unpredictable.
    """
    depth, height, width = shape
    face_columns = scratch[0]
    face_edges = scratch[1]
    flat_sums = sums.reshape(-1)
    count = 0
    for row in rows:
        z, y = divmod(row, height)
        offsets = (height * width, width, 1)
        lengths = (width * (z < depth - 1), width * (y < height - 1), width - 1)
        for axis in range(3):
            start = row * width
            neighbor_start = start + offsets[axis]
            labels = basins[start:]
            neighbors = basins[neighbor_start:]
            for x in range(lengths[axis]):
                first = min(labels[x], neighbors[x])
                face_edges[x] = (
                    (labels[x] != neighbors[x]) & (first > 0) & (first <= max_first_label)
                )
            face_count = 0
            for x in range(lengths[axis]):
                face_columns[np.uint32(face_count)] = x
                face_count += face_edges[x]

            previous_count = count
            for face in range(face_count):
                column = face_columns[face]
                first = min(labels[column], neighbors[column])
                second = max(labels[column], neighbors[column])
                key = np.uint64(first << 32 | second)
                slot = key * _HASH_MULTIPLIER >> np.uint64(64 - _HASH_BITS)
                is_new = cache[slot, 0] != key
                edge = max(np.int64(cache[slot, 1]), count * is_new)
                cache[slot, 0] = key
                cache[slot, 1] = face_edges[face] = edge
                pairs[np.uint32(count), 0] = first
                pairs[np.uint32(count), 1] = second
                count += is_new
            pass_heights[previous_count:count] = np.inf
            flat_sums[previous_count * sums.shape[1] : count * sums.shape[1]] = 0

            area = face_areas[axis]
            for image in range(len(images)):
                values = images[image, start:]
                neighbor_values = images[image, neighbor_start:]
                for face in range(face_count):
                    column = face_columns[face]
                    target = face_edges[face]
                    value = max(values[column], neighbor_values[column])
                    sums[target, image + 1] += area * value
                    if image == 0:
                        sums[target, 0] += area
                        pass_heights[target] = min(pass_heights[target], value)
    return count
