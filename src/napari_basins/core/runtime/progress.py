"""Progress reports, warnings and cancellation of a run."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import Event


class CancelledError(Exception):
    """The run was cancelled."""


@dataclass(frozen=True)
class ProgressMonitor:
    """The callbacks of a run, and the event that cancels it."""

    on_progress: Callable[[str, float], object] = lambda name, fraction: None
    on_warning: Callable[[str], object] = lambda text: warnings.warn(text, stacklevel=4)
    cancel: Event = field(default_factory=Event)


_DEFAULT_MONITOR = ProgressMonitor()
_monitor: ContextVar[ProgressMonitor] = ContextVar("monitor", default=_DEFAULT_MONITOR)


@contextmanager
def use_monitor(monitor: ProgressMonitor) -> Iterator[None]:
    """Send the progress and warnings of the current context to `monitor`."""
    token = _monitor.set(monitor)
    try:
        yield
    finally:
        _monitor.reset(token)


def get_monitor() -> ProgressMonitor:
    """Return the monitor of the current context."""
    return _monitor.get()


def check_cancelled() -> None:
    """Raise `CancelledError` if the monitor's `cancel` event is set."""
    if _monitor.get().cancel.is_set():
        raise CancelledError


def report_progress(stage: str, fraction: float) -> None:
    """Report that `stage` starts, with `fraction` of the run complete."""
    check_cancelled()
    _monitor.get().on_progress(stage, fraction)


def emit_warning(text: str) -> None:
    """Send a warning about the input to the monitor; by default, to `warnings.warn`."""
    _monitor.get().on_warning(text)
