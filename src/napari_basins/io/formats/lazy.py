"""Large files as Dask arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.runtime.compilation import Array
from ...core.runtime.optional import import_optional
from .base import count_bytes

LARGE_BYTES = 1 << 26  # files that allow partial reads are lazy above this size

_MIN_TASK_SIDE = 512  # pixels; Dask's overhead per task dominates below this

type Box = tuple[slice, ...]  # one slice per axis, with a start and a stop, and step 1


@dataclass(frozen=True)
class BoxReader:
    """An array that is read box by box.

    `read_box` must be picklable and open its file by an absolute path, so that it runs on any
    worker.
    """

    read_box: Callable[[Box], Array]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def __getitem__(self, key: tuple[int | slice, ...]) -> Array:
        """Read by one integer or slice per axis, as Dask passes them."""
        selections = [range(length)[item] for item, length in zip(key, self.shape, strict=True)]
        ranges = [range(s, s + 1) if isinstance(s, int) else s for s in selections]
        shape = [len(s) for s in selections if isinstance(s, range)]
        if not all(ranges):
            return np.empty(shape, self.dtype)
        block = self.read_box(tuple(slice(min(r), max(r) + 1) for r in ranges))
        return block[tuple(slice(None, None, r.step) for r in ranges)].reshape(shape)

    def load(self) -> Any:
        """Return a NumPy array, or a Dask array above `LARGE_BYTES`."""
        if count_bytes(self.shape, self.dtype) > LARGE_BYTES:
            return wrap_chunked_array(self)
        return self.read_box(tuple(slice(0, length) for length in self.shape))


def wrap_chunked_array(array: Any) -> Any:
    """Wrap a Zarr array or a `BoxReader` in a Dask array. A task reads several small chunks."""
    chunks = list(array.chunks)
    for axis in sorted(range(array.ndim), key=array.shape.__getitem__)[-2:]:
        chunks[axis] *= max(1, _MIN_TASK_SIDE // chunks[axis])
    return import_optional("dask.array", "large").from_array(
        array,
        chunks,
        name=False,
        fancy=False,
        meta=np.empty((0,) * array.ndim, array.dtype),
        inline_array=True,
    )


def get_plane_chunks(axes: Sequence[str], shape: Sequence[int]) -> tuple[int, ...]:
    """Return the chunk shape of an array that is stored as whole planes."""
    return tuple(n if axis in ("Y", "X", "S") else 1 for axis, n in zip(axes, shape, strict=True))
