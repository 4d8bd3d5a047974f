import numpy as np
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from phantoms import make_blobs, make_patchwork
from scipy import ndimage

import napari_basins as nb
from napari_basins.core.annotation.seeds import get_geodesic_graph
from napari_basins.core.pipeline.presets import PRESETS
from napari_basins.samples import generate_ct


def draw_dots(shape, labels_by_index):
    seeds = np.zeros(shape, np.int64)
    for index, label in labels_by_index.items():
        seeds[index] = label
    return seeds


def compute_dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@pytest.fixture(scope="module")
def abdomen():
    """Return a CT slice in HU, its result, and the mask of an organ with bone and air in it."""
    y, x = np.indices((160, 160))
    organ = np.hypot((y - 80) / 45, (x - 75) / 55) < 1
    image = np.where(np.hypot(y - 80, x - 80) < 76, -100.0, -1000)
    image[(x > 100) & (image > -1000)] = 30  # muscle, against which the organ has little contrast
    image[organ] = 60
    image[np.hypot(y - 37, x - 70) < 5] = 500
    image[np.hypot(y - 100, x - 60) < 4] = -1000
    organ &= image == 60
    image = np.random.default_rng(0).normal(image, 10).astype(np.int16)
    return image, nb.segment(image, "regions"), organ


@pytest.mark.parametrize("preset", ["regions", "classes", "nuclei"])
@pytest.mark.parametrize("labels", [(1, 2), (2, 1), (3, 70000)])
@pytest.mark.parametrize("boundary_column", [20, 48])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_two_seeds_fill_two_sides(preset, labels, boundary_column, noise, rng):
    side = np.indices((96, 96))[1] >= boundary_column
    result = nb.segment(rng.normal(side, noise), preset)
    grown = nb.propagate(result, draw_dots(side.shape, {(10, 8): labels[0], (70, 80): labels[1]}))
    assert (grown == np.take(labels, side)).mean() > 0.97


@pytest.mark.parametrize("shape", [(128, 128), (50, 80, 80)])
@pytest.mark.parametrize("labels", [(2,), (2, 3, 4)])
def test_dots_grow_their_own_objects_and_no_other(shape, labels):
    image, truth = make_blobs(shape, noise=10)
    centers = np.round(ndimage.center_of_mass(truth > 0, truth, labels)).astype(int)
    seeds = draw_dots(shape, dict(zip(map(tuple, centers), labels, strict=True)))
    grown = nb.propagate(nb.segment(image, "regions"), seeds)
    assert min(compute_dice(grown == label, truth == label) for label in labels) > 0.9


def test_dots_along_a_thin_vessel_follow_it(rng):
    y, x = np.indices((100, 240))
    vessel = abs(y - 50 - 25 * np.sin(x / 25)) < 4
    result = nb.segment(rng.normal(vessel, 0.08), "regions")
    dots = {(round(50 + 25 * np.sin(column / 25)), column): 2 for column in range(20, 240, 40)}
    grown = nb.propagate(result, draw_dots(vessel.shape, dots | {(5, 5): 1}))
    assert compute_dice(grown == 2, vessel) > 0.9


def test_bone_and_air_stay_outside_an_organ(abdomen):
    image, result, organ = abdomen
    grown = nb.propagate(result, draw_dots(image.shape, {(75, 75): 2, (45, 80): 2, (80, 145): 1}))
    assert compute_dice(grown == 2, organ) > 0.9
    assert (grown[(image > 300) | ((image < -500) & ndimage.binary_fill_holes(organ))] == 1).all()


@pytest.mark.parametrize("index", [(80, 133), (55, 125), (108, 122), (80, 16), (2, 2)])
def test_a_background_dot_does_not_undo_the_rest_of_an_organ(abdomen, index):
    image, result, organ = abdomen
    seeds = draw_dots(image.shape, {(75, 75): 2, (80, 150): 1})
    before = (nb.propagate(result, seeds) == 2) & organ
    seeds[index] = 1
    after = nb.propagate(result, seeds) == 2
    assert before.sum() > 0.9 * organ.sum()
    is_distant = ndimage.distance_transform_edt(draw_dots(image.shape, {index: 1}) == 0) > 45
    assert (before & ~after).sum() < 0.06 * organ.sum()
    assert (before & ~after & is_distant).sum() < 0.01 * organ.sum()


def test_a_background_dot_at_the_rim_of_one_large_basin_takes_little():
    disk = np.hypot(*(np.indices((100, 100)) - 50)) < 40
    result = nb.segment(disk, "regions", basins=1 + disk)
    grown = nb.propagate(result, draw_dots(disk.shape, {(50, 50): 2, (50, 86): 1}))
    assert grown[50, 83] == 1
    assert (grown[disk] == 2).mean() > 0.94


@pytest.mark.parametrize("mode", ["grow", "alike"])
def test_intensity_range_is_in_the_units_of_the_image(abdomen, mode):
    image, result, organ = abdomen
    seeds = draw_dots(image.shape, {(75, 75): 2, (80, 10): 1})
    is_taken = nb.propagate(result, seeds, mode, intensity_range=(45, 75)) == 2
    assert (image[is_taken & (seeds == 0)].min(), image[is_taken & (seeds == 0)].max()) == (45, 75)
    assert is_taken[organ & (image >= 45) & (image <= 75)].mean() > 0.9


def test_objects_do_not_grow_through_pixels_outside_the_range(rng):
    image = rng.normal(100, 5, (60, 90))
    image[:, 40:50] += 40
    seeds = draw_dots(image.shape, {(30, 35): 2})
    grown = nb.propagate(nb.segment(image, "regions"), seeds, intensity_range=(-np.inf, 120))
    assert grown[:, :40].astype(bool).mean() > 0.8
    assert not grown[:, 41:].any()


@pytest.mark.parametrize("limits", [(5, 1), (1,), (np.nan, 1)])
def test_invalid_intensity_range_is_refused(abdomen, limits):
    image, result, _ = abdomen
    with pytest.raises(ValueError, match=r"intensity_range must be \(low, high\)"):
        nb.propagate(result, np.ones_like(image), intensity_range=limits)


def test_intensity_range_needs_one_channel():
    result = nb.segment(np.stack([np.eye(8)] * 2), "regions", channel_axis=0)
    with pytest.raises(ValueError, match="needs one channel, but image has 2"):
        nb.propagate(result, np.eye(8), intensity_range=(0, 1))


def test_distances_without_color_equal_scipy(abdomen):
    graph = get_geodesic_graph(abdomen[1].oversegmentation)
    matrix = scipy.sparse.csr_array((graph.crossing_costs, graph.neighbors, graph.offsets))
    sources = np.array([3, 40])
    expected = scipy.sparse.csgraph.dijkstra(matrix, indices=sources, min_only=True)
    paths = graph._replace(colors=0 * graph.colors).find_shortest_paths(sources)
    np.testing.assert_allclose(paths.distances, expected)


def test_alike_labels_classes_everywhere():
    image, truth = make_patchwork(3, 0)
    depths = [ndimage.distance_transform_edt(truth == label) for label in (1, 2, 3)]
    centers = [np.unravel_index(depth.argmax(), depth.shape) for depth in depths]
    seeds = draw_dots(truth.shape, dict(zip(centers, (1, 2, 3), strict=True)))
    assert (nb.propagate(nb.segment(image), seeds, "alike") == truth).mean() > 0.98


def test_alike_extends_a_lone_class_to_its_color(rng):
    stripes = np.indices((40, 80))[1] // 20 % 2
    result = nb.segment(rng.normal(stripes, 0.05))
    labels = nb.propagate(result, draw_dots(stripes.shape, {(20, 30): 4}), "alike")
    assert (labels == 4 * stripes).mean() > 0.97


@settings(max_examples=30)
@given(
    arrays(np.uint8, (12, 12), elements=st.integers(0, 3)),
    st.sampled_from([name for name in PRESETS if name != "cells"]),
    st.sampled_from(["grow", "alike"]),
    st.sampled_from([None, (0.3, 0.8), (5, 6)]),
)
def test_seeded_pixels_keep_their_label(seeds, preset, mode, intensity_range):
    mask = np.indices((12, 12))[0] != 5
    result = nb.segment(np.random.default_rng(0).random((12, 12)), preset, mask=mask)
    grown = nb.propagate(result, seeds, mode, intensity_range=intensity_range)
    assert np.array_equal(grown[seeds > 0], seeds[seeds > 0])
    assert set(grown.flat) <= {0, *seeds.flat}
    assert not grown[~mask & (seeds == 0)].any()


@pytest.mark.parametrize("preset", ["regions", "classes"])
def test_one_dot_fills_a_lesion_and_not_the_organ_around_it(preset):
    image, settings, *_ = generate_ct()[0]
    result = nb.segment(image, preset, spacing=settings["scale"])
    grown = nb.propagate(result, draw_dots(image.shape, {(16, 78, 72): 2}))
    labels, _ = ndimage.label(ndimage.uniform_filter(image, (1, 3, 3)) > 75)
    assert compute_dice(grown == 2, labels == labels[16, 78, 72]) > 0.9
