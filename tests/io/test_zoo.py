"""Real files of every format, against the values that their reference libraries give."""

import json
import shutil

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

import napari_basins as nb
from napari_basins.core.image.axes import SPATIAL_AXES
from napari_basins.io.formats import lazy
from napari_basins.io.label_files import get_label_suffix
from napari_basins.io.units import normalize_unit


def load_expectations(directory):
    entries = json.loads((directory / "expected.json").read_text("utf-8"))
    return {directory / name: expected for name, expected in entries.items()}


@pytest.fixture
def zoo(data_directory):
    return load_expectations(data_directory / "zoo")


@pytest.fixture
def vendor_zoo(data_directory):
    return load_expectations(data_directory / "zoo_vendor")


def write_random_labels(image, directory):
    path = directory / f"labels{get_label_suffix(image)}"
    labels = np.random.default_rng(0).integers(0, 300, image.label_shape, np.uint16)
    nb.write_labels(path, labels, image)
    return path, labels


def test_pixels_and_spacing_match_the_reference(zoo):
    for path, expected in zoo.items():
        image = nb.read(path, series=0)
        axes = expected["axes"].translate(str.maketrans("IJK", "XYZ"))
        pixels = np.asarray(image.data)
        sizes = dict(zip(axes, expected["shape"], strict=True))
        steps = dict(zip(axes, expected["spacing"] or [1] * len(axes), strict=False))
        spacing = [steps[axis] for axis in SPATIAL_AXES if axis in steps]
        assert image.spacing == pytest.approx(spacing, 1e-4), path
        assert pixels.dtype.name == expected["dtype"], path
        if sizes.get("S") in (2, 4):  # alpha and CMYK are converted
            assert pixels.shape == (sizes["Y"], sizes["X"], 3)[: sizes["S"] // 2 + 1], path
            continue
        assert image.sizes == sizes, path
        statistics = pixels.min(), pixels.max(), pixels.mean(dtype=float)
        expected_statistics = [expected[key] for key in ("min", "max", "mean")]
        assert statistics == pytest.approx(expected_statistics, 1e-4, 1e-5), path


def test_vendor_series_match_the_reference(vendor_zoo):
    for path, expected in vendor_zoo.items():
        images = [nb.read(path, series.name) for series in nb.list_series(path)]
        means = sorted(np.asarray(image.data).mean(dtype=float) for image in images)
        tolerance = expected.get("tolerance", 1e-3)
        assert means == pytest.approx(sorted(expected["series_means"]), tolerance), path
        first = images[0]
        assert first.sizes == dict(zip(expected["axes"], expected["shape"], strict=True)), path
        assert first.spacing == pytest.approx(expected["spacing"], 1e-3), path
        assert first.unit == normalize_unit(expected["unit"]), path
        if expected["channel_names"]:
            assert list(first.channel_names) == expected["channel_names"], path


def test_lazy_vendor_files_have_the_same_pixels(vendor_zoo, monkeypatch):
    monkeypatch.setattr("napari_basins.io.formats.vendor.czi._TILE_SIDE", 40)
    monkeypatch.setattr(lazy, "_MIN_TASK_SIDE", 40)
    for path in [path for path in vendor_zoo if path.suffix != ".svs"]:
        index = len(nb.list_series(path)) - 1
        expected = nb.read(path, index).data
        with monkeypatch.context() as patch:
            patch.setattr(lazy, "LARGE_BYTES", 0)
            data = nb.read(path, index).data
        box = (-1,) * (data.ndim - 2) + np.s_[1::3, 5:]
        np.testing.assert_array_equal(data[box].compute(), expected[box], err_msg=str(path))


@pytest.mark.parametrize("fraction", [0.01, 0.5, 0.9])
def test_truncated_vendor_files_are_refused_or_complete(vendor_zoo, tmp_path, fraction):
    for path in vendor_zoo:
        truncated_path = tmp_path / path.name
        truncated_path.write_bytes(path.read_bytes()[: int(path.stat().st_size * fraction)])
        try:
            images = [nb.read(truncated_path, s.index) for s in nb.list_series(truncated_path)]
        except ValueError as error:
            assert str(error).startswith(f"Cannot read {path.name}")  # noqa: PT017
            continue
        assert len(images) == len(nb.list_series(path)), path
        for index, image in enumerate(images):
            np.testing.assert_array_equal(image.data, nb.read(path, index).data, str(path))


def test_simpleitk_overlays_labels_on_medical_images(zoo, tmp_path):
    for path in zoo:
        if (path.parent.name != "nrrd_mha" and not path.is_dir()) or path.suffix == ".zarr":
            continue
        files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)) if path.is_dir() else path
        image = sitk.ReadImage(files)
        labels = sitk.ReadImage(write_random_labels(nb.read(path), tmp_path)[0])
        for name in ("GetSize", "GetSpacing", "GetOrigin", "GetDirection"):
            assert getattr(labels, name)() == pytest.approx(getattr(image, name)(), abs=1e-3), path


def test_nibabel_overlays_labels_on_nifti_images(data_directory, tmp_path):
    for path in (data_directory / "zoo/nifti").iterdir():
        image = nibabel.load(path)
        labels = nibabel.load(write_random_labels(nb.read(path), tmp_path)[0])
        assert labels.shape == image.shape
        np.testing.assert_allclose(labels.affine, image.affine)
        np.testing.assert_allclose(labels.get_qform(), image.get_qform(), atol=1e-5)


def test_labels_hold_no_patient_data(data_directory, tmp_path):
    path = data_directory / "zoo/dicom/CT_small.dcm"
    image = nb.read(path)
    nb.write_labels(tmp_path / "a.nii", np.ones(image.label_shape, int), image)
    header = pydicom.dcmread(path)
    for name in ("PatientName", "PatientID", "StudyDate", "InstitutionName", "StudyInstanceUID"):
        assert str(header.get(name)).encode() not in (tmp_path / "a.nii").read_bytes()


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("nifti/t1_coronal.nii.gz", "tête 1.NII.GZ"),
        ("nrrd_mha/breast1_image.nrrd", "é 1.NRRD"),
        ("nrrd_mha/float_2d.mha", "é 1.MHA"),
        ("tiff/lzw_rgb.tif", "é 1.TIFF"),
        ("jpeg/grey.jpg", "é 1.JPG"),
        ("dicom/CT_small.dcm", "IM 1.2.840"),
    ],
)
def test_unusual_file_names(data_directory, tmp_path, source, name):
    source_path = data_directory / "zoo" / source
    shutil.copy(source_path, tmp_path / name)
    np.testing.assert_array_equal(nb.read(tmp_path / name).data, nb.read(source_path).data)
