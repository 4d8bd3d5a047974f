"""A short identifier of a frame, by which a model recognizes the image it was fitted on."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

_BLOCK_SIDE = 24  # pixels
_DIAGONAL_POSITIONS = (0.25, 0.5, 0.75)  # fractions of the diagonal
_MAX_EXTRA_BLOCK_COUNT = 64


def compute_frame_fingerprint(pixels: Any) -> str:
    """Hash the shape and a few small blocks of a (C, *space) NumPy or Dask array.

    The result does not depend on the dtype or the memory layout. Only those blocks are read.
    Images with a blank background share their constant blocks, so each of those adds another.
    """
    digest = hashlib.sha256(np.array(pixels.shape, "<i8").tobytes())
    max_starts = np.maximum(np.array(pixels.shape[1:]) - _BLOCK_SIDE, 0)
    varying_count = 0
    for position in _generate_positions(len(max_starts)):
        starts = (position * max_starts).astype(int).tolist()
        block = pixels[:, *(slice(start, start + _BLOCK_SIDE) for start in starts)]
        values = np.asarray(block).astype("<f8").reshape(len(block), -1)
        digest.update(values.tobytes())
        varying_count += bool((values.max(axis=1) > values.min(axis=1)).any())
        if varying_count == len(_DIAGONAL_POSITIONS):
            break
    return digest.hexdigest()[:16]


def _generate_positions(ndim: int) -> Iterator[Any]:
    """Yield fractions of each axis: the diagonal, then a Kronecker sequence over the frame."""
    yield from _DIAGONAL_POSITIONS
    steps = np.sqrt([2, 3, 5][:ndim])
    for index in range(1, _MAX_EXTRA_BLOCK_COUNT + 1):
        yield index * steps % 1
