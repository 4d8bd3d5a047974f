"""NGFF versions, axes and plates, against ngff-zarr and ome-zarr-py."""

import ngff_zarr
import numpy as np
import pytest
import zarr
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader

import napari_basins as nb
from napari_basins.io.discovery import get_image_name
from napari_basins.io.image_file import ImageFile

VOLUME = np.random.default_rng(0).integers(0, 255, (2, 6, 1100), np.uint8)


def write_store(path, pixels=VOLUME, **multiscale):
    group = zarr.create_group(path, zarr_format=2)
    group.create_array("0", data=pixels)
    group.attrs["multiscales"] = [{"datasets": [{"path": "0"}]} | multiscale]
    return path


@pytest.mark.parametrize("version", ["0.4", "0.5", "0.6"])
def test_each_version_is_exchanged_with_ngff_zarr(tmp_path, version):
    scale = {"z": 2.0, "y": 0.5, "x": 0.25}
    translation = {"z": 1.0, "y": 2.0, "x": 3.0}
    units = dict.fromkeys(scale, "nanometer")
    source = ngff_zarr.to_ngff_image(VOLUME, list(scale), scale, translation, axes_units=units)
    ngff_zarr.to_ngff_zarr(tmp_path / "a.zarr", ngff_zarr.to_multiscales(source, []), version)
    image = nb.read(tmp_path / "a.zarr")
    assert (image.axes, image.spacing, image.unit) == ("ZYX", (2, 0.5, 0.25), "nm")
    nb.write_labels(tmp_path / "b.zarr", image.data, image)
    assert nb.read(tmp_path / "b.zarr").header.version == version
    levels = ngff_zarr.from_ngff_zarr(tmp_path / "b.zarr", validate=True).images
    assert (levels[0].scale, levels[0].translation) == (scale, translation)
    assert levels[2].scale == {"z": 2, "y": 2, "x": 1}
    np.testing.assert_array_equal(levels[2].data, VOLUME[:, ::4, ::4])


def test_ome_zarr_py_reads_the_labels(tmp_path):
    path = tmp_path / "a.ome.zarr"
    nb.write_labels(path, VOLUME, ImageFile.from_array(VOLUME, "TYX"), {1: "a"}, {1: (1, 0, 0)})
    np.testing.assert_array_equal(next(Reader(parse_url(path))()).data[0], VOLUME)
    image = nb.read(path)
    assert (image.is_labels, image.label_names, image.label_colors) == (
        True,
        {1: "a"},
        {1: (1, 0, 0)},
    )


@pytest.mark.parametrize(
    ("axes", "expected"),
    [
        (["c", "y", "x"], "CYX"),
        ([{"name": name, "type": "space"} for name in "xyz"], "XYZ"),
        ([{"name": name, "type": "space"} for name in ("plane", "row", "column")], "ZYX"),
        ([{"name": "z", "type": "time"}, {"name": "y"}, {"name": "x"}], "TYX"),
    ],
)
def test_axes_are_known_by_type(tmp_path, axes, expected):
    image = nb.read(write_store(tmp_path / "a.zarr", axes=axes))
    assert image.axes == expected
    nb.write_labels(tmp_path / "b.zarr", np.ones(image.label_shape, int), image)
    assert nb.read(tmp_path / "b.zarr").data.shape == image.label_shape


def test_the_transformations_of_level_and_image_are_composed(tmp_path):
    level = [
        {"type": "scale", "scale": [1, 2, 3]},
        {"type": "translation", "translation": [0, 0, 5]},
    ]
    path = write_store(
        tmp_path / "a.zarr",
        axes=list("zyx"),
        datasets=[{"path": "0", "coordinateTransformations": level}],
        coordinateTransformations=[{"type": "scale", "scale": [2, 2, 2]}],
    )
    geometry = nb.read(path).geometry
    assert (geometry.spacing, geometry.origin["X"]) == ((2, 4, 6), 10)


def test_the_fields_of_a_plate_are_series(tmp_path):
    path = tmp_path / "screen.ome.zarr"
    plate = zarr.create_group(path, zarr_format=2)
    plate.attrs["plate"] = {"wells": [{"path": "B/7"}, {"path": "G/11"}]}
    for index, well in enumerate(["B/7", "G/11"]):
        plate.create_group(well).attrs["well"] = {"images": [{"path": "0"}]}
        write_store(path / well / "0", VOLUME[index], axes=["y", "x"])
    assert [series.name for series in nb.list_series(path)] == ["B7_field0", "G11_field0"]
    np.testing.assert_array_equal(nb.read(path, "G11_field0").data, VOLUME[1])
    assert get_image_name([path / "G/11/0"]) == "screen_G11_0"


def test_a_newer_version_and_a_store_without_chunks_are_refused(tmp_path):
    with pytest.raises(ValueError, match=r"version 0\.10"):
        nb.read(write_store(tmp_path / "a.zarr", version="0.10"))
    zarr.create_array(tmp_path / "b.zarr", shape=(2000,) * 3, dtype=np.uint8)
    with pytest.raises(ValueError, match="chunks are missing"):
        nb.read(tmp_path / "b.zarr")
