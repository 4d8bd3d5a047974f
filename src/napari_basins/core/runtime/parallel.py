"""Parallel maps on one shared thread pool.

Work is partitioned by the data alone, so results do not depend on the number of threads.
"""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numba

from .progress import check_cancelled

THREAD_COUNT: int = numba.config.NUMBA_NUM_THREADS
SLAB_PIXELS = 1 << 17

_executor = ThreadPoolExecutor(THREAD_COUNT, thread_name_prefix="basins")


def map_parallel[Item, Value](
    function: Callable[[Item], Value], items: Sequence[Item]
) -> list[Value]:
    """Return ``[function(item) for item in items]``, checking for cancellation between items."""
    queue = deque(enumerate(items))
    results: dict[int, Value] = {}

    def process_queue() -> None:
        while True:
            check_cancelled()
            try:
                index, item = queue.popleft()
            except IndexError:
                return
            results[index] = function(item)

    # Unlike in `Executor.map`, the calling thread takes items too, so nested calls cannot deadlock.
    futures = [_executor.submit(process_queue) for _ in range(min(THREAD_COUNT, len(items)) - 1)]
    try:
        process_queue()
    finally:
        queue.clear()
        for future in futures:
            if not future.cancel():
                future.result()
    return [results[index] for index in range(len(items))]


def map_slabs[Value](
    function: Callable[[int, int], Value], count: int, size: int = SLAB_PIXELS
) -> list[Value]:
    """Call ``function(start, stop)`` on consecutive slabs of `size` that cover ``range(count)``."""
    size = max(size, 1)
    starts = range(0, count, size)
    return map_parallel(lambda start: function(start, min(start + size, count)), starts)


def map_rows[Value](
    function: Callable[[int, int], Value], shape: Sequence[int], pixels: int = SLAB_PIXELS
) -> list[Value]:
    """Call `map_slabs` on the rows ``z * Y + y`` of a (Z, Y, X) shape, about `pixels` at a time."""
    depth, height, width = shape
    return map_slabs(function, depth * height, pixels // width)
