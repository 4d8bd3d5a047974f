"""Queues of background jobs, whose values are applied on the main thread."""

from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Event
from typing import Any

from qtpy.compat import isalive
from qtpy.QtCore import QObject, Signal

from ...core.runtime.progress import ProgressMonitor, check_cancelled, use_monitor
from .notifications import run_command, show_error, show_warning


@dataclass(eq=False)
class Job[Value]:
    """A computation on snapshots.

    Attributes
    ----------
    compute : callable
        Runs in a thread. It must not touch a layer, a document or a widget.
    on_done : callable
        Receives the value on the main thread, unless the job was cancelled.
    key : hashable or None
        A job cancels the earlier jobs of its runner that have the same key.
    is_incremental : bool
        If both are, the earlier job finishes once started, so that a drag shows its progress.
    """

    compute: Callable[[], Value]
    on_done: Callable[[Value], object] = lambda value: None
    key: Hashable = None
    is_incremental: bool = False
    started: Event = field(default_factory=Event, init=False)
    cancelled: Event = field(default_factory=Event, init=False)


class JobRunner(QObject):
    """Runs jobs in order, on one thread, which the interpreter waits for at exit."""

    busy_changed = Signal(bool)
    progressed = Signal(str, float)
    _warned = Signal(str)
    _finished = Signal(object, object, object)

    def __init__(self) -> None:
        super().__init__()
        self._executor = ThreadPoolExecutor(1, "napari-basins")
        self._jobs: list[Job[Any]] = []
        self._warned.connect(self._show_warning)
        self._finished.connect(self._deliver_value)

    @property
    def is_busy(self) -> bool:
        """Whether a value is still to be delivered."""
        return any(not job.cancelled.is_set() for job in self._jobs)

    @property
    def is_idle(self) -> bool:
        """Whether even the cancelled jobs have stopped."""
        return not self._jobs

    def count_jobs(self, key: Hashable) -> int:
        """Return the number of jobs with `key` whose values are still to be delivered."""
        return sum(job.key == key and not job.cancelled.is_set() for job in self._jobs)

    def submit(self, job: Job[Any]) -> None:
        """Queue `job`."""
        for earlier in self._jobs:
            may_finish = job.is_incremental and earlier.is_incremental and earlier.started.is_set()
            if job.key is not None and earlier.key == job.key and not may_finish:
                earlier.cancelled.set()
        self._jobs.append(job)
        self._executor.submit(self._run_job, job)
        self.busy_changed.emit(True)

    def cancel_jobs(self, key: Hashable = None) -> None:
        """Cancel the jobs with `key`; by default all."""
        for job in self._jobs:
            if key is None or job.key == key:
                job.cancelled.set()
        self.busy_changed.emit(self.is_busy)

    def wait_for_jobs(self) -> None:
        """Block until every queued job has been computed."""
        self._executor.submit(lambda: None).result()

    def _run_job(self, job: Job[Any]) -> None:
        job.started.set()
        monitor = ProgressMonitor(self.progressed.emit, self._warned.emit, job.cancelled)
        try:
            with use_monitor(monitor):
                check_cancelled()
                value = job.compute()
        except Exception as error:
            self._finished.emit(job, None, error)
        else:
            self._finished.emit(job, value, None)

    def _deliver_value(self, job: Job[Any], value: Any, error: Exception | None) -> None:
        self._jobs.remove(job)
        try:
            if job.cancelled.is_set():
                return
            if error:
                show_error(error)
            elif _is_receiver_alive(job.on_done):
                run_command(job.on_done, value)
        finally:
            self.busy_changed.emit(self.is_busy)

    def _show_warning(self, text: str) -> None:
        show_warning(text)


def _is_receiver_alive(callback: Callable[..., object]) -> bool:
    """Return False if `callback` is a method of a widget that Qt has deleted."""
    receiver = getattr(getattr(callback, "func", callback), "__self__", None)
    return not isinstance(receiver, QObject) or isalive(receiver)
