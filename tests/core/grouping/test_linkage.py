import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from oracles import LINKAGES, METRICS
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

import napari_basins as nb
from napari_basins.core.grouping.cluster.linkage import rounds
from napari_basins.core.grouping.cluster.linkage.dense_search import DenseSearch


@pytest.mark.parametrize("method", LINKAGES)
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("count", [2, 40, 1300])
def test_agrees_with_scipy(rng, method, metric, count):
    count = min(count, 400) if metric == "shape" else count  # its oracle is slow
    points = rng.gamma(2, size=(count, 5)) + 3 * rng.integers(3, size=(count, 1))
    expected = hierarchy.linkage(METRICS[metric](points), method)
    np.testing.assert_allclose(nb.linkage(points, method, metric), expected, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("method", LINKAGES)
def test_canberra_on_signed_values(rng, method):
    points = rng.normal(size=(700, 30))  # with fewer values, some pairs tie at distance 1
    expected = hierarchy.linkage(METRICS["canberra"](points), method)
    np.testing.assert_allclose(nb.linkage(points, method, "canberra"), expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("method", "heights"),
    [("single", [11.180, 18.028]), ("complete", [14.142, 25.495]), ("average", [12.661, 21.588])],
)
def test_worked_example(method, heights):
    points = [(10, 5), (20, 20), (30, 10), (30, 15), (5, 10)]
    np.testing.assert_allclose(nb.linkage(points, method)[:, 2], [5, 7.071, *heights], atol=1e-3)


def assert_merges_a_cheapest_pair_each_time(tree, distances, method):
    count = len(distances)
    costs = np.full((2 * count - 1,) * 2, np.inf)
    costs[:count, :count] = distances**2 if method == "ward" else distances
    np.fill_diagonal(costs, np.inf)
    sizes = np.ones(len(costs))
    for new, (i, j, height, size) in enumerate(tree, count):
        i, j = int(i), int(j)
        assert costs[i, j] == pytest.approx(costs.min(), abs=1e-9)
        assert costs[i, j] == pytest.approx(height**2 if method == "ward" else height, abs=1e-9)
        a, b = sizes[[i, j]]
        x, y = costs[[i, j]]
        merged = {
            "single": np.minimum(x, y),
            "complete": np.maximum(x, y),
            "average": (a * x + b * y) / size,
            "ward": ((a + sizes) * x + (b + sizes) * y - sizes * costs[i, j]) / (size + sizes),
        }[method]
        costs[new] = costs[:, new] = merged
        costs[[i, j]] = costs[:, [i, j]] = np.inf
        sizes[new] = a + b
        assert size == a + b


@given(
    arrays(int, st.tuples(st.integers(2, 40), st.integers(1, 3)), elements=st.integers(1, 4)),
    st.sampled_from(LINKAGES),
    st.sampled_from(["euclidean", "canberra", "bray-curtis"]),
)
def test_tied_points_follow_the_definition(points, method, metric):
    distances = squareform(METRICS[metric](points))
    assert_merges_a_cheapest_pair_each_time(nb.linkage(points, method, metric), distances, method)


@pytest.mark.parametrize("method", LINKAGES)
def test_a_grid_follows_the_definition(method):
    points = np.argwhere(np.ones((19, 19)))
    distances = squareform(METRICS["euclidean"](points))
    assert_merges_a_cheapest_pair_each_time(nb.linkage(points, method), distances, method)


@pytest.mark.parametrize("method", ["average", "ward"])
@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
def test_weights_count_like_copies(rng, method, metric):
    points = rng.random((400, 3))
    weights = rng.integers(1, 4, 400)
    expected = hierarchy.linkage(METRICS[metric](points.repeat(weights, axis=0)), method)
    tree = nb.linkage(points, method, metric, weights=weights)
    np.testing.assert_allclose(tree[:, 2], expected[-399:, 2])


@pytest.fixture
def dense_search(monkeypatch):
    monkeypatch.setattr(rounds, "_select_search", lambda clusters, _: DenseSearch(clusters))


@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
@pytest.mark.parametrize("separation", [0, 1e6])
def test_dense_search_is_exact_beyond_float32(rng, dense_search, scale, separation):
    points = scale * (rng.normal(size=(500, 40)) + separation * rng.integers(3, size=(500, 1)))
    weights = rng.integers(1, 4, 500)
    expected = hierarchy.linkage(points.repeat(weights, axis=0), "ward")[-499:, 2]
    np.testing.assert_allclose(nb.linkage(points, weights=weights)[:, 2], expected, rtol=1e-7)


def test_dense_search_follows_the_definition_under_ties(dense_search):
    points = np.argwhere(np.ones((2,) * 8))
    distances = squareform(METRICS["euclidean"](points))
    assert_merges_a_cheapest_pair_each_time(nb.linkage(points), distances, "ward")


def test_ward_agrees_with_scipy_on_many_noisy_columns(rng):
    points = rng.normal(size=(2000, 64))
    np.testing.assert_allclose(nb.linkage(points), hierarchy.linkage(points, "ward"))


def test_zero_rows_are_orthogonal_to_all_others():
    tree = nb.linkage([[0, 0], [0, 0], [1, 2], [2, 4]], "average", "cosine")
    np.testing.assert_allclose(tree[:, 2], [0, 0, 0.5], atol=1e-12)


@pytest.mark.parametrize("method", LINKAGES)
def test_memory_is_linear(rng, method):
    nb.linkage(rng.random((500, 3)), method)
    tracemalloc.start()
    nb.linkage(rng.random((12_000, 3)), method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12_000 * 3000


@pytest.mark.parametrize(
    ("points", "metric", "reason"),
    [
        ([[1, -1], [2, 3]], "bray-curtis", "negative"),
        ([[1], [2]], "shape", "two values"),
        ([[1], [2]], "correlation", "two values"),
        ([[1], [np.nan]], "euclidean", "finite"),
        ([1, 2], "euclidean", "shaped"),
        ([[1], [2]], "manhattan", "Choose from: euclidean"),
    ],
)
def test_invalid_input_is_rejected_with_the_reason(points, metric, reason):
    with pytest.raises(ValueError, match=reason):
        nb.linkage(points, "average", metric)
