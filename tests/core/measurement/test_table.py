import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from phantoms import make_blobs
from scipy import ndimage
from skimage.measure import regionprops_table

import napari_basins as nb
from napari_basins.core.measurement.table import add_csv_columns, measure_regions

PROPERTIES = [
    "label",
    "num_pixels",
    "area",
    "centroid",
    "bbox",
    "axis_major_length",
    "axis_minor_length",
    "equivalent_diameter_area",
    "solidity",
    *(f"intensity_{name}" for name in ("mean", "median", "std", "min", "max")),
]


def assert_matches_regionprops(labels, image, properties, spacing):
    expected = regionprops_table(labels, image, properties, spacing=spacing)
    table = nb.measure_labels(labels, image, spacing=spacing)
    for name, column in expected.items():
        np.testing.assert_allclose(table[name], column, rtol=1e-9, atol=1e-6, err_msg=name)


@given(
    arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=14), elements=st.integers(0, 3))
)
def test_arbitrary_2d_labels_match_regionprops(labels):
    labels[0, 0] = 200
    image = np.random.default_rng(0).integers(0, 5, labels.shape)
    assert_matches_regionprops(
        labels, image, [*PROPERTIES, "perimeter", "eccentricity"], (0.3, 0.3)
    )


@pytest.mark.parametrize(
    ("shape", "spacing"), [((150, 140), (1, 1)), ((90, 100), (2, 0.5)), ((20, 40, 44), (3, 1, 0.5))]
)
def test_irregular_objects_with_channels_match_regionprops(shape, spacing, rng):
    labels, _ = ndimage.label(ndimage.gaussian_filter(rng.normal(size=shape), 2) > 0.02)
    is_solid = [min(labels[box].shape) > 3 for box in ndimage.find_objects(labels)]
    labels *= np.r_[False, is_solid][labels]  # scikit-image has no hull for a flat 3D object
    properties = PROPERTIES + ["perimeter"] * (spacing == (1, 1))
    assert_matches_regionprops(labels, rng.normal(size=(*shape, 2)), properties, spacing)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (2, 0.5, 0.5)])
def test_surface_area_of_a_ball(spacing):
    coordinates = np.indices((50, 90, 90)).T * spacing
    ball = (np.linalg.norm(coordinates - 22.2, axis=-1) < 20).T.astype(np.uint8)
    (area,) = nb.measure_labels(ball, spacing=spacing)["surface_area"]
    assert area == pytest.approx(4 * np.pi * 20**2, rel=0.02)


def test_perimeter_with_unequal_spacing():
    (perimeter,) = nb.measure_labels(np.ones((11, 21), int), spacing=(2, 0.5))["perimeter"]
    assert perimeter == pytest.approx(2 * (10 * 2 + 20 * 0.5))


def test_a_flat_object_has_a_finite_solidity():
    labels = np.zeros((3, 5, 5), int)
    labels[1] = 1
    assert nb.measure_labels(labels)["solidity"].tolist() == [1]


def test_a_single_plane_is_measured_in_2d():
    table = nb.measure_labels(np.ones((1, 4, 4), int), spacing=(5, 0.5, 0.5))
    assert table["area"].tolist() == [4]


def test_empty_labels_give_all_columns_and_no_row():
    table = nb.measure_labels(np.zeros((5, 5), int), np.ones((5, 5)))
    assert table.empty
    assert list(table) == list(nb.measure_labels(np.ones((5, 5), int), np.ones((5, 5))))


def test_nan_pixels_enter_no_intensity():
    with pytest.warns(UserWarning, match="NaN"):
        table = nb.measure_labels([[1, 1, 1, 2]], [[np.nan, 2, 4, np.nan]])
    assert table["area"].tolist() == [3, 1]
    np.testing.assert_array_equal(table["intensity_sum"], [6, np.nan])


def test_nucleus_and_cytoplasm():
    table = nb.measure_labels([[5, 5, 5, 6]], [[1, 9, 3, 7]], nuclei=[[0, 5, 0, 6]])
    assert table["nucleus_intensity_mean"].tolist() == [9, 7]
    assert table["cytoplasm_area"].tolist() == [2, 0]
    np.testing.assert_array_equal(table["cytoplasm_intensity_median"], [2, np.nan])


def test_thresholds_call_objects_positive():
    labels, image = [[1, 1, 2, 3, 3]], [[9, 9, 9, 1, 1]]
    table = nb.measure_labels(labels, image, thresholds={"intensity_mean": 5, "area": 2})
    assert table["positive"].tolist() == [True, False, False]
    assert table["positive_area"].tolist() == [True, False, True]
    with pytest.raises(ValueError, match="'brightness', which the table lacks"):
        nb.measure_labels(labels, image, thresholds={"brightness": 5})


def test_mismatched_shapes_are_named():
    with pytest.raises(ValueError, match=r"\(128, 128\).*\(64, 128\)"):
        nb.measure_labels(make_blobs()[1], make_blobs()[0][:64])


def test_csv_columns_lead_the_table():
    table = add_csv_columns(measure_regions(np.ones((2, 4, 4), int), spacing=(5, 0.5, 0.5)), "µm")
    assert list(table)[:6] == ["label", "pixels", "volume (µm³)", "z", "y", "x"]
    assert (table["pixels"][0], table["volume (µm³)"][0]) == (32, 40)
