from collections import defaultdict

import numpy as np
import pytest

from napari_basins.core.regions.adjacency import RegionAdjacency

SPACING = np.array([3, 2.0, 1])


def measure_face_by_face(basins, images):
    faces = defaultdict(list)
    for axis in range(3):
        labels = np.moveaxis(basins, axis, 0)
        values = np.moveaxis(images, axis + 1, 1)
        heights = np.maximum(values[:, 1:], values[:, :-1]).reshape(len(images), -1).T
        for a, b, height in zip(labels[1:].flat, labels[:-1].flat, heights, strict=True):
            if a and b and a != b:
                faces[min(a, b), max(a, b)].append((SPACING.prod() / SPACING[axis], *height))
    tables = {pair: np.array(rows) for pair, rows in faces.items()}
    return {
        pair: [table[:, 1].min(), table[:, 0].sum(), *table[:, 0] @ table[:, 1:]]
        for pair, table in tables.items()
    }


def assert_adjacency_equal(adjacency, expected):
    pairs = list(map(tuple, adjacency.pairs))
    assert sorted(pairs) == sorted(expected)
    assert np.all(np.diff(adjacency.pairs[:, 0]) >= 0)
    actual = np.column_stack([adjacency.pass_heights, adjacency.sums])
    np.testing.assert_allclose(actual, [expected[pair] for pair in pairs], rtol=1e-5)


@pytest.mark.parametrize("shape", [(1, 40, 50), (35, 18, 20), (6, 1, 30), (6, 30, 1)])
def test_sums_agree_with_a_loop_over_faces(rng, shape):
    basins = rng.integers(0, 150, shape, np.int32)
    images = rng.random((2, *shape), np.float32)
    adjacency = RegionAdjacency.from_basins(basins, images, SPACING)
    assert_adjacency_equal(adjacency, measure_face_by_face(basins, images))
    lut = np.r_[0, rng.integers(0, 9, 149)]
    assert_adjacency_equal(adjacency.relabel(lut), measure_face_by_face(lut[basins], images))


def test_a_single_region_has_no_pairs():
    basins = np.ones((1, 3, 3), np.int32)
    adjacency = RegionAdjacency.from_basins(basins, np.zeros((1, 3, 3), np.float32), SPACING)
    assert adjacency.pairs.shape == adjacency.relabel(np.arange(2)).pairs.shape == (0, 2)
