import json

import nibabel
import numpy as np
import pytest
import tifffile
from command_line import write_image
from phantoms import make_patchwork

import napari_basins as nb


def test_compare_prints_the_scores_of_the_api(run):
    labels, truth = (make_patchwork(3, seed, (64, 64))[1].astype(np.uint16) for seed in range(2))
    mask = write_image("mask.tif", np.tri(64, dtype=np.uint8))
    write_image("labels.tif", labels)
    write_image("truth.tif", truth)
    status, output = run("compare labels.tif truth.tif --mask mask.tif --json")
    assert (status, json.loads(output)) == (0, nb.compare(labels, truth, mask=mask))


def test_compare_aligns_orientations(run):
    volume = nibabel.Nifti1Image(make_patchwork(3, 0, (9, 12, 15))[1].astype(np.uint8), np.eye(4))
    volume.to_filename("a.nii.gz")
    volume.as_reoriented([[1, -1], [0, 1], [2, -1]]).to_filename("b.nii.gz")
    assert json.loads(run("compare a.nii.gz b.nii.gz --json")[1])["object F1"] == 1


@pytest.mark.parametrize(("axis", "letter"), [(2, "Z"), (0, "X")])
def test_interpolate_finds_the_annotated_axis_and_keeps_the_geometry(run, axis, letter):
    expected = np.zeros((15, 15, 15), np.uint8)
    expected[1:14, 1:14, 1:14] = 5
    is_annotated = np.indices(expected.shape)[axis] % 4 == 1
    affine = np.diag([-0.5, 0.5, 2, 1])
    nibabel.Nifti1Image(expected * is_annotated, affine).to_filename("sparse.nii.gz")
    assert f"along {letter}" in run("interpolate sparse.nii.gz --out full.nii.gz")[1]
    filled = nibabel.load("full.nii.gz")
    np.testing.assert_array_equal(filled.dataobj, expected)
    np.testing.assert_array_equal(filled.affine, affine)


def test_interpolate_treats_frames_separately_and_keeps_existing_files(run):
    labels = np.zeros((2, 5, 8, 8), np.uint8)
    labels[0, ::4, 2:6, 2:6] = 1
    write_image("a.tif", labels, "TZYX")
    status, output = run("interpolate a.tif --out a.tif")
    assert (status, "--overwrite" in output) == (2, True)
    run("interpolate a.tif --out a.tif --overwrite")
    assert tifffile.imread("a.tif").sum(axis=(2, 3)).tolist() == [[16] * 5, [0] * 5]
