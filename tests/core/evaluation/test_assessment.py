import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from phantoms import make_patchwork
from scipy.signal import find_peaks

import napari_basins as nb


@pytest.mark.parametrize("error", ["distance", "squared"])
@pytest.mark.parametrize("shape", [(20, 24, 3), (5, 8, 8, 1)])
def test_agrees_with_a_literal_transcription(rng, error, shape):
    image = rng.random(shape) * 255
    mask = rng.random(shape[:-1]) > 0.1
    basins = nb.oversegment(image[..., 0], mask=mask)
    grouping = nb.cluster(image, basins, channel_axis=-1)
    curve = nb.assess(image, grouping, range(1, 41), error, channel_axis=-1)
    for index, count in enumerate(curve.counts):
        for name, value in oracles.compute_assessments(
            image, grouping.labels(count), error
        ).items():
            assert curve[name][index] == pytest.approx(value, 1e-6)


def test_counts_are_clamped_with_a_warning():
    with pytest.warns(UserWarning, match=r"2\.\.3"):
        curve = nb.assess([[1, 5, 9]], nb.cluster([[1, 5, 9]], [[1, 2, 3]]))
    assert curve.counts.tolist() == [2, 3]


def test_a_custom_assessment_receives_the_class_areas():
    grouping = nb.cluster([[1, 5, 6]], [[1, 2, 3]])
    functions = {"max area": lambda areas, _: areas.max()}
    curve = nb.assess([[1, 5, 6]], grouping, [1, 2, 3], functions=functions)
    assert curve["max area"].tolist() == [3, 2, 1]


@given(st.lists(st.integers(0, 6), min_size=1, max_size=20))
def test_minima_are_ranked_as_scipy_ranks_peaks(values):
    curve = nb.Curve(np.arange(len(values)), {"Q": np.array(values, float)})
    _, peaks = find_peaks(-curve["Q"], prominence=0, plateau_size=1)
    expected = peaks["left_edges"][np.argsort(-peaks["prominences"], kind="stable")]
    assert curve.local_minima("Q") == expected.tolist()


def test_the_largest_gap_separates_three_clusters():
    image = [[0, 1, 50, 51, 99, 98]]
    grouping = nb.cluster(image, [[1, 2, 3, 4, 5, 6]], linkage="single")
    assert nb.assess(image, grouping, range(2, 6)).largest_gap() == 3


@pytest.mark.parametrize("kind", [{}, {"color": True, "noise": 12}, {"shape": (32, 48, 48)}])
def test_phantoms_suggest_their_true_count(kind):
    cases = [(classes, seed) for classes in range(2, 13) for seed in range(4)]
    axis = -1 if "color" in kind else None
    is_correct = [
        nb.segment(make_patchwork(*c, **kind)[0], channel_axis=axis).suggested == c[0]
        for c in cases
    ]
    assert np.mean(is_correct) >= 0.95
