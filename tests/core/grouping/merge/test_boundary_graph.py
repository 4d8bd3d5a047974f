"""The boundary sums and the merging rounds, against literal transcriptions."""

from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_basins.core.basins.oversegmentation import Oversegmentation
from napari_basins.core.grouping.merge import face_profiles
from napari_basins.core.grouping.merge.region_graph import RegionGraph
from napari_basins.core.grouping.merge.threshold_merging import MergeHistory
from napari_basins.core.image.multichannel import MultichannelImage


def list_faces(regions):
    """Yield both pixels of each face between two regions, and its axis."""
    for near in np.ndindex(regions.shape):
        for axis in range(regions.ndim):
            far = tuple(np.add(near, np.eye(regions.ndim, dtype=int)[axis]))
            if far[axis] < regions.shape[axis] and -1 < regions[near] != regions[far] > -1:
                yield near, far, axis


@given(st.integers(0, 1000))
def test_profile_sums_match_transcription(seed):
    rng = np.random.default_rng(seed)
    relief = rng.random((9, 12), np.float32)
    regions = rng.integers(-1, 5, relief.shape, np.int32)
    padded = np.pad(relief, 8, "edge")
    expected = {}
    for near, far, axis in list_faces(regions):
        crest = far if relief[far] > relief[near] else near
        drops = []
        for distance in (1, 2, 4, 8):
            step = distance * np.eye(2, dtype=int)[axis]
            sides = [padded[*np.add(crest, 8 + sign * step)] for sign in (-1, 1)]
            drops += [relief[crest] - max(sides), relief[crest] - min(sides)]
        pair = tuple(sorted([regions[near], regions[far]]))
        row = [1, (relief[crest] - 0.5) / 2, *np.divide(drops, 2)]
        expected[pair] = expected.get(pair, 0) + np.array(row)

    image = MultichannelImage.from_array(relief)
    oversegmentation = Oversegmentation(image, image, regions[np.newaxis] + 1, relief[np.newaxis])
    pairs = sorted(expected)
    windows = np.full((len(pairs), 2), (0.5, 2), np.float32)
    areas = np.array([expected[pair][0] for pair in pairs])
    sums = face_profiles.sum_profiles(
        oversegmentation,
        np.arange(-1, 5, dtype=np.int32),
        np.array(pairs, np.int32),
        areas,
        windows,
    )
    columns = [face_profiles.AREA, face_profiles.HEIGHT, *range(-8, 0)]
    np.testing.assert_allclose(sums[:, columns], [expected[pair] for pair in pairs], atol=1e-4)


def test_sampled_faces_estimate_mean_height_in_3d():
    regions = np.repeat(np.arange(2, dtype=np.int32), 3 * 20 * 21).reshape(6, 20, 21)
    relief = np.indices(regions.shape, np.float32)[1] / 10
    image = MultichannelImage.from_array(relief, spacing=(2, 1, 1))
    sums = face_profiles.sum_profiles(
        Oversegmentation(image, image, regions + 1, relief),
        np.arange(-1, 2, dtype=np.int32),
        np.array([[0, 1]], np.int32),
        np.array([20 * 21]),
        np.array([[0, 1]], np.float32),
    )
    assert sums[0, face_profiles.AREA] == pytest.approx(20 * 21)
    assert sums[0, face_profiles.HEIGHT] == pytest.approx(relief[0].sum(), rel=0.05)


@pytest.mark.parametrize("shape", [(1, 9, 12), (7, 5, 6)])
def test_sums_do_not_depend_on_the_blocks(monkeypatch, rng, shape):
    relief = rng.random(shape, np.float32)
    image = MultichannelImage.from_array(relief)
    oversegmentation = Oversegmentation(image, image, rng.integers(0, 4, shape, np.int32), relief)
    lut = np.arange(-1, 3, dtype=np.int32)
    adjacency = oversegmentation.adjacency
    order = adjacency.pairs.sum(axis=1).argsort()
    arguments = lut, adjacency.pairs[order] - 1, adjacency.areas[order], np.ones((3, 2), np.float32)
    monkeypatch.setattr(face_profiles, "_BLOCK_PIXELS", 1)
    sums = face_profiles.sum_profiles(oversegmentation, *arguments)
    monkeypatch.setattr(face_profiles, "_BLOCK_PIXELS", relief.size)
    np.testing.assert_array_equal(sums, face_profiles.sum_profiles(oversegmentation, *arguments))


def merge_chain(sizes, costs, thresholds, groups=None):
    """Agglomerate a path graph by the mean cost of its edges."""
    nodes = np.arange(len(sizes), dtype=np.int32)
    graph = RegionGraph(
        np.column_stack([nodes[:-1], nodes[1:]]),
        np.column_stack([np.ones(len(costs)), costs]).astype(np.float32),
        np.array(sizes, np.float32)[:, np.newaxis],
    )
    history = MergeHistory(len(sizes))
    history.merge_regions(graph, lambda graph: graph.edge_sums[:, 1].copy(), thresholds, groups)
    return history


def test_small_region_joins_one_neighbor_in_a_round():
    assert merge_chain([50, 1, 50], [0.2, 0.1], [0, 1]).lut.tolist() == [0, 1, 1]


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(0, 4), st.booleans()), min_size=2))
def test_merges_span_each_group_in_ascending_order(nodes):
    sizes, costs, starts_group = zip(*nodes, strict=True)
    groups = np.cumsum(starts_group)
    history = merge_chain(sizes, costs[1:], count(-1), groups)
    assert history.lut.tolist() == (groups - groups[0]).tolist()
    assert len(history.pairs) == len(nodes) - len(set(groups))
    assert (np.diff(history.heights) >= 0).all()
