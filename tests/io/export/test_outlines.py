"""GeoJSON and ImageJ ROIs, rasterized again by Shapely."""

import json
from functools import reduce

import numpy as np
import pytest
import roifile
import shapely
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import integers

import napari_basins as nb
from napari_basins.io.export.geojson import save_geojson
from napari_basins.io.image_file import ImageFile
from napari_basins.io.label_files import read_labels

label_planes = arrays(np.int32, (7, 9), elements=integers(0, 2), fill=None)


def rasterize_shape(shape, image_shape):
    y, x = np.indices(image_shape) + 0.5
    return shapely.contains_xy(shape, x, y)


@given(label_planes)
def test_geojson_polygons_are_valid_and_cover_their_pixels(tmp_path, labels):
    save_geojson(labels, "YX", tmp_path / "a.geojson")
    drawn = np.zeros_like(labels)
    for feature in json.loads((tmp_path / "a.geojson").read_text())["features"]:
        polygon = shapely.geometry.shape(feature["geometry"])
        label = int(feature["properties"]["name"])
        assert polygon.is_valid
        assert polygon.area == (labels == label).sum()
        drawn[rasterize_shape(polygon, labels.shape)] = label
    np.testing.assert_array_equal(drawn, labels)


@given(label_planes)
def test_rois_cover_their_pixels(tmp_path, labels):
    image = ImageFile.from_array(labels, "YX")
    nb.write_labels(tmp_path / "a.zip", labels, image)
    drawn = np.zeros_like(labels)
    for roi in roifile.roiread(tmp_path / "a.zip"):
        rings = map(shapely.Polygon, roi.coordinates(multi=True))
        drawn[reduce(np.logical_xor, (rasterize_shape(r, labels.shape) for r in rings))] = int(
            roi.name
        )
    np.testing.assert_array_equal(drawn, labels)
    np.testing.assert_array_equal(read_labels(tmp_path / "a.zip", image).data, labels)


@pytest.mark.parametrize(
    ("axes", "shape"),
    [("XYZ", (4, 5, 3)), ("TYX", (3, 4, 5)), ("ZTYX", (2, 3, 4, 5)), ("YX", (2, 70_000))],
)
def test_rois_keep_their_plane_name_and_color(tmp_path, rng, axes, shape):
    labels = rng.integers(0, 3, shape) * 300 * (np.arange(shape[-1]) % 9999 < 5)
    image = ImageFile.from_array(labels, axes)
    nb.write_labels(tmp_path / "a.zip", labels, image, {300: "../007"}, {600: (1, 0, 0)})
    restored = read_labels(tmp_path / "a.zip", image)
    np.testing.assert_array_equal(restored.data, labels)
    assert (restored.label_names, restored.label_colors) == ({300: "../007"}, {600: (1, 0, 0)})


def test_rois_drawn_in_imagej_are_numbered_in_order(tmp_path):
    vertices = [(2.2, 20.1), (25.7, 24.3), (-4.4, 33.9)]
    rois = [
        roifile.ImagejRoi(
            roitype=roifile.ROI_TYPE.OVAL, left=2, top=3, right=22, bottom=13, name="a"
        ),
        roifile.ImagejRoi(roitype=roifile.ROI_TYPE.LINE, x2=5, y2=5, name="line"),
        roifile.ImagejRoi.frompoints(vertices, name="b"),
    ]
    rois[2].rounded_rect_arc_size = -13107  # where a fitted ellipse stores its aspect ratio
    roifile.roiwrite(tmp_path / "RoiSet.zip", rois)
    y, x = np.indices((30, 30)) + 0.5
    expected = (np.hypot((x - 12) / 10, (y - 8) / 5) < 1).astype(int)
    expected[rasterize_shape(shapely.Polygon(vertices), expected.shape)] = 2
    with pytest.warns(UserWarning, match="no area"):
        labels = read_labels(tmp_path / "RoiSet.zip", ImageFile.from_array(expected, "YX"))
    np.testing.assert_array_equal(labels.data, expected)
    assert labels.label_names == {1: "a", 2: "b"}
