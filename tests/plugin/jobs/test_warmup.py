import sys
import threading

import napari_basins as nb
from napari_basins.plugin.jobs import warmup


def test_no_kernel_loads_before_the_main_thread_is_idle(monkeypatch):
    compiled_parts = []
    monkeypatch.setattr(warmup, "_compile_part", lambda name, _: compiled_parts.append(name))
    idle_callbacks = []
    warm_up = warmup.WarmUp()
    warm_up.schedule(idle_callbacks.append)
    warm_up.schedule(idle_callbacks.append)
    job = threading.Thread(target=warm_up.wait_until_ready, args=[nb.Recipe.preset("nuclei")])
    job.start()
    job.join(0.1)
    assert not compiled_parts
    assert {"pandas", "numba.np.arrayobj"} <= sys.modules.keys()
    (start_thread,) = idle_callbacks
    start_thread()
    job.join()
    assert {"basins", "nuclei"} <= set(compiled_parts)
    warm_up.load_kernels()
    assert len(compiled_parts) == len(set(compiled_parts))
