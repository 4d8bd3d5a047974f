import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as stn
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist
from skimage.metrics import variation_of_information
from sklearn.metrics import rand_score

import napari_basins as nb
from napari_basins.core.evaluation.matching import match_points

images = stn.arrays(np.uint8, (5, 6), elements=st.integers(0, 4))


def make_halves(column):
    return 1 + (np.indices((300, 400))[1] >= column)


@given(images, images)
def test_region_scores_against_oracles(labels, truth):
    scores = nb.compare(labels, truth)
    assert scores["Rand index"] == pytest.approx(rand_score(truth.ravel(), labels.ravel()))
    assert scores["variation of information"] == pytest.approx(
        variation_of_information(truth, labels).sum(), abs=1e-9
    )

    def compute_iou(a, b):
        return ((labels == a) & (truth == b)).sum() / ((labels == a) | (truth == b)).sum()

    predicted = np.unique(labels)
    true = np.unique(truth)
    assert scores["covering"] == pytest.approx(
        sum((truth == b).mean() * max(compute_iou(a, b) for a in predicted) for b in true)
    )
    match_count = sum(compute_iou(a, b) > 0.5 for a in predicted if a for b in true if b)
    object_count = (predicted > 0).sum() + (true > 0).sum()
    assert scores["object F1"] == pytest.approx(
        2 * match_count / object_count if object_count else 1
    )


def test_dice_pairs_classes_whatever_their_numbers():
    assert nb.compare([[7, 7, 7, 3]], [[1, 1, 2, 2]])["Dice"] == pytest.approx((0.8 + 2 / 3) / 2)


@pytest.mark.parametrize(("shift", "expected"), [(0, 1), (3, 1), (4, 0)])
def test_boundaries_match_within_the_tolerance(shift, expected):
    assert nb.compare(make_halves(200 + shift), make_halves(200))["F"] == expected


def test_a_boundary_pixel_matches_only_once():
    scores = nb.compare(make_halves(198) + make_halves(202), make_halves(200))
    assert (scores["precision"], scores["recall"]) == pytest.approx((0.5, 1), abs=0.01)


def test_pooled_and_averaged_scores_differ():
    scores = nb.compare(make_halves(100) + make_halves(300), [make_halves(100), make_halves(300)])
    assert (scores["F"], scores["mean F"]) == pytest.approx((1, 2 / 3))


def test_other_shapes_are_rejected():
    with pytest.raises(ValueError, match=r"\(2, 3\)"):
        nb.compare(np.ones((2, 2)), np.ones((2, 3)))


@given(st.sampled_from([(30, 30), (5, 12, 12)]), st.integers(0, 10**6), st.floats(0, 4))
def test_the_matching_is_as_large_as_scipys(shape, seed, max_distance):
    rng = np.random.default_rng(seed)
    ramp = np.linspace(0.15, 0.4, shape[-1])
    points, others = (np.argwhere(rng.random(shape) < p) for p in (ramp, ramp[::-1]))
    is_edge = cdist(points, others) <= max_distance
    is_matched = match_points(points, others, max_distance)
    for rows in (is_edge, is_edge[is_matched]):
        assert (maximum_bipartite_matching(csr_array(rows)) >= 0).sum() == is_matched.sum()
