import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from oracles import same_partition
from scipy.cluster.hierarchy import fcluster, linkage

import napari_basins as nb
from napari_basins.core.basins.oversegmentation import Oversegmentation
from napari_basins.core.features.attributes import ATTRIBUTES, compute_standardized_attributes
from napari_basins.core.image.multichannel import MultichannelImage

ATTRIBUTE_ORACLES = {
    "size": lambda pixels: [len(pixels)],
    "mean": lambda pixels: pixels.mean(axis=0),
    "variance": lambda pixels: pixels.var(axis=0),
    "std": lambda pixels: pixels.std(axis=0),
    "spread": lambda pixels: np.ptp(pixels, axis=0),
    "min": lambda pixels: pixels.min(axis=0),
    "max": lambda pixels: pixels.max(axis=0),
}
STANDARDIZATION_ORACLES = {
    None: lambda x: x,
    "z-score": lambda x: (x - x.mean()) / x.std(ddof=1),
    "range": lambda x: (x - x.min()) / (x.max() - x.min()),
    "max": lambda x: x / x.max(),
    "sum": lambda x: x / x.sum(),
}


@pytest.fixture
def scene(rng):
    return rng.random((24, 24, 3)), nb.oversegment(rng.random((24, 24)))


def compute_attribute(image, basins, name):
    return np.array(
        [ATTRIBUTE_ORACLES[name](image[basins == b]) for b in range(1, basins.max() + 1)]
    )


@pytest.mark.parametrize("standardize", STANDARDIZATION_ORACLES)
def test_attributes_are_standardized_with_their_channels_pooled(scene, standardize):
    image, basins = scene
    multichannel = MultichannelImage.from_array(image, -1)
    statistics = Oversegmentation.from_basins(multichannel, basins).statistics
    rows, _ = compute_standardized_attributes(statistics, [*ATTRIBUTES], standardize)
    expected = [
        STANDARDIZATION_ORACLES[standardize](compute_attribute(image, basins, name))
        for name in ATTRIBUTES
    ]
    np.testing.assert_allclose(rows, np.hstack(expected), atol=1e-9)


@pytest.mark.parametrize("method", ["single", "complete", "average", "ward"])
def test_cuts_agree_with_scipy(scene, method):
    image, basins = scene
    grouping = nb.cluster(image, basins, linkage=method, channel_axis=-1)
    tree = linkage(
        np.hstack([compute_attribute(image, basins, name) for name in ("mean", "std")]), method
    )
    for count in (1, 2, 7, 30):
        assert same_partition(grouping.lut(count)[1:], fcluster(tree, count, "maxclust"))


def test_a_callable_attribute_equals_its_named_form(scene):
    image, basins = scene
    custom, named = (nb.cluster(image, basins, [a], channel_axis=-1) for a in (np.max, "max"))
    assert np.array_equal(custom.lut(5), named.lut(5))


@given(arrays(np.int8, (3, 5), elements=st.integers(0, 2)))
def test_the_larger_part_of_each_split_keeps_its_label(image):
    grouping = nb.cluster(image, np.arange(15).reshape(3, 5) + 1, ["mean"])
    assert grouping.counts == range(1, 16)
    for count in range(2, 16):
        before, after = grouping.labels(count - 1), grouping.labels(count)
        assert np.array_equal(before != after, after == count)
        (parent,) = np.unique(before[after == count])
        assert (after == parent).sum() >= (after == count).sum()


def test_user_basins_may_have_any_numbers():
    grouping = nb.cluster([[5, 0, 0, 9, 0]], [[0, 3, 3, 70000, 8]], ["mean"])
    assert grouping.labels(2).tolist() == [[0, 1, 1, 2, 1]]


def test_a_zero_basin_is_its_own_class_under_cosine():
    image = np.array([[[0, 0], [1, 0], [2, 0.1]]])
    grouping = nb.cluster(image, [[1, 2, 3]], ["mean"], None, "cosine", "average", channel_axis=-1)
    assert grouping.labels(2).tolist() == [[2, 1, 1]]


@pytest.mark.parametrize("count", [0, 3])
def test_a_count_outside_the_range_is_rejected(count):
    with pytest.raises(ValueError, match=r"1\.\.2"):
        nb.cluster([[1, 2]], [[1, 2]]).labels(count)
