"""Keeps BLAS on one thread while this package computes.

Idle BLAS threads spin on the cores that the pool of `parallel` needs, and their number changes the
rounding of sums.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_lock = Lock()
_limits = ExitStack()
_context_count = 0


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit every loaded BLAS to one thread, until the last such context of any thread ends."""
    global _context_count
    with _lock:
        _limits.enter_context(_scan_libraries(len(sys.modules)).limit(limits=1, user_api="blas"))
        _context_count += 1
    try:
        yield
    finally:
        with _lock:
            _context_count -= 1
            if not _context_count:
                _limits.close()


@lru_cache(maxsize=1)
def _scan_libraries(module_count: int) -> ThreadpoolController:
    """Scan again, which takes milliseconds, only after an import has changed `module_count`."""
    return ThreadpoolController()
