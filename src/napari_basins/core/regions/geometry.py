"""The size, bounding box and centroid of each label."""

from typing import Any, NamedTuple, Self

import numpy as np

from ..runtime.compilation import Array, kernel

# The first columns of the table in which a label's fields share a cache line. Column 0 is the size.
_SUMS, _STARTS, _STOPS, _COLUMN_COUNT = 1, 4, 7, 10


class RegionGeometry(NamedTuple):
    """One row for each of the labels 0..n of a (Z, Y, X) image. An absent label's box is empty."""

    sizes: Array  # (n + 1,) int64 pixel counts
    starts: Array  # (n + 1, 3) int64: the inclusive lower corner of the bounding box
    stops: Array  # (n + 1, 3) int64: its exclusive upper corner
    coordinate_sums: Array  # (n + 1, 3) int64

    @classmethod
    def from_labels(cls, labels: Array) -> Self:
        """Measure contiguous (Z, Y, X) int32 `labels`."""
        table = np.zeros((int(labels.max()) + 1, _COLUMN_COUNT), np.int64)
        table[:, _STARTS:_STOPS] = max(labels.shape)
        _accumulate_runs(labels, np.empty(labels.shape[2] + 1, np.uint32), table)
        sizes, *columns = np.split(table, [_SUMS, _STARTS, _STOPS], axis=1)
        coordinate_sums, starts, stops = map(np.ascontiguousarray, columns)
        return cls(sizes.flatten(), starts, stops, coordinate_sums)

    @property
    def centroids(self) -> Array:
        """The (n + 1, 3) mean pixel coordinates."""
        return self.coordinate_sums / self.sizes.clip(1)[:, np.newaxis]

    def get_bounding_box(self, labels: Array | int) -> tuple[slice, ...]:
        """Return the (Z, Y, X) slices of the smallest box that contains `labels`."""
        start = np.atleast_2d(self.starts[labels]).min(axis=0)
        stop = np.atleast_2d(self.stops[labels]).max(axis=0)
        return tuple(map(slice, start.tolist(), stop.tolist(), strict=True))


@kernel
def _accumulate_runs(labels: Array, run_stops: Array, table: Array) -> None:
    depth, height, width = labels.shape
    for z in range(depth):
        for y in range(height):
            row = labels[z, y]
            following = row[1:]
            run_count = 0
            for x in range(len(following)):  # without a branch, which would be unpredictable
                run_stops[np.uint32(run_count)] = x + 1
                run_count += row[x] != following[x]
            run_stops[run_count] = width
            start = 0
            for run in range(run_count + 1):
                stop: Any = np.int64(run_stops[run])
                fields = table[np.uint32(row[np.uint32(start)])]
                length = stop - start
                fields[0] += length
                fields[_SUMS] += length * z
                fields[_SUMS + 1] += length * y
                fields[_SUMS + 2] += length * (start + stop - 1) >> 1
                fields[_STARTS] = min(fields[_STARTS], z)
                fields[_STARTS + 1] = min(fields[_STARTS + 1], y)
                fields[_STARTS + 2] = min(fields[_STARTS + 2], start)
                fields[_STOPS] = z + 1
                fields[_STOPS + 1] = max(fields[_STOPS + 1], y + 1)
                fields[_STOPS + 2] = max(fields[_STOPS + 2], stop)
                start = stop
