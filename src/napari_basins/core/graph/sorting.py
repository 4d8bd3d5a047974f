"""Stable sorting of edge weights."""

import numpy as np

from ..runtime.compilation import Array


def argsort_stable(keys: Array) -> Array:
    """Return the int64 indices that sort 1D `keys`, with equal keys in their original order.

    A float32 key is packed with its index into one integer, which NumPy sorts with SIMD.
    """
    if keys.dtype != np.float32:
        return np.argsort(keys, kind="stable")
    bits = keys.view(np.int32)
    # Flipping the magnitude of negative floats makes their bits sort as signed integers.
    packed = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= 0xFFFFFFFF
    return packed
