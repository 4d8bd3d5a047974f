"""Geometry from format to format, label values, and reading labels onto another grid."""

from dataclasses import replace
from itertools import permutations, product

import dask.array
import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image
from scipy.spatial.transform import Rotation

import napari_basins as nb
from napari_basins.io.geometry import Geometry
from napari_basins.io.image_file import ImageFile
from napari_basins.io.label_files import read_aligned_labels, read_labels, write_image

MEDICAL_SUFFIXES = [".nii.gz", ".nrrd", ".mha"]
SUFFIXES = [*MEDICAL_SUFFIXES, ".tif", ".ome.tif", ".ome.zarr"]
LABELS = np.random.default_rng(0).integers(0, 300, (5, 6, 7))


def make_oblique_geometry(axes="ZYX", shear=0.0):
    affine = np.eye(4)
    rotation = Rotation.from_euler("xyz", (20, -35, 100), degrees=True).as_matrix()
    affine[:3, :3] = rotation @ [[0.5, 0, 0], [0, -0.8, shear], [0, 0, 2]]
    affine[:3, 3] = (10, -20, 30)
    return Geometry(axes, affine, "mm", is_anatomical=True)


def convert_through(image, directory, *suffixes):
    for index, suffix in enumerate(suffixes):
        nb.write_labels(directory / f"{index}{suffix}", image.data, image)
        image = nb.read(directory / f"{index}{suffix}")
    return image


@pytest.mark.parametrize(("first", "second"), list(product(SUFFIXES, repeat=2)))
def test_spacing_survives_every_pair_of_formats(tmp_path, first, second):
    geometry = Geometry.from_steps("ZYX", {"Z": 200, "Y": 50, "X": 25}, "nm", {"X": 75, "Z": -400})
    image = convert_through(ImageFile(LABELS, geometry), tmp_path, first, second)
    np.testing.assert_array_equal(image.data, LABELS)
    assert image.axes == "ZYX"
    expected = geometry.affine.copy()
    if ".ome.tif" in (first, second):  # which has no origin
        expected[:3, 3] = 0
    np.testing.assert_allclose(image.geometry.convert_unit("nm").affine, expected, 1e-6, 1e-6)


@pytest.mark.parametrize("shear", [0, 0.7])
@pytest.mark.parametrize(("first", "second"), list(product(MEDICAL_SUFFIXES, repeat=2)))
def test_affine_survives_every_pair_of_medical_formats(tmp_path, first, second, shear):
    geometry = make_oblique_geometry(shear=shear)
    image = convert_through(ImageFile(LABELS, geometry), tmp_path, first, second)
    np.testing.assert_allclose(image.geometry.affine, geometry.affine, atol=1e-5)
    assert image.spacing == pytest.approx((2, 0.8, 0.5), 1e-6)


@pytest.mark.parametrize("suffix", MEDICAL_SUFFIXES)
@pytest.mark.parametrize("axes", ["YX", "ZYX"])
def test_simpleitk_finds_each_voxel_at_its_position(tmp_path, suffix, axes):
    geometry = make_oblique_geometry(axes)
    labels = LABELS if axes == "ZYX" else LABELS[0]
    nb.write_labels(tmp_path / f"a{suffix}", labels, ImageFile(labels, geometry))
    written = sitk.ReadImage(tmp_path / f"a{suffix}")
    index = (6, 5, 4 if axes == "ZYX" else 0)
    assert written[index] == labels.flat[-1]
    expected_point = (geometry.affine @ (*index, 1))[:3]
    assert written.TransformIndexToPhysicalPoint(index) == pytest.approx(expected_point, abs=1e-4)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("axes", ["TYX", "XYZ", "ZTYX"])
def test_axes_and_time_step_keep_their_meaning(tmp_path, suffix, axes):
    labels = np.stack([LABELS, LABELS + 1], 1) if len(axes) == 4 else LABELS
    geometry = Geometry.from_steps(axes, {"Z": 3, "Y": 2, "X": 1}, "mm").with_time(0.25, "s")
    image = ImageFile(labels, geometry)
    written = convert_through(image, tmp_path, suffix)
    assert {axis: n for axis, n in written.sizes.items() if n > 1} == image.sizes
    assert all(written.geometry.get_step(a) == geometry.get_step(a) for a in axes)
    np.testing.assert_array_equal(read_labels(tmp_path / f"0{suffix}", image).data, labels)
    if "T" in axes:
        assert written.geometry.time_step == 0.25
        assert written.geometry.time_unit == (None if suffix == ".mha" else "s")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_with_spacing_reaches_the_file(tmp_path, suffix):
    image = convert_through(ImageFile.from_array(LABELS, "ZYX", (1, 1, 1), "mm"), tmp_path, suffix)
    nb.write_labels(tmp_path / f"b{suffix}", LABELS, image.with_spacing((2, 0.5, 0.25)))
    assert nb.read(tmp_path / f"b{suffix}").spacing == (2, 0.5, 0.25)


def test_reinterpreted_axes_still_overlay_the_source(tmp_path):
    image = convert_through(ImageFile(LABELS, make_oblique_geometry()), tmp_path, ".nii")
    nb.write_labels(tmp_path / "b.nii", LABELS, image.with_axes("TYX"))
    assert nibabel.load(tmp_path / "b.nii").shape == nibabel.load(tmp_path / "0.nii").shape


def test_standard_layout_is_reversible():
    pixels = np.arange(24).reshape(2, 3, 4, 1)
    image = ImageFile.from_array(pixels, "CXYZ", (0.5, 0.25, 3))
    standard = image.standardize_layout()
    assert (standard.axes, standard.spacing) == ("CYX", (0.25, 0.5))
    np.testing.assert_array_equal(image.restore_label_layout(standard.data[1]), pixels[1])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_large_labels_and_intensities_are_exact(tmp_path, suffix):
    image = ImageFile.from_array(LABELS * 70_000.0, "ZYX")
    written = convert_through(image, tmp_path, suffix)
    assert written.data.dtype == np.uint32
    np.testing.assert_array_equal(written.data, image.data)
    write_image(tmp_path / f"b{suffix}", np.float32(LABELS / -7), image)
    np.testing.assert_array_equal(nb.read(tmp_path / f"b{suffix}").data, np.float32(LABELS / -7))


@pytest.mark.parametrize("convert", [np.asarray, dask.array.asarray])
@pytest.mark.parametrize(
    ("value", "message"),
    [(1.5, "integers"), (np.nan, "integers"), (np.inf, "integers"), (-1, "negative")],
)
def test_invalid_labels_are_refused(tmp_path, convert, value, message):
    labels = convert(np.full((3, 4), value))
    with pytest.raises(ValueError, match=message):
        nb.write_labels(tmp_path / "a.zarr", labels, ImageFile.from_array(labels, "YX"))
    assert not list(tmp_path.iterdir())


def test_labels_of_another_shape_are_refused(tmp_path):
    with pytest.raises(ValueError, match=r"\(5, 6, 3\), but .* \(5, 6, 7\)"):
        nb.write_labels(tmp_path / "a.tif", LABELS[..., :3], ImageFile.from_array(LABELS, "ZYX"))


def test_every_orientation_is_aligned(tmp_path):
    source = nibabel.Nifti1Image(np.uint16(LABELS.T), make_oblique_geometry().affine)
    source.to_filename(tmp_path / "a.nii")
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        source.as_reoriented(np.c_[order, signs]).to_filename(tmp_path / "b.nii")
        _, aligned = read_aligned_labels([tmp_path / "a.nii", tmp_path / "b.nii"])
        np.testing.assert_array_equal(aligned, LABELS)


def test_a_shifted_grid_is_refused_unless_it_is_a_placeholder(tmp_path):
    affine = make_oblique_geometry().affine
    shifted = affine + np.pad([[0.4]], ((0, 3), (3, 0)))
    for name, matrix in [("a.nii", affine), ("shifted.nii", shifted), ("eye.nii", np.eye(4))]:
        nibabel.Nifti1Image(np.uint16(LABELS.T), matrix).to_filename(tmp_path / name)
    with pytest.raises(ValueError, match=r"shifted\.nii has another geometry"):
        read_aligned_labels([tmp_path / "a.nii", tmp_path / "shifted.nii"])
    np.testing.assert_array_equal(*read_aligned_labels([tmp_path / "a.nii", tmp_path / "eye.nii"]))


def test_a_cropped_segmentation_is_padded(tmp_path):
    image = ImageFile(LABELS, make_oblique_geometry())
    affine = image.geometry.affine.copy()
    affine[:, 3] = affine @ (3, 2, 1, 1)
    crop = ImageFile(LABELS[1:4, 2:, 3:5], replace(image.geometry, affine=affine))
    nb.write_labels(tmp_path / "a.seg.nrrd", crop.data, crop)
    assert nrrd.read_header(str(tmp_path / "a.seg.nrrd"))["sizes"].tolist() == [2, 4, 3]
    expected = np.pad(crop.data, ((1, 1), (2, 0), (3, 2)))
    np.testing.assert_array_equal(read_labels(tmp_path / "a.seg.nrrd", image).data, expected)


def test_a_palette_gives_indices_and_rgb_gives_one_label_per_color(tmp_path):
    indices = np.uint8(LABELS[0] % 3)
    picture = Image.fromarray(indices)
    picture.putpalette([255, 255, 255, 0, 0, 0, 255, 0, 0])
    picture.save(tmp_path / "palette.png")
    np.testing.assert_array_equal(read_labels(tmp_path / "palette.png").data, indices)
    tifffile.imwrite(tmp_path / "rgb.tif", np.asarray(picture.convert("RGB")), photometric="rgb")
    np.testing.assert_array_equal(
        read_labels(tmp_path / "rgb.tif").data, np.take([2, 0, 1], indices)
    )
