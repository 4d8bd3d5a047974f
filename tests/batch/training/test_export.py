import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import skimage
import tifffile
from command_line import draw_disks, list_names, render_labels, write_image

import napari_basins as nb

OBJECTS = draw_disks([(16, 16), (16, 28), (46, 70)])
IMAGE = np.stack([render_labels(OBJECTS, seed) for seed in range(2)])


@pytest.fixture
def write_pair(run):
    write_image("in/a.tif", IMAGE, "CYX")
    write_image("in/a_labels.tif", OBJECTS * 20)


@pytest.mark.usefixtures("write_pair")
@pytest.mark.parametrize(
    ("options", "image_path", "mask_path", "expected"),
    [
        ("cellpose", "a.tif", "a_masks.tif", IMAGE),
        ("stardist", "images/a.tif", "masks/a.tif", np.moveaxis(IMAGE, 0, -1)),
        ("stardist --channel 1", "images/a.tif", "masks/a.tif", IMAGE[1]),
    ],
)
def test_object_layouts(run, options, image_path, mask_path, expected):
    write_image("in/unlabeled.tif")
    status, output = run(f"export in --labels in --out set --format {options}")
    assert (status, "Skipped 1 of 2" in output) == (0, True)
    assert len(list_names("set", "**/*.tif")) == 2
    np.testing.assert_array_equal(tifffile.imread(f"set/{image_path}"), expected)
    np.testing.assert_array_equal(tifffile.imread(f"set/{mask_path}"), OBJECTS)


def test_labels_may_be_roi_sets_but_must_be_unambiguous(run):
    write_image("in/a.tif", IMAGE[0])
    nb.write_labels("in/a.zip", OBJECTS, nb.read("in/a.tif"))
    run("export in --labels in --out set --format cellpose")
    np.testing.assert_array_equal(tifffile.imread("set/a_masks.tif"), OBJECTS)
    Path("in/a.zip").unlink()
    write_image("in/a.tiff", OBJECTS)
    assert "does not tell which" in run("export in --labels in --out other --format cellpose")[1]


@pytest.mark.usefixtures("write_pair")
def test_a_set_among_the_images_is_not_searched(run):
    run("export in --labels in --out in/set --format cellpose")
    assert run("export in --labels in --out set --format cellpose") == (
        0,
        "1 exported. Training set: set\n",
    )


def test_cellpose_gets_annotated_planes_with_binary_masks_split(run):
    labels = np.zeros((5, *OBJECTS.shape), np.uint8)
    labels[3] = 255 * (OBJECTS > 0)
    write_image("a.tif", render_labels(labels), "ZYX")
    write_image("mask.tif", labels, "ZYX")
    run("export a.tif --labels mask.tif --out set --format cellpose")
    assert list_names("set", "*.tif") == ["a_z0003.tif", "a_z0003_masks.tif"]
    assert tifffile.imread("set/a_z0003_masks.tif").max() == 2


def test_nnunet_volumes_keep_their_geometry_and_get_consecutive_classes(run, rng):
    affine = np.array([[0, -0.6, 0, 40], [0.8, 0, 0, 7], [0, 0, 2, -5], [0, 0, 0, 1]])
    volume = rng.integers(-1000, 1000, (8, 10, 6), np.int16)
    Path("in").mkdir()
    for name, value in (("a", 9), ("b", 4)):
        nibabel.Nifti1Image(volume, affine).to_filename(f"in/{name}.nii")
        labels = np.uint8(value * (volume > 0))
        nibabel.Nifti1Image(labels, affine).to_filename(f"in/{name}_seg.nii")
    command = "export in --labels in/{name}_seg.nii --format nnunet --names 9=Liver"
    assert run(f"{command} --out Dataset501_A") == (0, "2 exported. Training set: Dataset501_A\n")
    assert json.loads(Path("Dataset501_A/dataset.json").read_text()) == {
        "channel_names": {"0": "CT"},
        "labels": {"background": 0, "label 4": 1, "Liver": 2},
        "numTraining": 2,
        "file_ending": ".nii.gz",
        "overwrite_image_reader_writer": "NibabelIO",
    }
    source = sitk.ReadImage("in/a.nii")
    for stem, expected in (("imagesTr/a_0000", volume), ("labelsTr/a", 2 * (volume > 0))):
        exported = sitk.ReadImage(f"Dataset501_A/{stem}.nii.gz")
        assert exported.IsSameImageGeometryAs(source)
        np.testing.assert_array_equal(sitk.GetArrayFromImage(exported), expected.T)


@pytest.mark.usefixtures("write_pair")
def test_nnunet_boundaries_separate_touching_objects(run):
    run("export in --labels in --out set --format nnunet --objects")
    assert list_names("set/imagesTr", "*") == ["a_0000.tif", "a_0001.tif"]
    classes = skimage.io.imread("set/labelsTr/a.tif")
    np.testing.assert_array_equal(classes > 0, OBJECTS > 0)
    assert skimage.measure.label(classes == 1, connectivity=1).max() == 3


@pytest.mark.usefixtures("write_pair")
def test_errors_leave_no_partial_set_and_replace_nothing(run):
    assert "not empty" in run("export in --labels in --out in --format stardist")[1]
    write_image("in/b.tif", IMAGE[0])
    write_image("in/b_labels.tif", OBJECTS)
    status, output = run("export in --labels in --out set --format stardist")
    assert (status, "b is 2D with 1 channels" in output, list_names("set", "*")) == (2, True, [])
