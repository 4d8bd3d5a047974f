import numba
import numpy as np
import pytest

import napari_basins as nb
from napari_basins.core.grouping.methods import METHODS
from napari_basins.core.pipeline import precompilation


@pytest.mark.parametrize("method", METHODS)
def test_every_method_runs_on_the_generated_basins(method, monkeypatch):
    results = []
    monkeypatch.setattr(nb.Result, "labels", lambda result: results.append(result))
    precompilation.run_grouping_kernels(method, "walls")
    assert results[0].recipe.method == method


def test_only_a_cache_miss_starts_a_subprocess_and_only_once(monkeypatch):
    commands = []
    monkeypatch.setattr(precompilation, "THREAD_COUNT", 2)
    monkeypatch.setattr(precompilation, "_started_arguments", set())
    monkeypatch.setattr(precompilation.Thread, "start", lambda thread: thread.run())
    monkeypatch.setattr(precompilation, "run_module", lambda *words: commands.append(words))
    double = numba.njit(lambda value: 2 * value)
    double(1)
    with precompilation.precompile_grouping(nb.Recipe.preset("dark-walls")):
        double(1)
        assert not commands
        double(1.0)
        double(np.float32(1))
    assert commands == [(precompilation.__name__, "merge", "walls")]
