"""One label for each object that crosses the seam between two chunks."""

import zlib
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ...core.graph.union_find import UnionFind
from ...core.pipeline.postprocessing import renumber_kept, select_objects
from ...core.pipeline.recipe import Recipe
from ...core.regions.labels import apply_lut, relabel_sequential
from ...core.runtime.compilation import Array
from ...core.runtime.optional import import_optional


class ChunkSummary(NamedTuple):
    """What stitching needs to know of one chunk, whose objects are numbered 1..n.

    Attributes
    ----------
    sizes, is_on_border : (n,) arrays
        Each object's pixel count within the chunk, and whether it touches the frame's border.
    faces : list of (first, last)
        For each axis, the flat labels on the chunk's two faces. A pixel is 0 unless its object,
        as this chunk sees it, continues across the seam.
    """

    sizes: Array
    is_on_border: Array
    faces: list[tuple[Array, Array]]


def stitch_objects(
    padded_labels: Any, chunks: Sequence[Sequence[int]], margins: Sequence[int], recipe: Recipe
) -> Any:
    """Return lazy labels 1..n from lazy chunks, each with its margins and its own numbering.

    The recipe's object filters apply to the stitched objects. The final labels are known only
    when all chunks are; until then each chunk is held compressed. Labels keep their sign, which
    marks the nucleus of a cell.
    """
    delayed = import_optional("dask", "large").delayed
    dask_array = import_optional("dask.array", "large")
    blocks = padded_labels.to_delayed()
    indices = list(np.ndindex(blocks.shape))
    shapes = [[lengths[i] for lengths, i in zip(chunks, index, strict=True)] for index in indices]
    trimmed_chunks = [
        delayed(_trim_chunk, nout=2)(blocks[index], np.where(index, margins, 0).tolist(), shape)
        for index, shape in zip(indices, shapes, strict=True)
    ]
    summaries = [summary for _, summary in trimmed_chunks]
    luts = delayed(_compute_luts)(blocks.shape, summaries, delayed(recipe, traverse=False))
    for position, (compressed, _) in enumerate(trimmed_chunks):
        block = delayed(_relabel_chunk)(compressed, shapes[position], luts[position])
        blocks[indices[position]] = dask_array.from_delayed(block, shapes[position], np.int32)
    return dask_array.block(blocks.tolist())


def _trim_chunk(padded: Array, starts: list[int], shape: list[int]) -> tuple[bytes, ChunkSummary]:
    """Remove the margins and renumber; return the compressed int32 labels and their summary."""
    core = tuple(slice(start, start + length) for start, length in zip(starts, shape, strict=True))
    is_nuclear = padded[core] < 0
    padded = np.abs(padded)
    labels, padded_values = relabel_sequential(padded[core])
    is_on_border = np.zeros(len(padded_values), bool)

    def extract_face(axis: int, face_index: int, outside_index: int) -> Array:
        face = labels.take([face_index], axis)
        if not 0 <= outside_index < padded.shape[axis]:
            is_on_border[face] |= padded.shape[axis] > 1
            return np.empty(0, np.int32)
        outside = padded[*core[:axis], outside_index : outside_index + 1, *core[axis + 1 :]]
        return np.where(padded_values[face] == outside, face, 0).ravel()

    faces = [
        (extract_face(axis, 0, extent.start - 1), extract_face(axis, -1, extent.stop))
        for axis, extent in enumerate(core)
    ]
    summary = ChunkSummary(np.bincount(labels.ravel())[1:], is_on_border[1:], faces)
    np.negative(labels, out=labels, where=is_nuclear)
    return zlib.compress(labels.data, level=1), summary


def _compute_luts(
    grid_shape: tuple[int, ...], summaries: list[ChunkSummary], recipe: Recipe
) -> list[Array]:
    """Return, for each chunk in C order, the LUT from its labels to the final ones."""
    offsets = np.cumsum([0, *(len(summary.sizes) for summary in summaries)])
    positions = np.arange(len(summaries)).reshape(grid_shape)
    union_find = UnionFind(offsets[-1] + 1)
    for axis in range(len(grid_shape)):
        before = np.delete(positions, -1, axis).flat
        after = np.delete(positions, 0, axis).flat
        for first, second in zip(before, after, strict=True):
            pairs = _match_faces(summaries[first].faces[axis][1], summaries[second].faces[axis][0])
            union_find.union_edges((pairs + offsets[[first, second]]).astype(np.int32, order="C"))
    objects = union_find.get_component_labels()
    sizes = np.concatenate([[0], *(summary.sizes for summary in summaries)])
    is_on_border = np.concatenate([[False], *(summary.is_on_border for summary in summaries)])
    is_kept = select_objects(
        np.bincount(objects, sizes), np.bincount(objects, is_on_border) > 0, recipe
    )
    labels = renumber_kept(is_kept)[objects]
    return [np.r_[np.int32(0), labels[start + 1 : stop + 1]] for start, stop in pairwise(offsets)]


def _match_faces(first: Array, second: Array) -> Array:
    """Return the label pairs that meet along most of the shorter one's contact with the seam."""
    is_shared = (first > 0) & (second > 0)
    pairs, counts = np.unique(
        np.c_[first[is_shared], second[is_shared]], axis=0, return_counts=True
    )
    contacts = np.minimum(np.bincount(first)[pairs[:, 0]], np.bincount(second)[pairs[:, 1]])
    return pairs[2 * counts > contacts]


def _relabel_chunk(compressed: bytes, shape: list[int], lut: Array) -> Array:
    labels = np.frombuffer(bytearray(zlib.decompress(compressed)), np.int32)
    relabeled = apply_lut(lut.copy(), np.abs(labels))
    return np.negative(relabeled, out=relabeled, where=labels < 0).reshape(shape)
