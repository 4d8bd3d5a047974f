import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as stn
from skimage.graph import MCP_Geometric
from skimage.measure import label

from napari_basins.core.basins.growth import grow_regions, keep_largest_components


def test_a_pixel_joins_the_seed_with_the_cheapest_path():
    costs = np.ones((5, 20, 30), np.float32)
    costs[:, 4:, 12] = np.inf
    spacing = np.array([2.5, 1, 1])
    positions = [(0, 18, 9), (4, 10, 28), (2, 1, 1)]
    seeds = np.zeros(costs.shape, np.int32)
    seeds[*np.transpose(positions)] = [1, 2, 3]
    labels, totals = grow_regions(seeds, costs, spacing)

    finder = MCP_Geometric(costs, sampling=tuple(spacing))
    expected = np.array([finder.find_costs([position])[0].copy() for position in positions])
    np.testing.assert_allclose(totals, expected.min(axis=0), rtol=1e-5)
    np.testing.assert_allclose(np.choose((labels - 1).clip(0), expected), totals, rtol=1e-5)
    assert np.array_equal(labels == 0, np.isinf(costs))


@given(
    stn.arrays(
        np.int32,
        stn.array_shapes(min_dims=3, max_dims=3, min_side=2, max_side=6),
        elements=st.integers(0, 3),
        fill=st.nothing(),
    )
)
def test_each_label_keeps_its_largest_piece(labels):
    expected = np.zeros_like(labels)
    for value in np.unique(labels[labels > 0]):
        pieces = label(labels == value, connectivity=1)
        expected[pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()] = value
    assert np.array_equal(keep_largest_components(labels.copy()), expected)
