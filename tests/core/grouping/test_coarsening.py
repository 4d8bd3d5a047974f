import numpy as np
import pytest

import napari_basins as nb
from napari_basins.core.grouping.merge import appearance_cost


@pytest.mark.parametrize("preset", ["regions", "ncut"])
@pytest.mark.parametrize("shape", [(120, 120), (24, 48, 48)])
def test_coarsening_keeps_the_regions_and_every_count(monkeypatch, rng, preset, shape):
    monkeypatch.setattr(appearance_cost, "_MAX_HISTOGRAM_BASINS", 20)
    y, x = np.indices(shape)[-2:]
    truth = 2 * (y >= shape[-2] // 2) + (x >= shape[-1] // 3)
    recipe = nb.Recipe.preset(preset).replace(level=0, min_size=4)
    result = nb.segment(rng.normal(truth, 0.3), recipe)
    assert result.basins.max() > 100
    assert nb.compare(result.labels(4), truth)["covering"] > 0.9
    if preset == "regions":
        assert result.counts == range(1, result.basins.max() + 1)
        finer = result.labels(result.counts[-1] // 2)
        assert nb.objects(finer).max() == finer.max()
