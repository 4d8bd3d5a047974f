"""Padded images, for kernels that read neighbors at fixed flat offsets."""

import math
from typing import NamedTuple, Self

import numpy as np

from ..runtime.compilation import Array


class PaddedImage(NamedTuple):
    """(C, Z, Y, X) values with replicated borders."""

    channels: Array  # (C, padded pixels)
    starts: Array  # (Z * Y,): the flat index of the first pixel of each unpadded row
    strides: Array  # (3,): the flat offset of one step along Z, Y and X

    @classmethod
    def from_values(cls, values: Array, radii: Array) -> Self:
        """Pad `values` on both sides of Z, Y and X by `radii` pixels."""
        padded = np.pad(values, [(0, 0), *((r, r) for r in radii)], mode="edge")
        strides = np.array([math.prod(padded.shape[axis + 2 :]) for axis in range(3)])
        z, y = np.indices(values.shape[1:3]).reshape(2, -1)
        starts = z * strides[0] + y * strides[1] + radii @ strides
        return cls(padded.reshape(len(values), -1), starts, strides)
