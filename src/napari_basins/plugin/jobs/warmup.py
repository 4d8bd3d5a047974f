"""Compiles the kernels into numba's disk cache, in subprocesses.

In a thread, the compiler would hold the GIL and the lock that napari's own kernels need.
"""

import gc
import sys
from collections.abc import Callable
from functools import partial
from itertools import batched
from threading import Event, Lock, Thread

import numpy as np
import psutil

from ...core.pipeline.precompilation import run_grouping_kernels, run_module
from ...core.pipeline.recipe import Recipe
from ...core.regions.labels import apply_lut
from ...core.runtime.progress import report_progress

_POLL_INTERVAL = 0.02  # seconds
_BACKGROUND_PROCESS_COUNT = 2
_LOWEST_PRIORITY = getattr(psutil, "IDLE_PRIORITY_CLASS", 19)  # Windows has no nice values


class WarmUp:
    """Compiles the kernels, and then loads them, so that the first run does not wait for that."""

    def __init__(self) -> None:
        self._is_started = Event()
        self._lock = Lock()
        self._ready_events: dict[str, Event] = {}
        self._is_scheduled = False

    def schedule(self, call_when_idle: Callable[[Callable[[], None]], object]) -> None:
        """Start the warm-up, once in a process. Call this on the main thread.

        Loading a kernel takes numba's lock and then imports modules, while napari's start-up does
        both in the opposite order. To avoid that deadlock, the shared modules are imported here,
        and the thread starts only through `call_when_idle`.
        """
        if self._is_scheduled:
            return
        from napari.layers import Labels

        self._is_scheduled = True
        Labels(apply_lut(np.zeros(1, np.uint8), np.zeros((2, 2), np.int32)))
        call_when_idle(self._start_thread)

    def wait_until_ready(self, recipe: Recipe) -> None:
        """Block until the kernels of `recipe` are loaded, or the calling job is cancelled."""
        if not self._is_scheduled:
            return
        method = recipe.cue if recipe.method == "merge" else recipe.method
        names = ["basins", _SHARED_PARTS.get(method, method)]
        _wait_for_event(self._is_started)
        for ready in [self._start_part(name, is_urgent=True) for name in names if name in _PARTS]:
            _wait_for_event(ready)

    def load_kernels(self) -> None:
        """Compile and load all kernels, a few parts at a time."""
        for names in batched(_PARTS, _BACKGROUND_PROCESS_COUNT, strict=False):
            for ready in [self._start_part(name, is_urgent=name == "basins") for name in names]:
                ready.wait()

    def _start_thread(self) -> None:
        self._is_started.set()
        Thread(target=self.load_kernels, daemon=True).start()

    def _start_part(self, name: str, is_urgent: bool) -> Event:
        """Start compiling a part, unless that has begun. The event is set once it is loaded.

        A part that no job needs yet gets only the processor time that the others leave.
        """

        def load_part() -> None:
            try:
                _compile_part(name, is_urgent)
            finally:
                self._ready_events[name].set()

        with self._lock:
            if name not in self._ready_events:
                self._ready_events[name] = Event()
                Thread(target=load_part, daemon=True).start()
            return self._ready_events[name]


WARM_UP = WarmUp()


def _wait_for_event(event: Event) -> None:
    while not event.wait(_POLL_INTERVAL):
        report_progress("Preparing (slow only once)", 0)


def _compile_part(name: str, is_urgent: bool) -> None:
    run_module(__name__, name, "urgent" if is_urgent else "idle")
    _PARTS[name]()


def _generate_noise(side: int) -> np.ndarray:
    return np.random.default_rng(0).random((side, side), np.float32)


def _run_basin_kernels() -> None:
    import napari_basins as nb

    image = _generate_noise(24)
    smoothed = nb.smooth(image, "gaussian", mask=image > 0.1)
    basins = nb.oversegment(nb.relief(smoothed), level=0.01, min_size=4)
    apply_lut(np.zeros(basins.size, np.uint16), basins)
    nb.smooth(image)


def _run_edit_kernels() -> None:
    import napari_basins as nb

    from ...core.annotation.basin_map import BasinMap

    result = nb.segment(_generate_noise(48), "regions")
    BasinMap(result).select_region((0, 0, 0), 1, result.suggested)
    nb.propagate(result, np.diag(np.arange(48) // 16))


# Named by the grouping method or cue that needs them, in the order of the background warm-up.
_PARTS: dict[str, Callable[[], None]] = {
    "basins": _run_basin_kernels,
    "cluster": partial(run_grouping_kernels, "cluster", "appearance"),
    "nuclei": partial(run_grouping_kernels, "nuclei", "appearance"),
    "walls": partial(run_grouping_kernels, "merge", "walls"),
    "appearance": partial(run_grouping_kernels, "merge", "appearance"),
    "ncut": partial(run_grouping_kernels, "ncut", "appearance"),
    "edits": _run_edit_kernels,
}
_SHARED_PARTS = {"cells": "nuclei"}

if __name__ == "__main__":
    gc.disable()  # the compiler allocates millions of objects, and this process is short-lived
    part_name, priority = sys.argv[1:]
    if priority == "idle":
        psutil.Process().nice(_LOWEST_PRIORITY)
    _PARTS[part_name]()
