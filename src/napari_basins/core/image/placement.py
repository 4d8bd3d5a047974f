"""The position of a chunk, a crop or a mosaic of tiles in the frame that it was taken from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..runtime.compilation import Array


@dataclass(frozen=True, eq=False)
class Placement:
    """For each of the axes Z, Y and X, the frame's length and the frame index of each pixel."""

    frame_shape: tuple[int, ...]
    indices: tuple[Array, ...]

    @classmethod
    def from_indices(cls, frame_shape: Sequence[int], indices: Sequence[Array] = ()) -> Self:
        """Build from 2 or 3 axes. Without `indices`, the image is the whole frame."""
        indices = indices or [np.arange(length) for length in frame_shape]
        return cls((1, *frame_shape)[-3:], (np.arange(1), *indices)[-3:])

    def crop(self, box: tuple[slice, ...]) -> Self:
        """Return the placement of a (Z, Y, X) box of the image."""
        indices = (axis[side] for axis, side in zip(self.indices, box, strict=True))
        return type(self)(self.frame_shape, tuple(indices))

    def get_coordinates(self, axis: int) -> Array:
        """Return the pixel centers along `axis`, where the frame extends from -1 to 1."""
        return (2 * self.indices[axis] + 1) / self.frame_shape[axis] - 1

    def find_seams(self, axis: int) -> Array:
        """Return, for each pixel along `axis`, whether a new tile starts there."""
        return np.r_[False, np.diff(self.indices[axis]) != 1]
