"""Where a Dask graph is computed, and its progress."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...core.runtime.optional import import_optional
from ...core.runtime.parallel import THREAD_COUNT
from ...core.runtime.progress import get_monitor, report_progress, use_monitor

_MAX_THREADS = 8  # each holds one chunk in memory
_CONNECT_TIMEOUT = 10  # seconds


@contextmanager
def use_scheduler(address: str | None) -> Iterator[None]:
    """Compute on the dask.distributed cluster at `address`, or else on local threads."""
    if address:
        with import_optional("distributed", "large").Client(address, timeout=_CONNECT_TIMEOUT):
            yield
        return
    monitor = get_monitor()

    def report_task(key: Any, value: Any, graph: Any, state: Any, worker: Any) -> None:
        finished_count = len(state["finished"])
        pending_count = len(state["waiting"]) + len(state["ready"])
        with use_monitor(monitor):
            report_progress("Labelling chunks", finished_count / (finished_count + pending_count))

    with (
        import_optional("dask", "large").config.set(num_workers=min(THREAD_COUNT, _MAX_THREADS)),
        import_optional("dask.callbacks", "large").Callback(posttask=report_task),
    ):
        yield
