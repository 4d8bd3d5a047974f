import os
import subprocess
import sys

import pytest


def run_script(script, **environment):
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_a_job_that_cannot_fit_is_refused_under_a_memory_cap():
    script = (
        "import resource, psutil, numpy as np, napari_basins as nb; nb.segment(np.eye(9));"
        "cap = psutil.Process().memory_info().vms + 2**29;"
        "resource.setrlimit(resource.RLIMIT_AS, (cap, cap));"
        "nb.segment(np.zeros((8192, 8192), np.uint8))"
    )
    assert "MemoryError: An image of 67,108,864 pixels needs about" in run_script(script).stderr


def test_it_runs_where_no_cache_can_be_written():
    script = (
        "from numba.core.caching import CacheImpl; CacheImpl._locator_classes = [];"
        "import napari_basins as nb; print(nb.objects([[1, 0, 1]]).max())"
    )
    assert run_script(script).stdout.strip() == "2"
