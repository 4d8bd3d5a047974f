"""Compiles a grouping method's kernels on another core, while a first run compiles the watershed's.

numba compiles one kernel at a time in each process, so a subprocess fills its disk cache.
"""

import gc
import subprocess
import sys
from contextlib import AbstractContextManager, suppress
from threading import Thread

import numpy as np
from numba.core import event

from ..image.multichannel import MultichannelImage
from ..runtime.parallel import THREAD_COUNT
from .recipe import Recipe
from .stages import Pipeline

_GRID_SIDE = 36  # basins of 2×2 pixels
_DISK_PITCH = 24  # pixels; without objects, `nuclei` would skip half of its kernels
_NOISE_SIGMA = 0.1  # of the disks' contrast

_started_arguments: set[tuple[str, str]] = set()


def precompile_grouping(recipe: Recipe) -> AbstractContextManager[object]:
    """Return a context that starts that subprocess when a kernel is missing from the cache."""
    return event.install_listener("numba:compile", _CacheMissListener(recipe))


def run_grouping_kernels(method: str, cue: str) -> None:
    """Group given basins of noisy disks, which calls no kernel of the watershed."""
    basins = np.arange(1, _GRID_SIDE**2 + 1).reshape(-1, _GRID_SIDE).repeat(2, 0).repeat(2, 1)
    offsets = np.indices(basins.shape) % _DISK_PITCH - _DISK_PITCH // 2
    disks = np.hypot(*offsets) < _DISK_PITCH // 4
    image = np.random.default_rng(0).normal(disks, _NOISE_SIGMA)
    recipe = Recipe(smoothing="none", method=method, cue=cue)
    Pipeline(MultichannelImage.from_array(image), basins).run(recipe).labels()


def run_module(name: str, *arguments: str) -> None:
    """Run a module in a subprocess. If that fails, its kernels are compiled on demand instead."""
    with suppress(OSError):
        subprocess.run(
            [sys.executable, "-P", "-m", name, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )


class _CacheMissListener(event.Listener):
    def __init__(self, recipe: Recipe) -> None:
        self._arguments = recipe.method, recipe.cue

    def on_start(self, compile_event: event.Event) -> None:
        if THREAD_COUNT > 1 and self._arguments not in _started_arguments:
            _started_arguments.add(self._arguments)
            Thread(target=run_module, args=(__name__, *self._arguments), daemon=True).start()

    def on_end(self, compile_event: event.Event) -> None:
        pass


if __name__ == "__main__":
    gc.disable()  # the compiler allocates millions of objects, and this process is short-lived
    run_grouping_kernels(*sys.argv[1:])
