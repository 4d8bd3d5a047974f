"""Statistics of the pixel values in each basin."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..runtime.compilation import Array, kernel
from ..runtime.parallel import map_parallel
from ..runtime.progress import check_cancelled

_PIXELS_PER_CANCEL_CHECK = 1 << 24
_SIZE, _SHIFT, _SUM, _SQUARES = range(4)  # the columns of the table of moments


@dataclass(frozen=True, eq=False)
class RegionStatistics:
    """Float64 statistics, computed on demand. Row i describes basin i + 1.

    Attributes
    ----------
    values : (C, Z, Y, X) float array
    basins : (Z, Y, X) int32 array
        Numbered 1..n; 0 is ignored.
    """

    values: Array
    basins: Array

    @cached_property
    def sizes(self) -> Array:
        """The (n,) pixel counts."""
        return self._moments[0, :, _SIZE].copy()

    @cached_property
    def means(self) -> Array:
        """The (n, C) means."""
        return np.ascontiguousarray((self._moments[..., _SHIFT] + self._average_moment(_SUM)).T)

    @cached_property
    def variances(self) -> Array:
        """The (n, C) population variances, which are 0 for a single pixel."""
        variances = self._average_moment(_SQUARES) - self._average_moment(_SUM) ** 2
        return np.ascontiguousarray(np.maximum(variances, 0).T)

    @property
    def minima(self) -> Array:
        """The (n, C) minima."""
        return np.ascontiguousarray(self._extrema[..., 0].T)

    @property
    def maxima(self) -> Array:
        """The (n, C) maxima."""
        return np.ascontiguousarray(self._extrema[..., 1].T)

    @cached_property
    def sorted_values(self) -> tuple[Array, Array]:
        """The (C, N) values sorted by basin, and the (n + 1,) offsets of the basins in them."""
        offsets = np.concatenate([[0], np.cumsum(self.sizes)]).astype(np.int64)
        output = np.empty((len(self.values), offsets[-1]), self.values.dtype)

        def sort_channel(channel: int) -> None:
            values = self.values[channel].ravel()
            _sort_by_basin(values, self.basins.ravel(), offsets.copy(), output[channel])

        map_parallel(sort_channel, range(len(output)))
        return output, offsets

    def _average_moment(self, column: int) -> Array:
        return self._moments[..., column] / self.sizes.clip(1)

    @cached_property
    def _moments(self) -> Array:
        table = np.zeros((len(self.values), self.basins.max() + 1, 4))
        return self._accumulate(_accumulate_moments, table)

    @cached_property
    def _extrema(self) -> Array:
        # Any value of a basin is a valid start, and an absent basin keeps 0.
        table = np.pad(self._moments[..., [_SHIFT, _SHIFT]], [(0, 0), (1, 0), (0, 0)])
        return self._accumulate(_accumulate_extrema, np.ascontiguousarray(table))

    def _accumulate(self, accumulate: Callable[[Array, Array, Array], None], table: Array) -> Array:
        """Fill a (C, n + 1, columns) table with a kernel, and return its rows 1..n."""
        basins = self.basins.ravel()

        def accumulate_channel(channel: int) -> None:
            values = self.values[channel].ravel()
            for start in range(0, len(basins), _PIXELS_PER_CANCEL_CHECK):
                check_cancelled()
                slab = slice(start, start + _PIXELS_PER_CANCEL_CHECK)
                accumulate(values[slab], basins[slab], table[channel])

        map_parallel(accumulate_channel, range(len(table)))
        return table[:, 1:]


@kernel
def _accumulate_moments(values: Array, basins: Array, table: Array) -> None:
    """Sum values relative to each basin's first, so that a large offset cancels no digits."""
    for pixel in range(len(basins)):
        basin = np.uint32(basins[pixel])
        value = np.float64(values[pixel])
        if table[basin, _SIZE] == 0:
            table[basin, _SHIFT] = value
        shifted = value - table[basin, _SHIFT]
        table[basin, _SIZE] += 1
        table[basin, _SUM] += shifted
        table[basin, _SQUARES] += shifted * shifted


@kernel
def _accumulate_extrema(values: Array, basins: Array, table: Array) -> None:
    for pixel in range(len(basins)):
        basin = np.uint32(basins[pixel])
        value = np.float64(values[pixel])
        table[basin, 0] = value if value < table[basin, 0] else table[basin, 0]
        table[basin, 1] = value if value > table[basin, 1] else table[basin, 1]


@kernel
def _sort_by_basin(values: Array, basins: Array, cursors: Array, output: Array) -> None:
    for pixel in range(len(basins)):
        basin = basins[pixel]
        if basin:
            output[cursors[basin - 1]] = values[pixel]
            cursors[basin - 1] += 1
