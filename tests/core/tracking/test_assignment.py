"""The sparse assignment, against SciPy's dense one."""

import numpy as np
import pytest
from scipy import optimize, sparse

from napari_basins.core.tracking.assignment import match_rows


@pytest.mark.parametrize("density", [0.01, 0.05, 0.3])
@pytest.mark.parametrize("seed", range(5))
def test_the_matching_has_the_least_cost(seed, density):
    rng = np.random.default_rng(seed)
    link_costs = rng.integers(1, 9, (80, 60)) * (rng.random((80, 60)) < density)
    costs = np.hstack([link_costs, 10 * np.eye(80)])
    matches = match_rows(sparse.csr_array(costs))
    dense_costs = np.where(costs > 0, costs, np.inf)
    assert len(set(matches)) == 80
    expected = dense_costs[optimize.linear_sum_assignment(dense_costs)].sum()
    assert dense_costs[np.arange(80), matches].sum() == expected
