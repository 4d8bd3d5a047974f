import numpy as np
import pytest
from phantoms import make_patchwork
from sklearn.cluster._spectral import discretize
from sklearn.metrics import adjusted_rand_score

import napari_basins as nb
from napari_basins.core.grouping.ncut import method
from napari_basins.core.grouping.ncut.similarity import compute_intervening_contours
from napari_basins.core.grouping.ncut.spectral import (
    compute_cut_value,
    compute_leading_eigenpairs,
    discretize_eigenvectors,
)

TILES = np.arange(1, 65).reshape(8, 8).repeat(6, 0).repeat(6, 1)


def test_symmetric_quadrants_give_the_same_cut_each_time():
    image = np.kron([[0, 1], [1, 0]], np.ones((24, 24)))
    cuts = [nb.ncut(image, TILES).labels(4) for _ in range(10)]
    assert all(np.array_equal(cut, cuts[0]) for cut in cuts)
    assert nb.compare(cuts[0], np.kron([[1, 2], [3, 4]], np.ones((24, 24))))["covering"] == 1


@pytest.mark.parametrize("basins", [[1, 1, 1, 1], [1, 1, 2, 2], [1, 2, 3, 3], [1, 2, 0, 3]])
def test_few_or_isolated_basins(basins):
    grouping = nb.ncut([[0, 1, 5, 9]], [basins])
    assert grouping.counts == range(1, max(basins) + 1)
    assert [grouping.labels(k).max() for k in grouping.counts] == list(grouping.counts)


@pytest.mark.parametrize("scale", [1, 255, 65535])
def test_two_noisy_halves_at_any_scale(scale, rng):
    truth = np.indices((64, 64))[1] // 32
    result = nb.segment(scale * rng.normal(truth, 0.1), "ncut")
    assert nb.compare(result.labels(2), truth)["covering"] > 0.98


def test_one_eigendecomposition_serves_all_counts(monkeypatch):
    calls = []
    monkeypatch.setattr(
        method,
        "compute_leading_eigenpairs",
        lambda *a: calls.append(1) or compute_leading_eigenpairs(*a),
    )
    result = nb.segment(make_patchwork(4, 0)[0], "ncut")
    assert [result.labels(k).max() for k in (2, 3, 4)] == [2, 3, 4]
    assert len(calls) == 1


def test_the_eigenvalues_bound_each_cut_from_below():
    result = nb.segment(make_patchwork(5, 1, color=True)[0], "ncut", channel_axis=-1)
    bounds = np.cumsum(1 - result.grouping.eigenvalues)
    assert (result.grouping.measures["cut"] >= bounds - 1e-9).all()
    assert np.array_equal(result.curve["cut"], result.grouping.measures["cut"][1:])


def test_rotation_agrees_with_scikit_learn_and_the_cut_with_its_definition(rng):
    truth = rng.integers(0, 4, 60)
    weights = rng.random((60, 60)) * np.where(truth == truth[:, None], 1, 0.1)
    weights += weights.T
    _, vectors = compute_leading_eigenpairs(weights, 4)
    classes = discretize_eigenvectors(vectors, np.ones(60))
    assert adjusted_rand_score(classes, discretize(vectors, random_state=0)) == 1
    fractions = [
        weights[classes == k][:, classes != k].sum() / weights[classes == k].sum() for k in range(4)
    ]
    assert compute_cut_value(weights, classes) == pytest.approx(sum(fractions))


def test_a_contour_counts_only_between_the_centroids():
    contours = np.zeros((1, 9, 9), np.float32)
    contours[0, :, 4] = 7
    centroids = np.array([[0, 1, 1], [0, 7, 3], [0, 4, 8]], float)
    pairs = np.array([[0, 1], [0, 2], [1, 2]], np.int32)
    assert compute_intervening_contours(contours, centroids, pairs).tolist() == [0, 7, 7]


def test_a_mask_in_more_pieces_than_groups(rng):
    mask = np.indices((40, 40)).sum(axis=0) % 2 == 0
    assert nb.segment(rng.random((40, 40)), "ncut", mask=mask).labels(32).max() == 32
