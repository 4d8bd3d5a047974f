"""Coarse grids on which wide filters are cheap, and their overlap with the basins."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy

from ..basins.oversegmentation import Oversegmentation
from ..image.multichannel import MultichannelImage
from ..runtime.compilation import Array


@dataclass(frozen=True)
class CellGrid:
    """Blocks of pixels that are aligned to the frame, so that a chunk has the frame's cells.

    Attributes
    ----------
    factors : tuple of int
        The side of a cell in pixels, along Z, Y and X.
    origin : tuple of int
        The frame index of the image's first pixel.
    image_shape : tuple of int
    """

    factors: tuple[int, ...]
    origin: tuple[int, ...]
    image_shape: tuple[int, ...]

    @classmethod
    def from_factors(cls, image: MultichannelImage, factors: tuple[int, ...]) -> Self:
        """Build the grid of `image` whose cells have these sides in pixels."""
        origin = tuple(int(indices[0]) for indices in image.get_placement().indices)
        return cls(factors, origin, image.grid_shape)

    @classmethod
    def from_side(cls, image: MultichannelImage, side: float) -> Self:
        """Build the grid whose factors are powers of two, nearest to `side` finest-axis pixels."""
        exponents = np.log2(side * image.min_spacing / image.spacing).round().clip(0)
        return cls.from_factors(image, tuple(2 ** int(exponent) for exponent in exponents))

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of cells along Z, Y and X."""
        return tuple(int(self.locate_pixels(axis)[-1]) + 1 for axis in range(3))

    def locate_pixels(self, axis: int) -> Array:
        """Return the cell index of each pixel along `axis`."""
        factor = self.factors[axis]
        return (np.arange(self.image_shape[axis]) + self.origin[axis] % factor) // factor

    def label_pixels(self) -> Array:
        """Return the flat cell index of each pixel, as a (Z, Y, X) int32 array."""
        z, y, x = np.ix_(*(self.locate_pixels(axis).astype(np.int32) for axis in range(3)))
        return (z * self.shape[1] + y) * self.shape[2] + x

    def downsample_values(self, values: Array, source: CellGrid) -> Array:
        """Average (C, *source.shape) values over the cells of this coarser grid."""
        for axis in range(3):
            ratio = self.factors[axis] // source.factors[axis]
            if ratio > 1 and values.shape[axis + 1] > 1:
                offset = self.origin[axis] // source.factors[axis] % ratio
                starts = np.arange(self.shape[axis]) * ratio - offset
                sums = values.take(starts, axis + 1, mode="clip")
                for step in range(1, ratio):
                    sums += values.take(starts + step, axis + 1, mode="clip")
                values = np.divide(sums, ratio, out=sums)
        return values

    def build_pooling_matrix(self, oversegmentation: Oversegmentation) -> Any:
        """Return the sparse (basins, cells) float32 matrix that averages cells over each basin."""
        basins = oversegmentation.basins.ravel()
        cells = self.label_pixels().ravel()
        is_run_start = np.r_[True, (basins[1:] != basins[:-1]) | (cells[1:] != cells[:-1])]
        starts = np.flatnonzero(is_run_start)
        sizes = np.r_[1, oversegmentation.statistics.sizes].astype(np.float32)
        weights = np.diff(starts, append=len(basins)).astype(np.float32) / sizes[basins[starts]]
        shape = len(sizes), math.prod(self.shape)
        return scipy.sparse.csr_array((weights, (basins[starts], cells[starts])), shape)[1:]
